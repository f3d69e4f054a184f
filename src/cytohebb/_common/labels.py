"""Reading and writing cluster labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

UNASSIGNED = "unassigned"


def check_key_added(key: str) -> None:
    """Refuse a name under which a result could not be stored."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added={key!r} cannot be saved to .h5ad or .zarr. Use a non-empty name without '/'.")


def read_labels(adata: AnnData, key: str) -> tuple[NDArray[np.int64], list[str]]:
    """Return each cell's group number and the names of the groups that occur.

    A cell whose label is missing, empty or "unassigned" is in no group and has the number -1.
    """
    if key not in adata.obs:
        raise KeyError(f"{key!r} is not a column of adata.obs. Choose among {list(adata.obs.columns)}.")
    labels = pd.Categorical(adata.obs[key])
    labels = labels.set_categories(labels.categories.drop(["", UNASSIGNED], errors="ignore"))
    labels = labels.remove_unused_categories()
    return labels.codes.astype(np.int64), [str(name) for name in labels.categories]


def by_falling_size(groups: NDArray[np.integer]) -> "pd.Categorical[str]":
    """Name groups "0", "1", ... by falling size; negative numbers become the last category, "unassigned"."""
    assigned = groups >= 0
    sizes = np.bincount(groups[assigned])
    n_groups = np.count_nonzero(sizes)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    codes = np.full(len(groups), n_groups)
    codes[assigned] = rank[groups[assigned]]
    names = [str(number) for number in range(n_groups)] + ([] if assigned.all() else [UNASSIGNED])
    return pd.Categorical.from_codes(codes, categories=pd.Index(names))


def write_labels(adata: AnnData, key: str, groups: NDArray[np.integer], params: Mapping[str, Any]) -> None:
    """Store a clustering in ``obs[key]`` and its parameters, less those that are None, in ``uns[key]``."""
    adata.obs[key] = by_falling_size(groups)
    adata.uns[key] = {"params": {name: value for name, value in params.items() if value is not None}}
    # scanpy's palette belonged to the clusters that were just replaced
    adata.uns.pop(f"{key}_colors", None)
