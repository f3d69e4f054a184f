"""Getting at an AnnData: its ``X`` or a layer to read, and the object to write to."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse


def dense_rows(matrix: Any, rows: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return a float32 copy of some rows of a dense or sparse matrix."""
    if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        block = matrix[rows]
    else:  # a backed matrix gives each row once, and only in order
        distinct, places = np.unique(rows, return_inverse=True)
        block = matrix[distinct][places]
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float32)


def dense_block(matrix: Any, rows: NDArray[np.intp] | None, columns: Sequence[int]) -> NDArray[np.float32]:
    """Do the same for some columns of those rows, or of all."""
    if rows is None and isinstance(matrix, np.ndarray):
        return np.asarray(matrix[:, list(columns)], dtype=np.float32)
    return dense_rows(matrix, np.arange(matrix.shape[0]) if rows is None else rows)[:, list(columns)]


def obs_of(adata: AnnData) -> pd.DataFrame:
    """Return ``obs``, which is a DataFrame in all but a lazy object."""
    return cast("pd.DataFrame", adata.obs)


def var_of(adata: AnnData) -> pd.DataFrame:
    """Return ``var`` likewise."""
    return cast("pd.DataFrame", adata.var)


def layer_values(adata: AnnData, layer: str | None) -> Any:
    """Return the named layer, or ``X`` if none is named."""
    if layer is not None and layer not in adata.layers:
        raise KeyError(f"{layer!r} is not a layer. Choose among {list(filter(None, adata.layers.keys()))}.")
    return adata.X if layer is None else adata.layers[layer]


def require_anndata(adata: AnnData, name: str = "adata") -> None:
    """Refuse anything else."""
    if not isinstance(adata, AnnData):
        raise ValueError(f"{name} must be an AnnData, not {type(adata).__name__}. Wrap a matrix in anndata.AnnData(X).")


def editable(adata: AnnData, copy: bool) -> AnnData:
    """Return the object to write to. A view becomes an object of its own, so that its parent stays as it is."""
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.isbacked:
        raise ValueError("adata is backed by a file. Pass copy=True, or load it with adata.to_memory() first.")
    if adata.is_view:
        adata._init_as_actual(adata.copy())
    return adata
