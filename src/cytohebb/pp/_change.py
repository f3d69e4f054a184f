"""What every step that changes the values has to check and to record."""

from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._common import history
from .._common.channels import list_some
from .._common.layers import require_anndata

# Steps work on this many cells at a time, so that their temporary arrays stay small.
BLOCK_ROWS = 8192


def refuse_if_transformed(adata: AnnData, columns: NDArray[np.intp], consequence: str) -> None:
    """Raise if we or anyone else have changed these channels since they were read or compensated."""
    changed = columns[history.inspect_values(adata)[1][columns]]
    if not len(changed):
        return
    ours = sorted(set(filter(history.is_our_transform, history.recorded_transforms(adata)[changed])))
    names = list_some(list(adata.var_names[changed]))
    cause = (
        f"are already transformed by {', '.join(ours)}" if ours else "were already changed elsewhere or marked ready"
    )
    restore = (
        f"set adata.X = adata.layers[{history.RAW!r}].copy()" if history.RAW in adata.layers else "read them again"
    )
    raise ValueError(
        f"The values of {names} {cause}, {consequence}. To start over, {restore}. "
        "If they are still on a linear scale, pass force=True."
    )


def require_values(adata: AnnData) -> None:
    """Refuse what has no values to preprocess."""
    require_anndata(adata)
    if adata.X is None:
        raise ValueError("adata.X is empty. Put the values to preprocess there.")


def writable_values(adata: AnnData, keep_raw: bool) -> NDArray[np.float32]:
    """Make ``X`` a dense float32 array that can be changed in place, after setting the values as read aside."""
    if history.raw_values(adata) is not None:
        if history.is_restored(adata):
            history.restart_record(adata)
    elif keep_raw and history.is_as_read(adata):
        adata.layers[history.RAW] = adata.X
    current: Any = adata.X
    values = current.toarray() if sparse.issparse(current) else np.asarray(current)
    # anndata 0.13 lists X among the layers, under None.
    others = [layer for name, layer in adata.layers.items() if name is not None]
    others += [] if adata.raw is None else [adata.raw.X]
    shared = any(isinstance(other, np.ndarray) and np.may_share_memory(values, other) for other in others)
    values = values.astype(np.float32, copy=shared or not values.flags.writeable)
    adata.X = values
    return values


def finish(adata: AnnData, step: str) -> None:
    """Record a change of the values or the cells."""
    history.record_step(adata, step)
    history.mark_graphs_stale(adata)
