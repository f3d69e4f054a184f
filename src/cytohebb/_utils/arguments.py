"""Checks of arguments."""

from collections.abc import Collection, Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .layers import require_anndata


def require_cells(adata: AnnData, name: str = "adata") -> None:
    """Refuse anything but an AnnData with at least one cell."""
    require_anndata(adata, name)
    if not adata.n_obs:
        raise ValueError(f"{name} has no cells. Check the files or the filter that produced it.")


def obs_column(adata: AnnData, key: str) -> pd.Series:
    """Return a column of ``obs``."""
    require_cells(adata)
    if not isinstance(key, Hashable) or key not in adata.obs:
        raise KeyError(f"{key!r} is not a column of adata.obs. Choose among {list(adata.obs.columns)}.")
    return adata.obs[key]


def check_whole(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    """Return a whole number that lies in the range."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if lowest <= number and (highest is None or number <= highest):
            return number
    span = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
    raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")


def check_positive(name: str, value: Any) -> float:
    """Return a finite number above zero."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < float("inf"):
        return float(value)
    raise ValueError(f"{name} must be a finite number above 0, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_seed(random_state: Any) -> int:
    """Return a seed that every library accepts."""
    return check_whole("random_state", random_state, 0, 2**31 - 1)


def generator_for(name: str, seed: int) -> np.random.Generator:
    """Return random numbers of a file's or sample's own, which the others do not change."""
    return np.random.default_rng([seed, *name.encode()])
