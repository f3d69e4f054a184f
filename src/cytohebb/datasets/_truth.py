"""The true labels of a simulated data set."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray


def draw_gates(n_cells: int, shares: Mapping[str, float], noise: float, rng: np.random.Generator) -> pd.Categorical:
    """Give each cell a gate, or none if it is noise, in random order.

    Sizes are rounded, not drawn, so that a rare gate has the same size under every seed.
    """
    if not isinstance(n_cells, int | np.integer) or n_cells < 1:
        raise ValueError(f"n_cells={n_cells!r} must be a whole number of at least 1.")
    if not (isinstance(noise, Real) and 0 <= noise < 1):
        raise ValueError(f"noise={noise!r} is a fraction of the cells. It must be at least 0 and below 1.")
    weights = np.array(list(shares.values()))
    fractions = np.concatenate([[noise], (1 - noise) * weights / weights.sum()])
    sizes = np.diff(np.rint(n_cells * fractions.cumsum()).astype(np.int64), prepend=0)
    codes = np.repeat(np.arange(-1, len(shares), dtype=np.int8), sizes)
    rng.shuffle(codes)
    names: pd.Index = pd.Index(list(shares))
    return pd.Categorical.from_codes(codes, categories=names)


def with_gates(columns: Mapping[str, NDArray], gates: pd.Categorical) -> AnnData:
    """Return a bare matrix, which needs no transform, with the true labels in ``obs["gate"]``."""
    adata = AnnData(
        np.stack(list(columns.values()), axis=1, dtype=np.float32),
        var=pd.DataFrame(index=list(columns)),
    )
    adata.obs["gate"] = gates
    return adata
