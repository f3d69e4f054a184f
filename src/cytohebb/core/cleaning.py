"""Where to cut between live single cells and other events, given linear values.

A fixed percentile would take its share from a file that is clean already. So each cut needs either a valley with a
distant second peak behind it, or a distance from the cells that is large both beside their spread and as a ratio. What
it would remove must not carry the markers of a lineage.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .density import Values, centre_and_lower_spread, centre_and_spread, valleys

WIDTH_LIMIT = 5.0  # standard deviations
DNA_OF_DEBRIS = 1 / 8  # of a cell's
SATURATED = 0.9999  # of the highest value
_MIN_WIDTH_SPREAD = 0.02
_EVENTS_PER_BIN, _MOST_PULSES = 100, 50_000
_RAGGED = 0.25  # no one kind of cell has this standard deviation of log scatter
_STAINED_DEBRIS = 0.25  # the share of debris that may be bright in some marker
_LEAST_LINEAGE = 20


def at_top(values: Values) -> NDArray[np.bool_]:
    """Tell which values pile up at the top of a detector's scale."""
    top = np.max(values, initial=0, where=np.isfinite(values))
    piled = values >= SATURATED * top
    return piled & (top > 0 and 1 < np.count_nonzero(piled) < len(values))


def cell_dna(dna: Values) -> float:
    """Return the DNA signal of a single cell."""
    ordered = np.sort(np.maximum(dna, 0))
    # Debris may be most of the events, but it never holds most of the DNA.
    total = np.cumsum(ordered, dtype=np.float64)
    typical = ordered[np.searchsorted(total, total[-1] / 2)]
    return float(np.median(ordered[ordered >= typical / 4]))


def doubled_cut(values: Values) -> float:
    """Return the DNA signal or event length above which an event is two cells."""
    if not (values > 0).any():
        return np.inf
    logs = np.log(values[values > 0])
    (centre, spread), (_, lower_spread) = centre_and_spread(logs), centre_and_lower_spread(logs)
    return float(np.exp(centre + max(3 * min(spread, lower_spread), np.log(1.6))))


def debris_cut(size: Values, markers: Values) -> float:
    """Return the forward scatter below which an event is debris."""
    sized = size[(size > 0) & ~at_top(size)]
    if len(sized) < _LEAST_LINEAGE:
        return -np.inf
    cut = 0.0
    for valley in valleys(sized[sized < np.quantile(sized, 0.99)]):
        below, above = np.log(sized[(sized > cut) & (sized <= valley.floor)]), sized[sized > valley.floor]
        centre, spread = centre_and_spread(below)
        # Lymphocytes scatter half to a third as much as myeloid cells, in a narrow peak.
        limit = 1 / 3 if markers.shape[1] and not cut else 1 / 5
        if np.exp(centre) > (1.7 if spread > _RAGGED else 1) * limit * np.median(above) or len(above) < 0.05 * len(
            sized
        ):
            break
        cut = valley.floor
    if not cut:
        centre, spread = centre_and_lower_spread(np.log(sized))
        cut = float(np.exp(centre - max(np.log(4), 3.5 * spread)))
    return below_stained_cells(size, markers, cut)


def below_stained_cells(size: Values, markers: Values, cut: float) -> float:
    """Lower a cut in forward scatter to where the events stop carrying markers."""
    is_small = size < cut
    if not is_small.any() or is_small.all() or not markers.shape[1]:
        return cut
    lows, tops = np.quantile(markers, [0.01, 0.995], axis=0)
    bright = markers > np.maximum(np.maximum(tops / 5, -4 * lows), tops.max() / 300)
    is_own = bright[is_small].mean(axis=0) > 3 * bright[~is_small].mean(axis=0)
    # Far smaller events may be fragments with the markers of the cells, so only a lineage of their own speaks for them.
    is_far = np.median(size[is_small]) < np.median(size[~is_small]) / 5
    rows = np.flatnonzero(is_small)[np.argsort(size[is_small])]
    evidence = (bright[rows] * np.where(is_own, 3, 0 if is_far else 1)).max(axis=1)
    balance = np.concatenate([[0], np.cumsum(_STAINED_DEBRIS - evidence)])
    if balance.max() - balance[-1] < 5:  # which a few stray events can give
        return cut
    return float(size[rows[balance.argmax()]]) if balance.argmax() else float(min(size[rows[0]], cut / 4))


def unstained_cofactor(values: Values, least: float) -> float:
    """Return the cofactor of arcsinh that keeps the unstained cells in one peak."""
    low, quarter = np.quantile(values, [0.02, 0.25])
    return float(max(quarter - low, abs(quarter), least))


def dead_cut(stain: Values, cofactor: float) -> float:
    """Return the viability stain above which a cell is dead."""
    scaled = np.arcsinh(stain / cofactor)
    centre, spread = centre_and_spread(scaled)
    cut = max(centre, 0) + max(4 * spread, np.log(20))
    # Live myeloid cells take up several times more dye than lymphocytes, and dead cells ten times and more.
    found = valleys(scaled, prominence=0.25)  # dying cells half fill the valley
    cut = next((min(cut, each.floor) for each in found if each.right - max(found[0].left, 0) > np.log(10)), cut)
    return float(np.sinh(cut) * cofactor)


