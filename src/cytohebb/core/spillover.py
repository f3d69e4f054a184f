"""Telling from the values whether a spillover matrix has been applied."""

import numpy as np
from numpy.typing import NDArray

_LEAST_CELLS, _SHARE = 20, 0.03
# What the matrix removes must be this many times the noise for a channel to have a say, and it has at most the second.
_LEAST_SIGNAL, _MOST_SAY = 2.0, 10.0
_NEAR = 0.35  # of what is removed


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
