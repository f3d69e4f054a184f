"""Where to cut between live single cells and other events, given the linear values of one sample.

A fixed percentile would take its share from a file that is clean already. So each cut needs either a valley with a
distant second peak behind it, or a distance from the cells that is large both beside their spread and as a ratio.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating]

BEAD_COUNTS = 100.0  # beads give thousands of cerium ions, and cells next to none
WIDTH_LIMIT = 5.0  # standard deviations
_MIN_WIDTH_SPREAD = 0.02
_EVENTS_PER_BIN = 100
_N_BINS = 128


def low_dna_cut(dna: Values) -> float:
    """Return an eighth of a cell's DNA signal."""
    ordered = np.sort(np.maximum(dna, 0))
    # Debris may be most of the events, but it never holds most of the DNA.
    total = np.cumsum(ordered, dtype=np.float64)
    typical = ordered[np.searchsorted(total, total[-1] / 2)]
    return float(np.median(ordered[ordered >= typical / 4])) / 8 if typical > 0 else -np.inf


def doubled_cut(values: Values) -> float:
    """Return the DNA signal or event length above which an event is two cells."""
    if not (values > 0).any():
        return np.inf
    centre, spread = _centre_and_spread(np.log(values[values > 0]))
    return float(np.exp(centre + max(3 * spread, np.log(1.6))))


def low_scatter_cut(scatter: Values) -> float:
    """Return the forward scatter below which an event is debris."""
    centre, spread = _centre_and_spread(scatter)
    # Saturated events pile up into a peak of their own.
    if found := _valleys(scatter[scatter < np.quantile(scatter, 0.99)]):
        peak, valley, next_peak = found[0]
        # Lymphocytes scatter about half as much as monocytes, and are no debris.
        if peak < next_peak / 3 and valley > 0 and np.mean(scatter > valley) > 0.05:
            return valley
    return min(centre / 4, centre - 4 * spread) if centre > 0 else -np.inf


def dead_cut(stain: Values, least_cofactor: float) -> float:
    """Return the viability stain above which a cell is dead."""
    # This cofactor keeps the unstained cells in one peak.
    low, quarter = np.quantile(stain, [0.02, 0.25])
    cofactor = max(quarter - low, abs(quarter), least_cofactor)
    scaled = np.arcsinh(stain / cofactor)
    centre, spread = _centre_and_spread(scaled)
    cut = max(centre, 0) + max(4 * spread, np.log(20))
    # Live myeloid cells take up several times more dye than lymphocytes, and dead cells ten times and more.
    found = _valleys(scaled)
    for _, valley, next_peak in found:
        if next_peak - max(found[0][0], 0) > np.log(10):
            cut = min(cut, valley)
            break
    return float(np.sinh(cut) * cofactor)


def excess_width(width: Values, height: Values) -> Values:
    """Return how many standard deviations wider each pulse is than the single cells of its height.

    Two cells in a row give a wider pulse, but no higher one. A large cell gives a pulse that is both.
    """
    usable = (width > 0) & (height > 0)
    excess = np.zeros(len(width), dtype=np.float32)
    if usable.sum() < _EVENTS_PER_BIN:
        return excess
    widths, heights = np.log(width[usable]), np.log(height[usable])
    order = np.argsort(heights)
    # Bins narrow towards both ends, so that a small population of large cells has bins of its own.
    shares = (1 - np.cos(np.linspace(0, np.pi, 21))) / 2
    step = _EVENTS_PER_BIN
    edges = np.unique(np.rint(shares * (len(order) // step)).astype(int))[1:-1] * step
    bins = np.split(order, edges)
    places = [np.median(heights[rows]) for rows in bins]
    # Doublets lie above, so the spread is read from below.
    low, middle = np.array([np.quantile(widths[rows], [0.1587, 0.5]) for rows in bins]).T
    spread = np.interp(heights, places, np.maximum(middle - low, _MIN_WIDTH_SPREAD))
    excess[usable] = (widths - np.interp(heights, places, middle)) / spread
    return excess


def _centre_and_spread(values: Values) -> tuple[float, float]:
    """Return the median, and the standard deviation that its median absolute deviation implies."""
    centre = float(np.median(values))
    return centre, 1.4826 * float(np.median(np.abs(values - centre)))


def _valleys(values: Values) -> list[tuple[float, float, float]]:
    """List each peak of the density that is followed by another, the lowest point between them, and that other."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    if not len(values):
        return []
    counts, edges = np.histogram(values, _N_BINS, range=tuple(np.quantile(values, [0.001, 0.999])))
    places = (edges[1:] + edges[:-1]) / 2
    sigma = max(2.0, 25 * len(values) ** -0.3)
    density = gaussian_filter1d(counts.astype(float), sigma, mode="constant")
    peaks, found = find_peaks(np.pad(density, 1), prominence=0)
    peaks -= 1
    noise = np.sqrt(density[peaks] / (2 * np.sqrt(np.pi) * sigma))
    peaks = peaks[found["prominences"] > np.maximum(0.4 * density[peaks], 3 * noise)]
    valleys = []
    for left, right in pairwise(peaks):
        between = density[left:right]
        # The middle of the floor, where the gap is empty
        floor = left + np.flatnonzero(between <= between.min() + 0.01 * min(density[left], density[right]))
        valleys.append((float(places[left]), float(np.median(places[floor])), float(places[right])))
    return valleys
