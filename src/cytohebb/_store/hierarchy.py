"""Reading RHLC's stored hierarchy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.arguments import require_cells
from ..core.rhlc.hierarchy import Hierarchy
from .results import fields_of
from .versions import read_entry


def read_hierarchy(adata: AnnData, key: str) -> tuple[NDArray[np.int32], Hierarchy, dict[str, Any]]:
    """Return each cell's leaf, or -1 outside a restricted run, the tree, and all of the run's entry in ``uns``."""
    require_cells(adata)
    entry, (_, column) = read_entry(adata, key), fields_of("rhlc", key)["leaves"]
    if "hierarchy" not in entry or column not in adata.obs:
        raise KeyError(f"There is no hierarchy under {key!r}. Run ch.tl.rhlc(adata) with its default read-out first.")
    hierarchy = Hierarchy(*(np.asarray(entry["hierarchy"][name]) for name in Hierarchy._fields))
    leaves = adata.obs[column]
    # Cells that were joined on since have the leaves of another tree.
    known = range(-1 if "restrict_key" in entry["params"] else 0, len(hierarchy.parents))
    if adata.n_obs > entry["n_cells"] or not leaves.isin(known).all() or leaves.max() < 0:
        raise ValueError(f"obs[{column!r}] does not fit the hierarchy in uns[{key!r}]. Run ch.tl.rhlc again.")
    return leaves.to_numpy(np.int32), hierarchy, entry


def sides_in_words(hierarchy: Hierarchy, leaf: int, markers: Sequence[str]) -> tuple[str, str]:
    """Describe what stays and what breaks away by the split's main marker, if a plane tells them apart."""
    if not len(markers) or hierarchy.agreements[leaf] <= 0.75:
        return "", ""
    main = int(np.abs(hierarchy.directions[leaf]).argmax())
    high, low = f"{markers[main]} high", f"{markers[main]} low"
    return (low, high) if hierarchy.directions[leaf, main] > 0 else (high, low)
