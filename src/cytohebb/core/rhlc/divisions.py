"""Dividing cells that have no valley, as quadrants and gates on bright tails do: at one value of one marker.

The candidates are each marker's best split into a low and a high part, and its threshold from where it has a valley.
The gain of a split is the squared distance between the means of its two sides, times a power of its evenness.
"""

from typing import NamedTuple

import numpy as np

from ..graph import Floats, Ints
from ..parallel import kernel
from . import constants
from .cloud import Cloud
from .valleys import Doubles, extent, histogram

_SAMPLE, _N_BINS = 1000, 64


class Division(NamedTuple):
    """How much a division is worth beside others, and where it runs."""

    priority: float
    marker: int
    threshold: float


@kernel
def _best_split(markers: Floats, known: Doubles, smallest: int, evenness: float, bonus: float) -> Doubles:
    """Return the gain and the place of the best split of each row of centred values."""
    best, n_cells = np.zeros((2, len(markers))), markers.shape[1]
    for marker in range(len(markers)):
        low, high = extent(markers[marker])
        width = (high - low) / (_N_BINS - 1)
        if not width > 1e-30:
            continue
        counts, total, n_below, below = histogram(markers[marker], low, width, _N_BINS), 0.0, 0.0, 0.0
        for place in range(_N_BINS):
            total += place * counts[place]
        for place in range(_N_BINS):
            n_below, below = n_below + counts[place], below + place * counts[place]
            if smallest <= n_below <= n_cells - smallest:
                distance, at = (
                    width * ((total - below) / (n_cells - n_below) - below / n_below),
                    low + (place + 1) * width,
                )
                gain = distance**2 * (n_below * (n_cells - n_below) / n_cells**2) ** evenness
                if abs(at - known[marker]) <= width / 2:
                    gain *= bonus
                if gain > best[0, marker]:
                    best[0, marker], best[1, marker] = gain, at
    return best


def best_division(points: Floats, rows: Ints, weights: Doubles, thresholds: Doubles) -> Division | None:
    """Return the best division of some rows. A marker counts by its weight, and by its relevance among these cells."""
    if len(rows) < 2 * constants.SMALLEST_SIDE:
        return None
    cloud = Cloud(points.take(rows[:: len(rows) // _SAMPLE + 1], axis=0))
    gains, places = _best_split(
        cloud.markers, thresholds - cloud.centre, constants.SMALLEST_SIDE, constants.EVENNESS, constants.THRESHOLD_BONUS
    )
    gains *= weights * np.sqrt(constants.LEAST_RELEVANCE + cloud.relevance())
    marker = int(gains.argmax())
    priority = gains[marker] * len(rows) ** constants.SIZE_POWER
    return Division(priority, marker, places[marker] + cloud.centre[marker]) if priority > 0 else None
