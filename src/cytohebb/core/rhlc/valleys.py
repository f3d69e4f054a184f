"""The deepest valley in the profile of cells along a line.

A *sag* is the profile over the least envelope that could be one population: a curve f for which 1/√f is convex. That
holds for Gaussian, uniform, skewed and heavy-tailed profiles alike. Beside a much larger peak the envelope rises, so a
small population at its foot counts, too. A *dip* is the profile over the lower of the peaks on its two sides. The
valley ratio is a weighted geometric mean of the two. Counts enter by their confidence limits, against the valley.

Near a marker's known threshold, less evidence will do: the envelope is log-concave, and the limits are narrower.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from ..parallel import inline, kernel
from . import constants

Doubles = NDArray[np.float64]
_MOST_BINS, _BINS_PER_BLUR = 512, 2.0
_NO_ENVELOPE = 1e9


class Valleys(NamedTuple):
    """For each line: the valley ratio, which is 1 if there is no valley, its place, and the dip there."""

    ratios: Doubles
    places: Doubles
    dips: Doubles


@kernel
def smooth(counts: Doubles, blur: float) -> Doubles:
    """Blur with a Gaussian, scaled so that the result has the variance of a Poisson count of that size."""
    reach = min(int(3 * blur) + 1, len(counts))
    bell = np.empty(2 * reach + 1)
    bell_sum = bell_squares = 0.0
    for offset in range(reach + 1):
        height = bell[reach - offset] = bell[reach + offset] = np.exp(-0.5 * (offset / blur) ** 2)
        bell_sum += height * (2 if offset else 1)
        bell_squares += height * height * (2 if offset else 1)
    padded = np.zeros(len(counts) + 2 * reach)
    for place in range(len(counts)):
        if counts[place]:
            count, window = counts[place] * bell_sum / bell_squares, padded[place:]
            for offset in range(len(bell)):
                window[offset] += count * bell[offset]
    return padded[reach:-reach]


@inline
def extent(values: Floats) -> tuple[float, float]:
    """Return the least and the greatest value."""
    low = high = values[0]
    for value in values:
        low, high = value if value < low else low, value if value > high else high
    return low, high


@inline
def histogram(values: Floats, low: float, width: float, n_bins: int) -> Doubles:
    """Count values, all of which lie in the bins."""
    counts, start, per_unit = np.zeros(n_bins), np.float32(low), np.float32(1 / width)
    for value in values:
        counts[np.uint32((value - start) * per_unit)] += 1
    return counts


@kernel
def _envelope(roots: Doubles, margin: float, log_concave: bool) -> Doubles:
    """Return 1/√f for the least envelope f above the profile's lower limit, where it does not touch."""
    corners, heights, n_corners = np.empty(len(roots), np.int64), np.empty(len(roots)), 0
    for place in range(len(roots)):
        low = roots[place] - margin
        if low < (0.5 if log_concave else 0.1):
            continue
        heights[place] = -np.log(low) if log_concave else 1 / low
        while n_corners >= 2:
            a, b = corners[n_corners - 2], corners[n_corners - 1]
            if (heights[b] - heights[a]) * (place - a) < (heights[place] - heights[a]) * (b - a):
                break
            n_corners -= 1
        corners[n_corners] = place
        n_corners += 1
    envelope = np.full(len(roots), _NO_ENVELOPE)
    for corner in range(n_corners - 1):
        a, b = corners[corner], corners[corner + 1]
        for place in range(a + 1, b):
            hull = heights[a] + (heights[b] - heights[a]) * (place - a) / (b - a)
            envelope[place] = np.exp(hull) if log_concave else hull
    return envelope


