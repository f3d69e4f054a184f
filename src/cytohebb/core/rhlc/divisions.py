"""Dividing cells that have no valley, as quadrants and gates on bright tails do: at one value of one marker.

The candidates are each marker's best split into a low and a high part, and its threshold from where it has a valley.
The gain of a split is the squared distance between the means of its two sides, times a power of its evenness.
"""

import numpy as np

from ..algebra import Doubles
from ..graph import Floats, Ints
from ..parallel import inline, kernel
from . import constants
from .cloud import cloud_of, relevance
from .valleys import extent, histogram

_N_BINS = 64


@inline
def _best_split(values: Floats, known: float) -> tuple[float, float]:
    """Return the gain and the place of the best split of one marker's values."""
    (low, high), n_cells, best = extent(values), len(values), (0.0, 0.0)
    width = (high - low) / (_N_BINS - 1)
    if not width > 1e-30:
        return best
    counts, total, n_below, below = histogram(values, low, width, _N_BINS), 0.0, 0.0, 0.0
    for place in range(_N_BINS):
        total += place * counts[place]
    for place in range(_N_BINS):
        n_below, below = n_below + counts[place], below + place * counts[place]
        if constants.SMALLEST_SIDE <= n_below <= n_cells - constants.SMALLEST_SIDE:
            distance, at = width * ((total - below) / (n_cells - n_below) - below / n_below), low + (place + 1) * width
            evenness = np.float32(n_below * (n_cells - n_below) / n_cells**2) ** np.float32(constants.EVENNESS)
            gain = distance**2 * evenness * (constants.THRESHOLD_BONUS if abs(at - known) <= width / 2 else 1.0)
            if gain > best[0]:
                best = gain, at
    return best


@kernel
def best_division(points: Floats, rows: Ints, weights: Doubles, thresholds: Doubles) -> tuple[float, int, float]:
    """Return the gain, marker and threshold of the best division of some rows. The gain is 0 if there is none.

    A marker counts by its weight, and by its relevance among these cells.
    """
    cloud, best = cloud_of(points, rows), (0.0, 0, 0.0)
    for marker, share in enumerate(relevance(cloud)):
        gain, place = _best_split(cloud.markers[marker, : len(rows)], thresholds[marker] - cloud.centre[marker])
        gain *= weights[marker] * np.sqrt(constants.LEAST_RELEVANCE + share)
        if gain > best[0]:
            best = gain, marker, place + cloud.centre[marker]
    return best
