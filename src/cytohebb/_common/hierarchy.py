"""Storing RHLC's hierarchy, and reading clusterings from it."""

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from ..core.rhlc.hierarchy import Hierarchy


def leaf_key(key: str) -> str:
    """Name the column of ``obs`` that holds each cell's leaf."""
    return f"{key}_leaf"


def write_hierarchy(adata: AnnData, key: str, leaves: NDArray[np.int32], hierarchy: Hierarchy, n_branches: int) -> None:
    """Store the tree and where it was cut beside the parameters in ``uns[key]``, and the leaves in ``obs``."""
    adata.obs[leaf_key(key)] = leaves
    adata.uns[key]["hierarchy"] = hierarchy._asdict()
    adata.uns[key]["n_branches"] = n_branches


def read_hierarchy(adata: AnnData, key: str) -> tuple[NDArray[np.int32], Hierarchy]:
    """Return each cell's leaf, and the tree."""
    entry = adata.uns.get(key)
    if not isinstance(entry, dict) or "hierarchy" not in entry or leaf_key(key) not in adata.obs:
        raise KeyError(f"There is no hierarchy under {key!r}. Run ch.tl.rhlc(adata) with its default read-out first.")
    hierarchy = Hierarchy(*(np.asarray(entry["hierarchy"][name]) for name in Hierarchy._fields))
    leaves = adata.obs[leaf_key(key)]
    if not len(leaves) or not leaves.isin(range(len(hierarchy.parents))).all():
        raise ValueError(f"obs[{leaf_key(key)!r}] does not fit the hierarchy in uns[{key!r}]. Run ch.tl.rhlc again.")
    return leaves.to_numpy(np.int32), hierarchy
