"""Values that many cells share exactly: whole counts, and zeros.

With few markers, such ties break a neighbour graph into sheets and heaps that are no populations. They are then
spread out, much as cytometry software spreads counts for display:

- a count, over the step to the next count;
- the zeros, to below zero, as densely as the values just above them;
- zeros that look like dropouts (far from the marker's other values, and unrelated to the other markers), over the
  marker's other values.
"""

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats

_SAMPLE = 4096
# Fewer values than this are categories, not measurements.
_LEAST_LEVELS = 5
_DROPOUT_GAP, _DROPOUT_CORRELATION = 1.5, 0.2
# Ties matter when spreading them moves this share of the cells by this share of their neighbourhood radius.
_SHARE_OF_CELLS, _SHARE_OF_RADIUS = 0.02, 0.6


def _are_dropouts(at_floor: NDArray[np.bool_], deciles: Floats, others: Floats) -> bool:
    widths = np.diff(deciles)
    if widths[0] <= _DROPOUT_GAP * widths[1:].mean(where=widths[1:] <= np.median(widths[1:])):
        return False
    contrast = (at_floor - at_floor.mean()) / at_floor.std()
    return bool(np.all(np.abs(contrast @ others) / len(others) <= _DROPOUT_CORRELATION * others.std(axis=0) + 1e-9))


def _spread(values: Floats, others: Floats, rows: slice, rng: np.random.Generator) -> Floats:
    """Spread one marker. ``others`` holds the other markers of the cells ``rows``."""
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < _LEAST_LEVELS or counts.max() == 1:
        return values
    gaps = np.diff(levels)
    # The smaller of the two gaps, so that a real gap beside a common value stays open
    steps = np.minimum(np.r_[gaps[1], gaps], np.r_[gaps, gaps[-2]])
    spread = values + np.where(counts > 1, steps, 0)[level] * (rng.random(len(values), dtype=np.float32) - 0.5)

    at_floor = level == 0
    if 0 < at_floor[rows].mean() < 1 and counts[0] > max(counts[1], len(values) / 200):
        above = spread[~at_floor]
        deciles = np.quantile(above, np.arange(10) / 10)
        deciles[0] = levels[0] + steps[0] / 2
        if _are_dropouts(at_floor[rows], deciles, others):
            spread[at_floor] = rng.choice(above, counts[0]) + steps[1] * (rng.random(counts[0]) - 0.5)
        else:
            width = min((deciles[1] - deciles[0]) * counts[0] / (len(above) / 10), 2 * values.std())
            spread[at_floor] = deciles[0] - np.abs(rng.normal(0, 0.8 * max(width, steps[0]), counts[0]))
    return spread


def _spread_all(points: Floats, seed: int) -> Floats:
    rng, rows = np.random.default_rng(seed), slice(None, None, len(points) // _SAMPLE + 1)
    sample = points[rows] - points[rows].mean(axis=0)
    columns = [_spread(values, np.delete(sample, marker, axis=1), rows, rng) for marker, values in enumerate(points.T)]
    return np.stack(columns, axis=1).astype(np.float32, copy=False)


def untie(points: Floats, radii: Floats, seed: int) -> Floats | None:
    """Return the points with their ties spread out, or None if ties do not decide who the neighbours are."""
    rows = slice(None, None, len(points) // _SAMPLE + 1)
    moves = np.linalg.norm(_spread_all(points[rows], 0) - points[rows], axis=1)
    return _spread_all(points, seed) if (moves > _SHARE_OF_RADIUS * radii[rows]).mean() > _SHARE_OF_CELLS else None
