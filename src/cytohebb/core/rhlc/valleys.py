"""The deepest valley in the profile of cells along a line.

A *sag* is the profile over the least envelope that could be one population: a curve f for which 1/√f is convex. That
holds for Gaussian, uniform, skewed and heavy-tailed profiles alike. Beside a much larger peak the envelope rises, so a
small population at its foot counts, too. A *dip* is the profile over the lower of the peaks on its two sides. The
valley ratio is a weighted geometric mean of the two. Counts enter by their confidence limits, against the valley.

Near a marker's known threshold, less evidence will do: the envelope is log-concave, and the limits are narrower.
"""

import numpy as np
from numpy.typing import NDArray

from ..algebra import Doubles
from ..graph import Floats
from ..parallel import inline, kernel
from ..simd import LANES, load, splat, store, where
from . import constants

_MOST_BINS, _BINS_PER_BLUR = 512, 2.0
_NO_ENVELOPE = 1e9
_COUNTS, _ROOTS, _HEIGHTS, _ENVELOPE, _LATER_PEAKS, _RATIOS = range(6)


def bell_of(blur: float) -> Doubles:
    """Return a Gaussian, scaled so that counts that it blurs have the variance of a Poisson count of their size."""
    reach = int(3 * blur) + 1
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / blur) ** 2)
    return bell * bell.sum() / np.square(bell).sum()


