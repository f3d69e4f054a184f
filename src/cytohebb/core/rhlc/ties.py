"""Values at which cells pile up: ion counts, zero, and the top of a detector's scale.

Piles put spikes into profiles and, with few markers, break a neighbour graph into sheets and heaps that are no
populations. So they are spread out, much as cytometry software spreads counts for display:

- a count, over the step to the next count, also after it was multiplied by a bead factor;
- a pile at either end, outwards, as densely as the values next to it, but no wider than a negative population.

No value crosses a real gap, so cells that are negative for a bimodal marker stay apart from the positive ones.
"""

from math import erf

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from ..parallel import Workers, kernel
from . import constants

_SAMPLE = 8192
# Fewer values than this are categories, not measurements.
_LEAST_LEVELS = 4
_LEAST_PILE = 0.003
# Ties have decided the neighbours when spreading moves this share of the cells by so many neighbourhood radii.
_DISPLACED_SHARE, _DISPLACED_RADII = 0.02, 0.5
# In a wide panel, many small moves add up without any of them crossing a gap, so it takes twice as much.
_WIDE_PANEL = 16
# Piles are spread generously, and most of that move crosses no gap in the graph.
_WEIGHT_OF_PILES = 1 / 6
# A half-normal that starts at the height 1, and the share of it up to each point
_DEPTHS = np.linspace(0, 2.8, 29)
_SHARES = np.array([erf(depth * np.sqrt(np.pi) / 2) for depth in _DEPTHS])
_DEPTH_TABLE = np.interp((np.arange(2**16) + 0.5) / 2**16, _SHARES, _DEPTHS).astype(np.float32)


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLE + 1]


def _transposed(points: Floats, workers: Workers) -> Floats:
    """Return markers by cells. Threads that wrote into the same rows would take the cache from each other."""
    columns = np.empty(points.shape[::-1], np.float32)
    workers.over(lambda start, stop: np.copyto(columns[:, start:stop], points[start:stop].T), len(points))
    return columns


def _count(values: Floats, low: float, high: float) -> int:
    return int(np.count_nonzero((values > low) & (values <= high)))


def _pile_width(sample: Floats, edge: float, scale: float) -> float:
    """Return the width over which the cells up to an edge are as dense as those just above it."""
    reach = 0.2 * scale
    matching = reach * np.count_nonzero(sample <= edge) / (_count(sample, edge, edge + reach) + 1)
    return min(matching, constants.PILE_WIDTH * scale)


