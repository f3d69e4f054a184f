"""Our record of what was done to the values.

``var["transform"]`` and ``var["compensated"]`` say what we did to each channel, and ``uns["preprocessing"]`` in which
order. They cannot see what others do to ``X``, and ``anndata.concat`` drops them. So the sparse ``layers["probes"]``
keeps the untransformed values of a few hundred cells: a layer follows every subset and concatenation, and a channel
that still equals its probes has not been transformed by anyone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from . import log
from .channels import is_from_cytometer, list_some
from .layers import layer_values
from .stored import read_entry, write_entry

RAW = "raw"
PROBES = "probes"
STEPS = "preprocessing"
UNTRANSFORMED = "none"
DECLARED_READY = "ready as read"
CHANGED_ELSEWHERE = "changed elsewhere"

_N_PROBES = 1024
_MIN_PROBES_PER_FILE = 32
# Where pytometry sets X aside before it compensates
_PYTOMETRY_RAW = "original"
# No logarithmic scale reaches this.
_TOP_OF_TRANSFORMED = 100


def start_record(adata: AnnData) -> None:
    """Note that ``X`` has just been read from FCS files."""
    adata.var["compensated"] = False
    adata.var["transform"] = UNTRANSFORMED
    take_probes(adata, changed=np.zeros(adata.n_vars, dtype=bool))
    write_entry(adata, STEPS, {"steps": recorded_steps(adata)})


def take_probes(adata: AnnData, changed: NDArray[np.bool_]) -> None:
    """Keep ``X`` for a few cells of each file. The ``changed`` channels get a probe that no value equals."""
    rows = _spread_rows(adata)
    values = np.nan_to_num(dense_rows(adata.X, rows), posinf=0, neginf=0)
    values[:, changed] = np.finfo(np.float32).max
    kept = sparse.csr_matrix(values)
    # Each row pointer repeats until the next probed row.
    indptr = np.repeat(kept.indptr, np.diff(rows, prepend=-1, append=adata.n_obs))
    adata.layers[PROBES] = sparse.csr_matrix((kept.data, kept.indices, indptr), shape=adata.shape)


def require_ready(adata: AnnData, columns: Sequence[int] | NDArray[np.integer], layer: str | None) -> None:
    """Refuse values that we read from FCS files and that nothing has transformed since."""
    columns = np.asarray(columns, dtype=np.intp)
    recorded = recorded_transforms(adata)[columns]
    if PROBES not in adata.layers and UNTRANSFORMED not in recorded:
        _warn_if_large(adata, columns[recorded == ""], layer)
        return
    linear, changed = (flags[columns] for flags in inspect_values(adata, layer))
    # A channel can lack evidence because it is all zeros. It then goes with the others.
    if not linear.any() and changed.any():
        return
    names = list(adata.var_names[columns[linear] if linear.any() else columns])
    where = "adata.X" if layer is None else f"adata.layers[{layer!r}]"
    raise ValueError(
        f"The values of {list_some(names)} in {where} were read from FCS files and are untransformed, so the "
        "brightest channels would decide every distance. Run ch.pp.arcsinh(adata, cofactor=5) for mass cytometry or "
        "ch.pp.logicle(adata) for flow, with markers= for channels such as scatter, and use adata.X. "
        "If they are ready as they are, run ch.pp.mark_ready(adata)."
    )


def inspect_values(adata: AnnData, layer: str | None = None) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell for each channel whether it is known to be untransformed, and whether it is known to be changed.

    Both hold after a concatenation of transformed and untransformed files, and neither where there is no evidence.
    """
    values = layer_values(adata, layer)
    linear, changed = _evidence(adata, values)
    as_read, not_as_read = compare_with_raw(adata, values)
    return linear | as_read, changed & ~(as_read & ~not_as_read)


def raw_values(adata: AnnData) -> Any:
    """Return the layer in which we or pytometry have set the values as read aside, or None."""
    if RAW not in adata.layers and "meta" in adata.uns:
        return adata.layers.get(_PYTOMETRY_RAW)
    return adata.layers.get(RAW)