_FINE_BELL, _COARSE_BELL = bell_of(_BINS_PER_BLUR), bell_of(_BINS_PER_BLUR * np.sqrt(2))
_REACH = len(_COARSE_BELL) // 2
_BELLS = np.array([np.pad(_FINE_BELL, _REACH - len(_FINE_BELL) // 2), _COARSE_BELL], np.float32)


@inline
def extent(values: Floats) -> tuple[float, float]:
    """Return the least and the greatest value."""
    lows = highs = splat(values[0])
    n_whole, ends = len(values) // LANES * LANES, np.empty(2 * LANES, np.float32)
    for start in range(0, n_whole, LANES):
        vector = load(values, start)
        lows, highs = where(vector < lows, vector, lows), where(highs < vector, vector, highs)
    store(ends, 0, lows)
    store(ends, LANES, highs)
    low = high = values[0]
    for lane in range(LANES):
        last = values[min(n_whole + lane, len(values) - 1)]
        low, high = min(low, ends[lane], last), max(high, ends[LANES + lane], last)
    return low, high


@inline
def histogram(values: Floats, low: float, width: float, n_bins: int) -> NDArray[np.int32]:
    """Count values, all of which lie in the bins."""
    counts, start, per_unit = np.zeros(n_bins, np.int32), np.float32(low), np.float32(1 / width)
    bins = np.empty(len(values), np.int32)  # in a loop of their own, which is vectorised
    for cell in range(len(values)):
        bins[cell] = np.int32((values[cell] - start) * per_unit)
    for own in bins:
        counts[np.uint32(own)] += 1
    return counts


@inline
def _smooth(work: Floats, n_bins: int, level: int) -> None:
    """Fill in the roots of the blurred counts, and the highest of them from each place on."""
    for start in range(0, n_bins, LANES):
        sums = splat(0.0)
        for offset in range(2 * _REACH + 1):
            sums = sums + load(work, start + offset) * _BELLS[level, offset]
        store(work, _ROOTS * work.shape[1] + start, sums)
    for place in range(n_bins):
        work[_ROOTS, place] = np.sqrt(work[_ROOTS, place])
    peak = np.float32(0)
    for place in range(n_bins - 1, -1, -1):
        peak = work[_LATER_PEAKS, place] = max(work[_ROOTS, place], peak)


@inline
def _envelope(work: Floats, corners: NDArray[np.int32], n_bins: int, margin: float, log_concave: bool) -> None:
    """Fill in 1/√f for the least envelope f above the profile's lower limit, where it does not touch."""
    n_corners = 0
    for place in range(n_bins):
        work[_ENVELOPE, place], low = _NO_ENVELOPE, work[_ROOTS, place] - np.float32(margin)
        if low < (0.5 if log_concave else 0.1):
            continue
        height = work[_HEIGHTS, place] = -np.log(low) if log_concave else np.float32(1) / low
        while n_corners >= 2:
            a, b = np.uint32(corners[n_corners - 2]), np.uint32(corners[n_corners - 1])
            first = work[_HEIGHTS, a]
            if (work[_HEIGHTS, b] - first) * np.float32(place - a) < (height - first) * np.float32(b - a):
                break
            n_corners -= 1
        corners[n_corners] = place
        n_corners += 1
    for corner in range(n_corners - 1):
        start, stop = corners[corner], corners[corner + 1]
        for place in range(start + 1, stop):
            rise = (work[_HEIGHTS, stop] - work[_HEIGHTS, start]) * np.float32(place - start) / np.float32(stop - start)
            hull = work[_HEIGHTS, start] + rise
            work[_ENVELOPE, place] = np.exp(hull) if log_concave else hull


@inline
def _deepest(
    work: Floats, n_bins: int, n_cells: int, first: float, last: float, margin: float, dip_weight: float
) -> tuple[float, float, float]:
    """Return the ratio, the place in bins and the dip of the deepest valley between two places."""
    best, best_dip, peak, below = 0, 1.0, 0.0, 0.0
    for place in range(n_bins):
        root, count, work[_RATIOS, place] = work[_ROOTS, place], work[_COUNTS, _REACH + place], 1
        peak, below = max(peak, root), below + count
        if (root + margin) * work[_ENVELOPE, place] >= 1 or not first - 1 <= place + 0.5 <= last + 1:
            continue
        high = np.sqrt(root**2 + 1) + margin
        sag = high * work[_ENVELOPE, place]
        if sag < 1:
            dip = min(1.0, high / max(min(peak, work[_LATER_PEAKS, place]) - margin, 0.1)) ** 2
            work[_RATIOS, place] = np.float32(sag * sag) * np.float32(dip / (sag * sag)) ** np.float32(dip_weight)
            has_sides = constants.SMALLEST_SIDE <= below - count / 2 <= n_cells - constants.SMALLEST_SIDE
            if work[_RATIOS, place] < work[_RATIOS, best] and has_sides and first <= place + 0.5 <= last:
                best, best_dip = place, dip
    if not best:
        return 1.0, 0.0, 1.0
    # The lowest point of a parabola through three bins
    before, at, after = work[_RATIOS, best - 1], work[_RATIOS, best], work[_RATIOS, best + 1]
    shift = (before - after) / (2 * max(before + after - 2 * at, abs(before - after), 1e-12))
    return float(at), best + 0.5 + shift, best_dip


@kernel
def deepest_valley(
    positions: Floats, variance: float, scale: float, trust: float, threshold: float
) -> tuple[float, float, float]:
    """Return the ratio, which is 1 if there is no valley, its place and the dip there, at any blur from the least up.

    ``trust`` is the part of the line, from 0 to 1, that lies in informative markers. An unknown threshold is NaN.
    """
    least_blur = np.sqrt((constants.BLUR_OF_SCALE * scale) ** 2 + constants.BLUR_OF_LINE**2 * variance)
    (low, high), found = extent(positions), (1.0, 1.0, 1.0)
    width = max(least_blur / _BINS_PER_BLUR, (high - low) / _MOST_BINS)
    if not high - low > 4 * width:
        return found
    n_bins, level = int((high - low) / width) + 2, np.int64(0)
    work, corners = np.zeros((_RATIOS + 1, n_bins + 2 * _REACH + LANES), np.float32), np.empty(n_bins, np.int32)
    for place, count in enumerate(histogram(positions, low, width, n_bins)):
        work[_COUNTS, _REACH + place] = count
    while True:
        _smooth(work, n_bins, level)
        known, reach = (threshold - low) / width, constants.THRESHOLD_WINDOW * scale / width
        for at_threshold in range(1 if np.isnan(known) else 2):
            first, last, dip_weight = 0.0, np.inf, constants.DIP_WEIGHT
            margin = constants.WIDE_MARGIN + trust * (constants.MARGIN - constants.WIDE_MARGIN)
            if at_threshold:
                first, last = known - reach, known + reach
                margin, dip_weight = constants.MARGIN_AT_THRESHOLD, constants.DIP_WEIGHT_AT_THRESHOLD
            _envelope(work, corners, n_bins, margin, at_threshold == 1)
            ratio, at, dip = _deepest(work, n_bins, len(positions), first, last, margin, dip_weight)
            if ratio < found[0]:
                found = ratio, low + at * width, dip
        if 1.4 * _BINS_PER_BLUR * (np.sqrt(2) if level else 1) > n_bins / 6:
            return found
        if level:
            for place in range(n_bins):
                pair = _REACH + min(2 * place, n_bins)
                work[_COUNTS, _REACH + place] = work[_COUNTS, pair] + work[_COUNTS, pair + 1]
            n_bins, width = (n_bins + 1) // 2, 2 * width
        level = 1 - level