def bright_lineages(
    logs: Values, cut: float, markers: Values, size: Values | None, *, is_stain: bool
) -> list[tuple[int, float, float]]:
    """Find the lineages that are high as a whole in a measure, given on a log scale, and would be lost to its cut.

    Dead cells and doublets come from every lineage, and leave most of each below the cut. Macrophages that glow in the
    viability channel, or tumour cells with twice the DNA, have no such members. Return each lineage's marker, the
    value above which that is positive, and the cut that suits the lineage.
    """
    found, is_lost = [], logs > cut
    if is_lost.sum() < _LEAST_LINEAGE or is_lost.all():
        return []
    is_lost_still = is_lost.copy()
    for column, above in _positives(markers, size, is_lost):
        by_size = column == markers.shape[1]
        members = (size if size is not None and by_size else markers[:, column]) > above
        others, other_lost = ~members & ~is_lost, ~members & is_lost
        if members.sum() < _LEAST_LINEAGE or others.mean() < 0.05:
            continue
        centre, spread = centre_and_lower_spread(logs[members])
        # Large cells are of several kinds, so some may be dim.
        is_coherent = np.mean(np.abs(logs[members] - centre) < 0.5) > 0.3 if by_size else spread < 1
        if not is_coherent or centre - spread * (not by_size) < np.quantile(logs[others], 0.85):
            continue
        own = centre + max(3 * spread, np.log(2 if is_stain else 1.6))
        if is_stain:
            growth = 1.0 if size is None else float(np.median(size[members]) / np.fmax(np.median(size[others]), 1e-9))
            # Dead cells shrink, though their clumps are large. They are also the brightest, and bind any antibody.
            has_dead = other_lost.sum() > 0.1 * (members & is_lost).sum()
            if has_dead and (dead := float(np.median(logs[other_lost]))) > centre + np.log(2.5):
                own = min(own, (centre + 1.5 * dead) / 2.5)
            elif growth > 1.25:
                own = -np.inf if by_size and (has_dead or spread > 1) else own
            elif growth < 0.9 or has_dead or _binds_most(markers, members, others):
                continue
        spared = members & is_lost_still & (logs <= own)
        if spared.sum() > max(0.1 * members.sum(), _LEAST_LINEAGE / 2):
            found.append((column, above, float(own)))
            is_lost_still &= ~spared
    return found


def _positives(markers: Values, size: Values | None, is_lost: NDArray[np.bool_]) -> Iterator[tuple[int, float]]:
    """Yield the thresholds that may mark off a lineage. The column after the markers stands for large cells."""
    for column, values in enumerate(markers.T):
        cofactor = unstained_cofactor(values, max(float(np.abs(values).max()) / 3_000, 1e-6))
        for valley in valleys(np.arcsinh(values[~at_top(values)] / cofactor)):
            yield column, float(np.sinh(valley.floor) * cofactor)
    if size is not None:
        yield from ((markers.shape[1], factor * float(np.median(size[~is_lost]))) for factor in (1.3, 1.6, 2))


def _binds_most(markers: Values, members: NDArray[np.bool_], others: NDArray[np.bool_]) -> bool:
    is_raised = np.median(markers[members], axis=0) > 2 * np.abs(np.quantile(markers[others], 0.4, axis=0)) + np.ptp(
        np.quantile(markers[others], [0.02, 0.25], axis=0), axis=0
    )
    return bool(is_raised.sum() > max(2, 0.7 * len(is_raised)))


def excess_width(width: Values, height: Values, other_heights: list[Values]) -> Values:
    """Return how many standard deviations wider each pulse is than the single cells of its height.

    Two cells in a row give a wider pulse, but no higher one. A large cell gives a pulse that is both, if not at this
    angle then at the other.
    """
    # A pulse that is cut off at the top of the scale only seems wide.
    usable = (width > 0) & (height > 0) & ~at_top(height)
    excess = np.zeros(len(width), dtype=np.float32)
    if usable.sum() < _EVENTS_PER_BIN:
        return excess
    widths, some = np.log(width[usable]), np.arange(0, usable.sum(), usable.sum() // _MOST_PULSES + 1)
    own = _beyond_usual(widths, np.log(height[usable]), some, slice(None))
    for other in other_heights:
        wide = np.flatnonzero(own > 2)
        beside = _beyond_usual(widths, np.log(np.fmax(other[usable], 1e-9)), some, wide)
        # Width follows the other height only loosely, so among its like a doublet stands out less.
        own[wide] = np.minimum(own[wide], np.maximum(1.3 * beside, 2))
    excess[usable] = own
    return excess


def _beyond_usual(widths: Values, heights: Values, some: NDArray[np.intp], rows: NDArray[np.intp] | slice) -> Values:
    order = some[np.argsort(heights[some])]
    # Bins narrow towards both ends, so that a small population of large cells has bins of its own.
    shares = (1 - np.cos(np.linspace(0, np.pi, 21))) / 2
    edges = np.unique(np.rint(shares * (len(order) // _EVENTS_PER_BIN)).astype(int))[1:-1] * _EVENTS_PER_BIN
    bins = np.split(order, edges)
    places = [heights[own[len(own) // 2]] for own in bins]
    middle, spreads = np.array([centre_and_lower_spread(widths[own]) for own in bins]).T
    spread = np.interp(heights[rows], places, np.maximum(spreads, _MIN_WIDTH_SPREAD))
    return (widths[rows] - np.interp(heights[rows], places, middle)) / spread