def _step_of_scaled_counts(sample: Floats) -> float:
    """Return the size of one count if the lowest values are bands at 0, 1, 2 and 3 counts, and otherwise 0."""
    above = np.sort(sample[sample > sample.min()] - sample.min())
    if len(above) == len(sample) - 1 or len(above) < 100:
        return 0.0
    one, gap, two, three = np.diff(np.searchsorted(above, above[0] * np.array([1, 1.45, 1.9, 2.7, 4])))
    is_banded = one > max(gap, _LEAST_PILE * len(sample)) and one / 50 < two < 4 * one and three < 4 * two
    return float(above[one // 2]) if is_banded and gap < two + one / 10 and two > gap / 2 else 0.0


@kernel
def _scatter(values: Floats, tied: Floats, down: Floats, up: Floats, draws: NDArray[np.uint16]) -> None:
    """Move each value that is one of the tied levels by a triangular share of the step below or above it."""
    for cell in range(len(values)):
        value, level, n_left = values[cell], np.uint64(0), np.uint64(len(tied))
        while n_left > 1:
            half = n_left >> np.uint64(1)
            level, n_left = level + half * np.uint64(tied[level + half] <= value), n_left - half
        share = (np.float32(draws[2 * cell]) - np.float32(draws[2 * cell + 1])) * np.float32(2**-16)
        move = min(share, np.float32(0)) * down[level] + max(share, np.float32(0)) * up[level]
        values[cell] = value + move * np.float32(tied[level] == value)


def _spread(values: Floats, scale: float, finest: float, rng: np.random.Generator) -> None:
    """Spread the ties of one marker, in place. Steps below ``finest`` do not matter."""
    sample = _sample(values).copy()
    n_levels, step = len(np.unique(sample)), _step_of_scaled_counts(sample)
    if n_levels < _LEAST_LEVELS or (n_levels >= (1 - _LEAST_PILE) * len(sample) and not step):
        return
    levels, counts = np.unique(values, return_counts=True)
    piles = [np.flatnonzero(values == levels[end]) for end in (0, -1)]
    depths = [_DEPTH_TABLE[rng.integers(len(_DEPTH_TABLE), size=len(pile), dtype=np.uint16)] for pile in piles]
    gaps = np.diff(levels)
    # Neither side reaches much further than the other, so that a real gap beside a common value stays open.
    down, up = np.r_[gaps[1], gaps], np.r_[gaps, gaps[-2]]
    down, up = np.minimum(down, 1.5 * up), np.minimum(up, 1.5 * down)
    if step > 2 * up[0]:
        values += rng.triangular(-step, 0, step, len(values))
        up[0] = step
    elif (is_tied := (counts > 1) & (up > finest)).any():
        draws = rng.bit_generator.random_raw(len(values) // 2 + 1).view(np.uint16)
        _scatter(values, levels[is_tied], down[is_tied], up[is_tied], draws)
    for sign, end, inward in ((1, 0, up[0]), (-1, -1, down[-1])):
        if counts[end] > max(2, _LEAST_PILE * len(values)):
            edge = sign * levels[end] + inward / 2
            width = max(_pile_width(sign * sample, edge, max(scale, 5 * inward)), inward)
            # The pile's edge is as soft as that of the count beside it, or a notch would lie between them.
            softening = min(inward, width) * rng.uniform(-0.5, 0.5, counts[end]) * (counts[end + sign] > 1 or step > 0)
            values[piles[end]] = sign * (edge - width * depths[end] + softening)


def untie(points: Floats, radii: Floats, scale: float, workers: Workers) -> bool:
    """Spread out the ties, in place. Return whether they had decided who the neighbours are."""
    before, radii, columns = _sample(points).copy(), _sample(radii), _transposed(points, workers)
    finest = min(0.1 * float(np.median(radii)), 0.02 * scale)

    def spread(marker: int) -> None:
        # The draws are fixed, so that neither the seed nor another marker can move a valley.
        _spread(columns[marker], scale, finest, np.random.default_rng(marker))

    workers.map(spread, range(points.shape[1]))
    workers.over(lambda start, stop: np.copyto(points[start:stop], columns[:, start:stop].T), len(points))
    in_pile = (before == before.min(axis=0)) | (before == before.max(axis=0))
    moves = np.linalg.norm((_sample(points) - before) * np.where(in_pile, _WEIGHT_OF_PILES, 1), axis=1)
    return bool((moves > _DISPLACED_RADII * (1 + (points.shape[1] >= _WIDE_PANEL)) * radii).mean() > _DISPLACED_SHARE)


def _is_pile(sample: Floats, edge: float, band: float) -> bool:
    """Tell whether a narrow band below an edge holds far more cells than the band above it."""
    in_band, next_to_it = _count(sample, edge - band, edge), _count(sample, edge, edge + band)
    return in_band > max(_LEAST_PILE * len(sample), constants.PILE_STEP * next_to_it + 3 * in_band**0.5)


def find_ceilings(points: Floats, scale: float) -> Floats:
    """Return the value above which each marker's events are saturated, or infinity. Compensation blurs their pile."""
    ceilings, samples = np.full(points.shape[1], np.inf, np.float32), _sample(points).T.copy()
    tops = np.quantile(samples, 0.999, axis=1)
    for marker, sample in enumerate(samples):
        top = float(tops[marker])
        piles = (
            band for band in scale * np.array(constants.CEILING_BANDS) if _is_pile(-sample, band - top, 1.01 * band)
        )
        ceilings[marker] = top - next(piles, -np.inf)
    return ceilings


def _stretch(values: Floats, sign: int, edge: float, scale: float) -> None:
    """Stretch the values beyond an edge outwards, in their order."""
    cells, width = np.flatnonzero(sign * values <= edge), _pile_width(sign * _sample(values), edge, scale)
    if len(depths := edge - sign * values[cells]):
        wanted = np.interp(depths, np.quantile(_sample(depths), _SHARES), _DEPTHS * width)
        values[cells] = sign * (edge - np.maximum(depths, wanted))


def widen_piles(points: Floats, zeros: Floats, ceilings: Floats, scale: float, workers: Workers) -> None:
    """Widen, in place, the piles that are no exact ties: randomised zeros, and saturated events after compensation."""

    def widen(marker: int) -> None:
        if _is_pile(_sample(points[:, marker]), zeros[marker], constants.ZERO_BAND * scale):
            _stretch(points[:, marker], 1, zeros[marker], scale)
        if np.isfinite(ceilings[marker]):
            _stretch(points[:, marker], -1, -ceilings[marker], scale)

    workers.map(widen, range(points.shape[1]))
