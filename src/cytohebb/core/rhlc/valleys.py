"""The deepest valley in the profile of cells along a line.

A valley is a sag below the least *envelope* that could be one population: a curve f for which 1/√f is convex. That
holds for Gaussian, uniform, skewed and heavy-tailed profiles alike. Between two equal peaks the envelope is level, so
the ratio of profile to envelope is valley height over peak height. Beside a much larger peak the envelope rises, so a
small population at its foot counts, too. Counts enter by their confidence limits, against the valley.
"""

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from ..parallel import kernel

BINS_PER_SD, REACH_IN_SDS = 8, 10
N_BINS = 2 * REACH_IN_SDS * BINS_PER_SD
# √count has a standard deviation of ½, so this is two of them.
MARGIN = 1.0
NO_VALLEY = np.inf
_BLUR_GROWTH = 1.5


@kernel
def histograms(positions: Floats, sds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Count each row of centred positions out to 10 standard deviations, with one more bin for each far end."""
    counts = np.zeros((len(positions), N_BINS + 2))
    bins = np.empty(1024, np.uint8)
    for line in range(len(positions)):
        scale = np.float32(BINS_PER_SD / sds[line] if sds[line] > 0 else 0)
        tally = np.zeros((2, 256), np.int32)
        for first in range(0, positions.shape[1], len(bins)):
            part = positions[line, first : first + len(bins)]
            for cell in range(len(part)):
                place = part[cell] * scale + np.float32(N_BINS / 2 + 1)
                bins[cell] = np.int32(min(max(place, np.float32(0)), np.float32(N_BINS + 1)))
            for cell in range(len(part)):
                tally[cell & 1, bins[cell]] += 1  # two tallies, or equal bins in a row would wait for each other
        for place in range(N_BINS + 2):
            counts[line, place] = tally[0, place] + tally[1, place]
    return counts


@kernel
def smooth(counts: NDArray[np.float64], blur: float) -> NDArray[np.float64]:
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


@kernel
def deepest_valleys(
    counts: NDArray[np.float64], blurs: NDArray[np.float64], smallest: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the least ratio of profile to envelope for each histogram, and its place in standard deviations.

    Every blur from ``blurs`` standard deviations upwards is tried. Each side must hold ``smallest`` cells.
    """
    ratios, places = np.full(len(counts), NO_VALLEY), np.zeros(len(counts))
    corners, heights, below = np.empty(N_BINS, np.int64), np.empty(N_BINS), np.empty(N_BINS)
    for line in range(len(counts)):
        inner = counts[line, 1:-1]
        first, last, n_cells = N_BINS, 0, counts[line, 0]
        for place in range(N_BINS):
            below[place] = n_cells + inner[place] / 2
            n_cells += inner[place]
            if inner[place]:
                first, last = min(first, place), place
        n_cells += counts[line, -1]
        blur = max(blurs[line] * BINS_PER_SD, 1.0)
        while last > first:
            profile = smooth(inner, blur)
            # The lower convex hull of 1 / √(lower limit)
            n_corners = 0
            for place in range(first, last + 1):
                low = np.sqrt(profile[place]) - MARGIN
                if low < 0.1:
                    continue
                heights[place] = 1 / low
                while n_corners >= 2:
                    a, b = corners[n_corners - 2], corners[n_corners - 1]
                    if (heights[b] - heights[a]) * (place - a) < (heights[place] - heights[a]) * (b - a):
                        break
                    n_corners -= 1
                corners[n_corners] = place
                n_corners += 1
            for corner in range(n_corners - 1):
                a, b = corners[corner], corners[corner + 1]
                for place in range(a + 1, b):
                    hull = heights[a] + (heights[b] - heights[a]) * (place - a) / (b - a)
                    ratio = ((np.sqrt(profile[place] + 1) + MARGIN) * hull) ** 2
                    if ratio < ratios[line] and smallest <= below[place] <= n_cells - smallest:
                        ratios[line], places[line] = ratio, (place + 0.5 - N_BINS / 2) / BINS_PER_SD
            blur *= _BLUR_GROWTH
            if blur > (last - first) / 6:
                break
    return ratios, places