@kernel
def _deepest(
    counts: Doubles, roots: Doubles, first: float, last: float, at_threshold: bool, rules: Doubles
) -> tuple[float, float, float]:
    """Return the ratio, the place in bins and the dip of the deepest valley between two places."""
    margin, dip_weight, smallest = rules
    envelope, later_peaks, n_cells = _envelope(roots, margin, at_threshold), roots.copy(), counts[-1]
    for place in range(len(roots) - 2, -1, -1):
        later_peaks[place] = max(roots[place], later_peaks[place + 1])
        n_cells += counts[place]
    ratios, best, best_dip, peak, below = np.ones(len(roots)), 0, 1.0, 0.0, 0.0
    for place in range(len(roots)):
        peak, below = max(peak, roots[place]), below + counts[place]
        high = np.sqrt(roots[place] ** 2 + 1) + margin
        if high * envelope[place] < 1:
            dip = min(1.0, high / max(min(peak, later_peaks[place]) - margin, 0.1)) ** 2
            ratios[place] = (high * envelope[place]) ** (2 - 2 * dip_weight) * dip**dip_weight
            has_sides = smallest <= below - counts[place] / 2 <= n_cells - smallest
            if ratios[place] < ratios[best] and has_sides and first <= place + 0.5 <= last:
                best, best_dip = place, dip
    if not best:
        return 1.0, 0.0, 1.0
    # The lowest point of a parabola through three bins
    before, at, after = ratios[best - 1], ratios[best], ratios[best + 1]
    shift = (before - after) / (2 * max(before + after - 2 * at, abs(before - after), 1e-12))
    return at, best + 0.5 + shift, best_dip


@kernel
def _search(positions: Floats, blurs: Doubles, thresholds: Doubles, window: float, rules: Doubles) -> Doubles:
    found = np.ones((3, len(positions)))
    for line in range(len(positions)):
        low, high = extent(positions[line])
        width, blur = max(blurs[line] / _BINS_PER_BLUR, (high - low) / _MOST_BINS), _BINS_PER_BLUR
        if not high - low > 4 * width:
            continue
        counts = histogram(positions[line], low, width, int((high - low) / width) + 2)
        while True:
            roots = smooth(counts, blur)
            for place in range(len(roots)):
                roots[place] = np.sqrt(roots[place])
            known, reach = (thresholds[line] - low) / width, window / width
            for rule in range(1 if np.isnan(known) else 2):
                first, last = (known - reach, known + reach) if rule else (0.0, np.inf)
                ratio, at, dip = _deepest(counts, roots, first, last, rule == 1, rules[line, rule])
                if ratio < found[0, line]:
                    found[0, line], found[1, line], found[2, line] = ratio, low + at * width, dip
            if 1.4 * blur > len(counts) / 6:
                break
            if blur == _BINS_PER_BLUR:
                blur *= np.sqrt(2)
            else:
                halved = np.zeros((len(counts) + 1) // 2)
                for place in range(len(counts)):
                    halved[place // 2] += counts[place]
                counts, width, blur = halved, 2 * width, _BINS_PER_BLUR
    return found


def deepest_valleys(
    positions: Floats, variances: Doubles, scale: float, trust: NDArray, thresholds: Doubles | None = None
) -> Valleys:
    """Find the valley in each row of positions, at every blur from the least upwards.

    ``trust`` is the part of each line, from 0 to 1, that lies in informative markers. An unknown threshold is NaN.
    """
    blurs = np.sqrt((constants.BLUR_OF_SCALE * scale) ** 2 + constants.BLUR_OF_LINE**2 * variances)
    rules = np.empty((len(positions), 2, 3))
    rules[:] = [
        [constants.WIDE_MARGIN, constants.DIP_WEIGHT, constants.SMALLEST_SIDE],
        [constants.MARGIN_AT_THRESHOLD, constants.DIP_WEIGHT_AT_THRESHOLD, constants.SMALLEST_SIDE],
    ]
    rules[:, 0, 0] += trust * (constants.MARGIN - constants.WIDE_MARGIN)
    known = np.full(len(positions), np.nan) if thresholds is None else thresholds
    return Valleys(*_search(positions, blurs, known, constants.THRESHOLD_WINDOW * scale, rules))