def compare_with_raw(adata: AnnData, values: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell for each channel whether it equals the raw values in some file, and whether it differs in some file."""
    if (raw := raw_values(adata)) is None:
        return np.zeros(adata.n_vars, dtype=bool), np.zeros(adata.n_vars, dtype=bool)
    return _compare(adata, values, raw, _spread_rows(adata))


def compensated(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether we have compensated it."""
    if "compensated" not in adata.var:
        return np.zeros(adata.n_vars, dtype=bool)
    return adata.var["compensated"].to_numpy(dtype=bool, na_value=False)


def recorded_transforms(adata: AnnData) -> NDArray[np.object_]:
    """Return each channel's transform: "none" if it is as we read it, and "" if we know nothing about it."""
    read_entry(adata, STEPS)  # its format version covers var and the probes as well
    if "transform" not in adata.var:
        return np.full(adata.n_vars, "", dtype=object)
    return adata.var["transform"].astype(object).to_numpy(na_value="", copy=True)


def is_our_transform(recorded: str) -> bool:
    """Tell whether an entry of `recorded_transforms` names a transform that we applied."""
    return recorded not in ("", UNTRANSFORMED, DECLARED_READY, CHANGED_ELSEWHERE)


def is_as_read(adata: AnnData) -> bool:
    """Tell whether ``X`` is, for all we know, what was read."""
    changed = inspect_values(adata)[1] & (recorded_transforms(adata) != DECLARED_READY)
    return not (changed.any() or compensated(adata).any())


def values_as_read(adata: AnnData) -> Any:
    """Return the values from before any preprocessing, which gates and FCS export work from."""
    if (raw := raw_values(adata)) is not None:
        return raw
    if adata.X is None:
        raise ValueError(f"adata.X is empty. Put the values as read there, or in adata.layers[{RAW!r}].")
    if not is_as_read(adata):
        raise ValueError(
            f"adata.X has changed since it was read, and adata.layers[{RAW!r}] does not hold the original values. "
            "Read the files again and keep them: use keep_raw=True, or copy X to that layer before changing it."
        )
    return adata.X


def declare_ready(adata: AnnData) -> None:
    """Stop treating any channel as untransformed."""
    transforms = recorded_transforms(adata)
    untouched = np.isin(transforms, ("", UNTRANSFORMED))
    transforms[untouched] = np.where(inspect_values(adata)[1], CHANGED_ELSEWHERE, DECLARED_READY)[untouched]
    adata.var["transform"] = transforms.tolist()
    adata.layers.pop(PROBES, None)


def is_restored(adata: AnnData) -> bool:
    """Tell whether the user has undone our steps by copying the raw values back into ``X``."""
    as_read, not_as_read = compare_with_raw(adata, adata.X)
    if not as_read.any() or not_as_read.any():
        return False
    # Compensation with an identity matrix also leaves X as it was read, but then X still equals its probes.
    return bool(_evidence(adata, adata.X)[1].any()) if PROBES in adata.layers else bool(recorded_steps(adata))


def restart_record(adata: AnnData) -> None:
    """Note that ``X`` holds the values as read again."""
    if PROBES in adata.layers:
        start_record(adata)
    else:
        adata.var["compensated"], adata.var["transform"] = False, ""
    record_step(adata, "restore raw")


def recorded_steps(adata: AnnData) -> list[str]:
    """Return our steps in order. A record from a later release is refused."""
    return [str(step) for step in read_entry(adata, STEPS).get("steps", ())]


def record_step(adata: AnnData, step: str) -> None:
    """Append to the list of steps."""
    write_entry(adata, STEPS, {"steps": [*recorded_steps(adata), step]})


def mark_graphs_stale(adata: AnnData) -> None:
    """Flag every neighbour graph as built from values or cells that have since changed."""
    for key, entry in list(adata.uns.items()):
        if isinstance(entry, dict) and "distances_key" in entry:
            adata.uns[key] = {**entry, "params": {**entry.get("params", {}), "stale": True}}


def _warn_if_large(adata: AnnData, columns: NDArray[np.intp], layer: str | None) -> None:
    """Without a record, as after another package's reader, we cannot know. Size is a hint, and no ground to refuse."""
    if not len(columns) or not is_from_cytometer(adata):
        return
    large = (dense_rows(layer_values(adata, layer), _spread_rows(adata))[:, columns] > _TOP_OF_TRANSFORMED).any(axis=0)
    if large.any():
        log.warning(
            f"The values of {list_some(list(adata.var_names[columns[large]]))} pass {_TOP_OF_TRANSFORMED}, so they "
            "look untransformed. Run ch.pp.arcsinh(adata) first or, if they are ready, ch.pp.mark_ready(adata)."
        )


def _evidence(adata: AnnData, values: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Go by the probes, and by ``var`` for the channels that do not equal theirs."""
    linear = changed = np.zeros(adata.n_vars, dtype=bool)
    if PROBES in adata.layers:
        probes = sparse.csr_matrix(adata.layers[PROBES])
        linear, changed = _compare(adata, values, probes, np.flatnonzero(np.diff(probes.indptr)))
    return linear, changed | (~linear & ~np.isin(recorded_transforms(adata), ("", UNTRANSFORMED)))


def _file_numbers(adata: AnnData) -> NDArray[np.integer]:
    return pd.Categorical(adata.obs["file"]).codes if "file" in adata.obs else np.zeros(adata.n_obs, dtype=np.int8)


def _spread_rows(adata: AnnData) -> NDArray[np.intp]:
    """Pick rows evenly from the whole object and from each file."""
    files = _file_numbers(adata)
    edges = np.concatenate([[0], np.flatnonzero(files[1:] != files[:-1]) + 1, [adata.n_obs]])
    rows = np.linspace(0, adata.n_obs, min(_N_PROBES, adata.n_obs), endpoint=False)
    # Once cells are shuffled the files are no longer runs of rows, and the even spread reaches them all.
    if adata.n_obs and len(edges) <= files.max() + 3:
        rows = np.append(rows, np.linspace(edges[:-1], edges[1:], _MIN_PROBES_PER_FILE, endpoint=False))
    return np.unique(rows.astype(np.intp))


def dense_rows(matrix: Any, rows: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return a float32 copy of some rows of a dense or sparse matrix."""
    if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        block = matrix[rows]
    else:  # a backed matrix gives each row once, and only in order
        distinct, places = np.unique(rows, return_inverse=True)
        block = matrix[distinct][places]
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float32)


def _compare(
    adata: AnnData, values: Any, reference: Any, rows: NDArray[np.intp]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    expected = dense_rows(reference, rows)
    # Transforms leave 0 and sometimes 1 in place, and clipping the negative values is no transform.
    telling = (expected > 0) & (expected != 1)
    equal = np.where(telling, dense_rows(values, rows) == expected, np.nan)
    share_equal = pd.DataFrame(equal).groupby(_file_numbers(adata)[rows]).mean().to_numpy()
    return (share_equal >= 0.5).any(axis=0), (share_equal < 0.5).any(axis=0)
