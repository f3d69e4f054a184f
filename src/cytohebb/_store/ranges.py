"""Whether values are linear or transformed, by the record and by their range together."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import channel_kinds, default_markers, is_from_cytometer
from .._panel.technology import is_fluorescence
from .._utils.layers import dense_rows, layer_values, obs_of
from .._utils.names import list_some
from . import record
from .versions import read_entry

# No arcsinh or logicle value of a measurement passes the first. Ours may have been standardised since.
_TOP_OF_TRANSFORMED, _TOP_OF_OURS = 20, 100
# Beside a channel that reaches this, no linear fluorescence stays below the first.
_WIDE_RANGE = 5000
_LONGEST_TAIL = 8  # the whole range, over that of the middle 80%
_SURVEYED, _SURVEYED_PER_FILE, _LEAST_PER_FILE = 4096, 256, 100


def _some_rows(adata: AnnData, n_rows: int = _SURVEYED) -> NDArray[np.intp]:
    return np.arange(0, adata.n_obs, adata.n_obs // n_rows + 1)


def _survey(adata: AnnData, layer: str | None, n_rows: int = _SURVEYED) -> NDArray[np.float32]:
    return np.nan_to_num(dense_rows(layer_values(adata, layer), _some_rows(adata, n_rows)), posinf=0, neginf=0)


def equals_raw(adata: AnnData, layer: str | None = None) -> NDArray[np.bool_]:
    """Tell for each channel whether it has the values that were set aside as read."""
    if (raw := record.raw_values(adata)) is None:
        return np.zeros(adata.n_vars, dtype=bool)
    return (_survey(adata, layer) == np.nan_to_num(dense_rows(raw, _some_rows(adata)), posinf=0, neginf=0)).all(axis=0)


def transformed_by_us(adata: AnnData, layer: str | None = None) -> NDArray[np.bool_]:
    """Tell for each channel whether the record has a transform that these values still bear."""
    recorded = record.has_transform(adata)
    if not recorded.any():
        return recorded
    values = _survey(adata, layer)
    return recorded & (values <= _TOP_OF_OURS).all(axis=0) & ~(equals_raw(adata, layer) & values.any(axis=0))


def _is_declared(adata: AnnData) -> NDArray[np.bool_]:
    return np.isin(record.transforms_in_words(adata), (record.DECLARED_READY, record.CHANGED_ELSEWHERE))


def transformed_files(adata: AnnData) -> dict[str, NDArray[np.bool_]]:
    """Return the markers that someone else seems to have transformed, by file, and under "" for all cells together."""
    markers = default_markers(adata)
    if not is_from_cytometer(adata) or not adata.n_obs or transformed_by_us(adata)[markers].any():
        return {}
    files = pd.Categorical(obs_of(adata).get("file", [""]))
    n_rows = max(_SURVEYED, _SURVEYED_PER_FILE * len(files.categories))
    values, is_flow = _survey(adata, None, n_rows), is_fluorescence(adata)
    codes = pd.Series(np.broadcast_to(files.codes, adata.n_obs)[_some_rows(adata, n_rows)])
    parts = {str(files.categories[code]): values[rows] for code, rows in codes.groupby(codes).indices.items()}  # type: ignore[call-overload]
    is_signal, found = markers | (np.array(channel_kinds(adata)) == "scatter"), {}
    for file, part in (
        {file: part for file, part in parts.items() if len(part) >= _LEAST_PER_FILE} | {"": values}
    ).items():
        lows, tops = part.min(axis=0), part.max(axis=0)
        small = tops <= _TOP_OF_TRANSFORMED
        # Counts are whole, and an analogue log amplifier gives nothing below 1.
        telling = markers & small & (lows < np.minimum(tops, 1)) & (part % 1).any(axis=0)
        n_telling = np.count_nonzero(telling)
        # A linear metal channel can be dim. Fluorescence has noise, so there the large ones are merely unused.
        # Some instruments have small linear values too, but those trail off in a long tail.
        has_tail = tops - lows > _LONGEST_TAIL * np.ptp(np.quantile(part, [0.1, 0.9], axis=0), axis=0)
        is_wide = (
            np.count_nonzero(telling & ~has_tail) > max(1, int(np.count_nonzero(telling & has_tail)))
            and tops[is_signal].max() > _WIDE_RANGE
        )
        outvoted = is_wide or n_telling >= 3 * (markers & ~small).sum() if is_flow else small[markers].all()
        is_blank = bool(file) and not is_flow and not (np.median(part[:, markers], axis=0) > 1).any()
        if n_telling and outvoted and not is_blank:
            found[file] = small & markers
    return found


def look_transformed(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether it is among those, in any file."""
    return np.any([np.zeros(adata.n_vars, dtype=bool), *transformed_files(adata).values()], axis=0)


