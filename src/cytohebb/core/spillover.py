"""Telling from the values whether a spillover matrix has been applied, and what spillover it has left."""

import numpy as np
from numpy.typing import NDArray

_LEAST_CELLS, _SHARE = 20, 0.03
# What the matrix removes must be this many times the noise for a channel to have a say, and it has at most the second.
_LEAST_SIGNAL, _MOST_SAY = 2.0, 10.0
_NEAR = 0.35  # of what is removed
_LEAST_SLOPE, _MOST_SLOPE = 0.01, 0.5
# How far negatives must lie from their usual place, in their own standard deviations. Only a rise can be biology.
_VISIBLE_FALL, _VISIBLE_RISE = 1.5, 2.5
_MOST_WIDER = 2.5


def is_compensated_already(values: NDArray[np.floating], unmixing: NDArray[np.float64]) -> bool:
    """Look at the cells from which the matrix removes most in each channel, and at the dimmest quarter of those.

    In raw values they come down to zero. In compensated ones they lie at zero, and would end far below it. Cells that
    are truly bright in the channel say nothing.
    """
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 2 * _LEAST_CELLS:
        return False
    balance, n_cells = 0.0, max(_LEAST_CELLS, int(_SHARE * len(values)))
    for before, removed in zip(values.T, (values - values @ unmixing).T, strict=True):
        rows = np.argpartition(-removed, n_cells)[:n_cells]
        if removed[rows].min() <= 0:
            continue
        # As a share of what is removed, raw negatives lie at 1 and compensated ones at 0.
        low, level = np.quantile(before[rows] / removed[rows], [0.08, 0.3])
        say = min(1 / max(level - low, 1e-9), _MOST_SAY) / _LEAST_SIGNAL
        if say > 1:
            balance += say * (int(abs(level) < _NEAR) - int(abs(level - 1) < _NEAR))
    return balance > 0


def residual_spillover(values: NDArray[np.floating]) -> list[tuple[int, int, float, float]]:
    """List the channels whose signal moves the negative cells of another, in proportion to itself.

    Each entry has the two channels, the slope, and how many standard deviations the brightest cells are moved.
    """
    values, found = values[np.isfinite(values).all(axis=1)], []
    n_cells = max(2 * _LEAST_CELLS, int(0.01 * len(values)))
    if len(values) < 10 * n_cells:
        return []
    for source, signal in enumerate(values.T):
        order = np.argsort(-signal)[n_cells // 20 :]  # the very brightest are often aggregates, or off the scale
        # The brightest cells, those about half as bright, and the dim ones
        half = max(int(np.searchsorted(-signal[order], -0.6 * signal[order[n_cells // 2]])), n_cells)
        groups = order[:n_cells], order[half : half + n_cells], order[len(order) // 2 :: 5]
        if len(groups[1]) < n_cells:
            continue
        top, middle, dim = (np.median(signal[rows]) for rows in groups)
        if top - dim < 10 * np.ptp(np.quantile(signal, [0.02, 0.2])) or middle <= dim:
            continue
        (at_top, spread), (at_middle, _), (at_dim, dim_spread) = (_negatives(values[rows]) for rows in groups)
        slopes, shifts = (at_top - at_dim) / (top - dim), (at_top - at_dim) / np.maximum(spread, dim_spread)
        # A marker that is expressed along with the source does not double when the source does.
        is_linear = np.abs((at_top - at_middle) / max(top - middle, 1e-9) - slopes) < 0.35 * np.abs(slopes)
        # Where most dim cells are positive, they spread far wider than negatives, and a fall from them is biology.
        has_fallen = (shifts < -_VISIBLE_FALL) & (at_top < 0) & (dim_spread < _MOST_WIDER * spread)
        is_visible = has_fallen | (shifts > _VISIBLE_RISE)
        is_plausible = (np.abs(slopes) > _LEAST_SLOPE) & (np.abs(slopes) < _MOST_SLOPE)
        for target in np.flatnonzero(is_linear & is_visible & is_plausible).tolist():
            found.append((source, target, float(slopes[target]), float(shifts[target])))
    return found


def _negatives(values: NDArray[np.floating]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return each channel's densest place, which on a linear scale is that of the negatives, and its spread."""
    ordered, n_within = np.sort(values, axis=0), int(0.4 * len(values))
    widths = ordered[n_within:] - ordered[:-n_within]
    columns, first = np.arange(values.shape[1]), widths.argmin(axis=0)
    # The middle 40% of a Gaussian span about one standard deviation.
    return ordered[first + n_within // 2, columns], np.maximum(widths[first, columns], 1e-9)
