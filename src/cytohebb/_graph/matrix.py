"""Choosing and checking the values that a tool works on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._panel.channels import select_channels
from .._store.groups import require_single_cells
from .._store.ranges import require_ready
from .._store.versions import read_entry
from .._utils.arguments import require_cells
from .._utils.layers import layer_values

# Beside a value this many times the usual spread, the other squared distances would vanish in float32.
_MAX_RANGE = 1e13


class Matrix(NamedTuple):
    """Finite values, cells x columns, and the arguments that choose them again."""

    values: NDArray[np.floating]
    source: dict[str, Any]

    def of_rows(self, rows: NDArray[Any]) -> Matrix:
        """Keep some cells."""
        return self._replace(values=self.values[rows])

    def describe(self) -> str:
        """Say where the values come from."""
        if "use_rep" in self.source:
            return f"obsm[{self.source['use_rep']!r}]"
        return f"{len(self.source['markers'])} markers ({', '.join(self.source['markers'])})"


def choose_matrix(
    adata: AnnData,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
) -> Matrix:
    """Return the chosen markers of ``X`` or of a layer, or the first ``n_pcs`` columns of an entry of ``obsm``."""
    require_cells(adata)
    require_single_cells(adata)
    source: dict[str, Any]
    if use_rep not in (None, "X"):
        if markers is not None or layer is not None:
            raise ValueError("use_rep takes the place of markers and layer. Give one or the other.")
        if use_rep not in adata.obsm:
            raise KeyError(f"use_rep={use_rep!r} is not in adata.obsm. Choose among {list(adata.obsm)}.")
        values = _dense(adata.obsm[use_rep]).reshape(adata.n_obs, -1)[:, :n_pcs]
        source = {"use_rep": use_rep} | ({"n_pcs": n_pcs} if n_pcs else {})
        names = [f"column {column} of obsm[{use_rep!r}]" for column in range(values.shape[1])]
    else:
        whole = layer_values(adata, layer)
        if whole is None or adata.n_vars == 0:
            raise ValueError("adata.X is empty. Name the values with layer= or use_rep=.")
        columns = select_channels(adata, markers, for_distances=True)
        require_ready(adata, columns, layer)
        values = _dense(whole)
        if not np.array_equal(columns, np.arange(adata.n_vars)):
            values = values.take(columns, axis=1)
        names = [str(name) for name in adata.var_names[columns]]
        source = {"markers": names} | ({} if layer is None else {"layer": layer})
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The values are of type {values.dtype}. Convert them to numbers.")
    values = np.ascontiguousarray(values, dtype=np.float32 if values.dtype == np.float32 else np.float64)
    _require_finite(values, names)
    _refuse_absurd(values, names)
    return Matrix(values, source)


def clustered_on(
    adata: AnnData, clusters: str, markers: str | Sequence[str] | None, layer: str | None
) -> tuple[str | Sequence[str] | None, str | None]:
    """Fill in the markers and the layer that a call leaves open from those that the clustering used."""
    used = read_entry(adata, clusters).get("params", {})
    names = [str(name) for name in used.get("markers", ()) if name in adata.var_names]
    # Names that occur twice cannot be asked for, so such a clustering was made on the default markers.
    if markers is None and names and len(set(names)) == len(names):
        markers = names
    return markers, used.get("layer") if layer is None else layer


def source_of_clusters(
    adata: AnnData, clusters: str, markers: str | Sequence[str] | None, layer: str | None, use_rep: str | None
) -> tuple[str | Sequence[str] | None, str | None, str | None]:
    """Do the same for a function that can also take the clustering's entry of ``obsm``."""
    used = read_entry(adata, clusters).get("params", {})
    if use_rep is None and markers is None and layer is None and used.get("use_rep") in adata.obsm:
        use_rep = used["use_rep"]
    return (markers, layer, use_rep) if use_rep is not None else (*clustered_on(adata, clusters, markers, layer), None)


def _dense(matrix: Any) -> NDArray[Any]:
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _require_finite(values: NDArray[np.floating], names: Sequence[str]) -> None:
    if np.isfinite(values).all():
        return
    bad = ~np.isfinite(values)
    columns = [name for name, is_bad in zip(names, bad.any(axis=0), strict=True) if is_bad]
    rows = np.flatnonzero(bad.any(axis=1))
    raise ValueError(
        f"{len(rows)} cells have NaN or infinite values, in {', '.join(columns)}; the first is row {rows[0]}. "
        "Drop those cells, or choose other markers."
    )


def _refuse_absurd(values: NDArray[np.floating], names: Sequence[str]) -> None:
    sample = values[:: len(values) // 500 + 1].astype(np.float64)
    offsets = np.abs(sample - np.median(sample, axis=0))
    if offsets.any() and max(values.max(), -values.min()) > _MAX_RANGE * np.median(offsets[offsets > 0]):
        row, column = np.unravel_index(np.abs(values).argmax(), values.shape)
        raise ValueError(
            f"Row {row} has the value {values[row, column]:.3g} in {names[int(column)]}, which is too far from the "
            "others to measure distances beside it. Drop such cells, or choose other markers."
        )