def are_transformed(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel of ``X`` whether it is no longer linear, or was declared ready."""
    return transformed_by_us(adata) | (_is_declared(adata) & (not is_restored(adata))) | look_transformed(adata)


def is_restored(adata: AnnData) -> bool:
    """Tell whether the user has undone our steps by copying the raw values back into ``X``."""
    has_changed = (record.adjusted(adata) | record.has_transform(adata)).any()
    return bool(has_changed and equals_raw(adata).all())


def require_one_scale(adata: AnnData) -> None:
    """Refuse a concatenation of objects that were transformed differently."""
    if record.SCALED_BY in adata.obs and len(scales := adata.obs[record.SCALED_BY].unique()) > 1:
        raise ValueError(
            f"The cells were transformed in different ways ({list_some(list(map(str, scales)))}), so their values "
            "cannot be compared. Read the files in one call, or give each object the same cofactors. If the scales do "
            "agree, run ch.pp.mark_ready(adata)."
        )


def require_ready(adata: AnnData, columns: NDArray[np.intp], layer: str | None) -> None:
    """Refuse a cytometer's values that are still linear."""
    if layer is None:
        require_one_scale(adata)
    if not is_from_cytometer(adata):
        return
    large = (_survey(adata, layer) > _TOP_OF_TRANSFORMED).any(axis=0)
    if (
        large[columns].any()
        and (linear := large & ~transformed_by_us(adata, layer) & ~_is_declared(adata))[columns].any()
    ):
        where = "adata.X" if layer is None else f"adata.layers[{layer!r}]"
        raise ValueError(
            f"The values of {list_some(list(adata.var_names[columns[linear[columns]]]))} in {where} pass "
            f"{_TOP_OF_TRANSFORMED}, so they are untransformed, and the brightest channels would decide every "
            "distance. Run ch.pp.arcsinh(adata, cofactor=5) for mass cytometry or ch.pp.logicle(adata) for flow, with "
            "markers= for channels such as scatter, and use adata.X. If they are ready as they are, run "
            "ch.pp.mark_ready(adata)."
        )


def changed_since_read(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether ``X`` is known to differ from what was read."""
    words, was_linear = record.transforms_in_words(adata), read_entry(adata, record.STEPS).get("read_as_linear", False)
    by_others = (words == record.CHANGED_ELSEWHERE) | (
        (words == record.UNTRANSFORMED) & (was_linear and look_transformed(adata))
    )
    return by_others | transformed_by_us(adata) | record.adjusted(adata)


def values_as_read(adata: AnnData) -> Any:
    """Return the values from before any preprocessing, which gates and FCS export work from."""
    if (raw := record.raw_values(adata)) is not None:
        return raw
    if adata.X is None:
        raise ValueError(f"adata.X is empty. Put the values as read there, or in adata.layers[{record.RAW!r}].")
    if changed_since_read(adata).any():
        raise ValueError(
            f"adata.X has changed since it was read, and adata.layers[{record.RAW!r}] does not hold the original "
            "values. Read the files again and keep them: use keep_raw=True, or copy X to that layer before changing it."
        )
    return adata.X
