"""Values that many cells share exactly: whole counts, and zeros.

Ties put spikes into profiles and, with few markers, break a neighbour graph into sheets and heaps that are no
populations. So they are spread out, much as cytometry software spreads counts for display:

- a count, over the step to the next count;
- the zeros, to below zero, as densely as the values just above them;
- zeros that look like dropouts (far from the marker's other values, and unrelated to the other markers), over the
  marker's other values.
"""

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from ..parallel import Workers

_SAMPLE = 8192
# Fewer values than this are categories, not measurements.
_LEAST_LEVELS = 4
_DROPOUT_GAP, _DROPOUT_CORRELATION = 1.5, 0.2
# Ties have decided the neighbours when spreading moves this share of the cells by so many neighbourhood radii.
_DISPLACED_SHARE, _DISPLACED_RADII = 0.02, 0.5
# Zeros are spread generously, and most of that move crosses no gap in the graph.
_WEIGHT_OF_ZEROS = 1 / 6


def _are_dropouts(at_floor: NDArray[np.bool_], deciles: Floats, others: Floats) -> bool:
    widths = np.diff(deciles)
    if widths[0] <= _DROPOUT_GAP * widths[1:].mean(where=widths[1:] <= np.median(widths[1:])):
        return False
    contrast = (at_floor - at_floor.mean()) / at_floor.std()
    return bool(np.all(np.abs(contrast @ others) / len(others) <= _DROPOUT_CORRELATION * others.std(axis=0) + 1e-9))


def _spread(values: Floats, sample: Floats, marker: int, finest: float, rng: np.random.Generator) -> Floats | None:
    """Spread one marker, or return None if it has no ties to speak of. Steps below ``finest`` do not matter."""
    levels, counts = np.unique(sample[:, marker], return_counts=True)
    if not _LEAST_LEVELS <= len(levels) < 0.99 * len(sample):
        return None
    levels, counts = np.unique(values, return_counts=True)
    gaps = np.diff(levels)
    # Neither side reaches much further than the other, so that a real gap beside a common value stays open.
    down, up = np.r_[gaps[1], gaps], np.r_[gaps, gaps[-2]]
    down, up = np.minimum(down, 1.5 * up), np.minimum(up, 1.5 * down)
    spread = values.copy()
    if (tied := np.flatnonzero((counts[1:] > 1) & (up[1:] > finest)) + 1).size:
        cells = np.flatnonzero(np.isin(values, levels[tied]))
        level, shares = np.searchsorted(levels, values[cells]), rng.triangular(-1, 0, 1, len(cells))
        spread[cells] += shares * np.where(shares < 0, down[level], up[level])

    at_floor, sample_at_floor = values == levels[0], sample[:, marker] == levels[0]
    if sample_at_floor.sum() > max(2, len(sample) / 200):
        above = spread[~at_floor]
        above.sort()
        deciles = above[np.arange(10) * len(above) // 10]
        deciles[0] = levels[0] + up[0] / 2
        if _are_dropouts(sample_at_floor, deciles, np.delete(sample, marker, axis=1)):
            # Drawn between quantiles, since copies of the few extreme values would form heaps of their own
            lower = np.geomspace(min(16 / len(above), 0.1), 0.5, 12)
            shares = np.r_[lower, 1 - lower[-2::-1]]
            spread[at_floor] = np.interp(
                rng.uniform(shares[0], shares[-1], counts[0]), shares, np.quantile(above, shares)
            )
        else:
            width = min((deciles[1] - deciles[0]) * counts[0] / (len(above) / 10), 2 * values.std())
            spread[at_floor] = deciles[0] - np.abs(rng.standard_normal(counts[0], np.float32)) * (
                0.8 * max(width, up[0])
            )
    return spread


def untie(points: Floats, radii: Floats, seed: int, workers: Workers) -> bool:
    """Spread out the ties, in place. Return whether they had decided who the neighbours are."""
    rows = slice(None, None, len(points) // _SAMPLE + 1)
    sample, finest = points[rows].copy(), 0.1 * float(np.median(radii[rows]))

    def spread(marker: int) -> Floats | None:
        return _spread(points[:, marker].copy(), sample, marker, finest, np.random.default_rng([seed, marker]))

    for marker, values in enumerate(workers.map(spread, range(points.shape[1]))):
        if values is not None:
            points[:, marker] = values
    moves = np.linalg.norm(
        (points[rows] - sample) * np.where(sample == sample.min(axis=0), _WEIGHT_OF_ZEROS, 1), axis=1
    )
    return bool((moves > _DISPLACED_RADII * radii[rows]).mean() > _DISPLACED_SHARE)
