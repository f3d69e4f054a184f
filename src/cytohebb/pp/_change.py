"""What every step that changes the values has to check and to record."""

from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._store import ranges, record
from .._store.groups import require_single_cells
from .._utils.layers import require_anndata
from .._utils.names import list_some

# Steps work on this many cells at a time, so that their temporary arrays stay small.
BLOCK_ROWS = 8192


def refuse_if_transformed(adata: AnnData, columns: NDArray[np.intp], consequence: str) -> None:
    """Raise if we or anyone else have transformed these channels."""
    ranges.require_one_scale(adata)
    if not len(changed := columns[ranges.are_transformed(adata)[columns]]):
        return
    ours = sorted(set(record.transforms_in_words(adata)[changed[ranges.transformed_by_us(adata)[changed]]]))
    cause = f"transformed by {', '.join(ours)}" if ours else "changed elsewhere, going by their range, or marked ready"
    restore = f"set adata.X = adata.layers[{record.RAW!r}].copy()" if record.RAW in adata.layers else "read them again"
    raise ValueError(
        f"The values of {list_some(list(adata.var_names[changed]))} are already {cause}, {consequence}. "
        f"To start over, {restore}. If they are still on a linear scale, pass force=True."
    )


def require_values(adata: AnnData) -> None:
    """Refuse what has no values to preprocess."""
    require_anndata(adata)
    require_single_cells(adata)
    if adata.X is None:
        raise ValueError("adata.X is empty. Put the values to preprocess there.")


def writable_values(adata: AnnData, keep_raw: bool) -> NDArray[np.float32]:
    """Make ``X`` a dense float32 array that can be changed in place, after setting the values as read aside."""
    if ranges.is_restored(adata):
        record.start_record(adata)
        record.record_step(adata, "restore raw")
    if keep_raw and record.raw_values(adata) is None and not ranges.changed_since_read(adata).any():
        adata.layers[record.RAW] = adata.X
    current: Any = adata.X
    values = current.toarray() if sparse.issparse(current) else np.asarray(current)
    # anndata lists X among the layers, under None.
    others = [layer for name, layer in adata.layers.items() if name is not None]
    others += [] if adata.raw is None else [adata.raw.X]
    shared = any(isinstance(other, np.ndarray) and np.may_share_memory(values, other) for other in others)
    values = values.astype(np.float32, copy=shared or not values.flags.writeable)
    adata.X = values
    return values
