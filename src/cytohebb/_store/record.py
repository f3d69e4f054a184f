"""Our record of what was done to the values.

``var`` says what we did to each channel, and ``uns["preprocessing"]`` in which order. ``anndata.concat`` drops both, so
``obs["scaled_by"]`` names the transforms once more. What others do to ``X`` shows only in its range: see `ranges`.
"""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.layers import obs_of, var_of
from .versions import parameters_from_version_1, read_entry, write_entry

RAW, STEPS, SCALED_BY = "raw", "preprocessing", "scaled_by"
NORMALIZED, CORRECTED = "normalized", "batch_corrected"
UNTRANSFORMED, DECLARED_READY, CHANGED_ELSEWHERE = "none", "ready as read", "changed elsewhere"
PARAMETERS = {"arcsinh": ("cofactor",), "logicle": ("t", "m", "w", "a")}
_COLUMNS = [f"{name}_{parameter}" for name, parameters in PARAMETERS.items() for parameter in parameters]
# Where pytometry sets X aside before it compensates
PYTOMETRY_RAW = "original"


def start_record(adata: AnnData, **facts: Any) -> None:
    """Note that ``X`` holds the values as read."""
    adata.var["compensated"], adata.var["transform"] = False, UNTRANSFORMED
    for frame, names in ((var_of(adata), [*_COLUMNS, NORMALIZED, CORRECTED]), (obs_of(adata), [SCALED_BY])):
        for name in set(names) & set(frame.columns):
            del frame[name]
    write_entry(adata, STEPS, {"steps": []} | read_entry(adata, STEPS) | facts)


def record_step(adata: AnnData, step: str, *, changes_graphs: bool = True) -> None:
    """Append to the list of steps, and flag the neighbour graphs as built from other values or cells."""
    record = read_entry(adata, STEPS)
    write_entry(adata, STEPS, record | {"steps": [*map(str, record.get("steps", ())), step]})
    for key, entry in list(adata.uns.items()):
        if changes_graphs and isinstance(entry, dict) and "distances_key" in entry:
            adata.uns[key] = {**entry, "params": {**entry.get("params", {}), "stale": True}}


def compensated(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether we have compensated it."""
    return _flags(adata, "compensated")


def normalized(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether we have normalised it by beads."""
    return _flags(adata, NORMALIZED)


def corrected(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether we have corrected it for batches."""
    return _flags(adata, CORRECTED)


def adjusted(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether it has had any of these three."""
    return compensated(adata) | normalized(adata) | corrected(adata)


def _flags(adata: AnnData, name: str) -> NDArray[np.bool_]:
    if name not in adata.var:
        return np.zeros(adata.n_vars, dtype=bool)
    return adata.var[name].to_numpy(dtype=bool, na_value=False)


def transforms_in_words(adata: AnnData) -> NDArray[np.object_]:
    """Return each channel's transform: "none" if it is as we read it, and "" if we know nothing about it."""
    read_entry(adata, STEPS)  # its format version covers var as well
    if "transform" not in adata.var:
        return np.full(adata.n_vars, "", dtype=object)
    return adata.var["transform"].astype(object).to_numpy(na_value="", copy=True)


def transform_parameters(adata: AnnData) -> pd.DataFrame:
    """Return a row for each channel, such as ``arcsinh_cofactor``. Those of other transforms are NaN."""
    words, var = transforms_in_words(adata), var_of(adata)
    table = var if var.columns.isin(_COLUMNS).any() else parameters_from_version_1(words)
    return table.reindex(columns=_COLUMNS).astype(float).reset_index(drop=True)


def has_transform(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether the record has a transform of ours."""
    return transform_parameters(adata).notna().any(axis=1).to_numpy()


def record_transform(adata: AnnData, columns: NDArray[np.intp], name: str, **parameters: Any) -> str:
    """Note a transform, each of whose parameters is one number or one for each column. Return it in words."""
    table, words = transform_parameters(adata), transforms_in_words(adata)
    given = pd.DataFrame(parameters, index=columns)[list(PARAMETERS[name])]
    table.loc[columns] = given.add_prefix(f"{name}_").reindex(columns=_COLUMNS).astype(float)
    words[columns] = [
        f"{name}({', '.join(f'{key}={value:g}' for key, value in row.items())})" for row in given.to_dict("records")
    ]
    adata.var["transform"] = words.tolist()
    for column in table.columns[table.notna().any() | table.columns.isin(adata.var.columns)]:
        adata.var[column] = table[column].to_numpy()
    ours = table.notna().any(axis=1).to_numpy()
    scales, by_channel = set(words[ours]), sorted(zip(adata.var_names[ours], words[ours], strict=True))
    label = min(scales) if len(scales) == 1 else f"{len(scales)} scales ({zlib.crc32(repr(by_channel).encode()):08x})"
    adata.obs[SCALED_BY] = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), pd.Index([label]))
    return ", ".join(dict.fromkeys(words[columns]))


def raw_values(adata: AnnData) -> Any:
    """Return the layer in which we or pytometry have set the values as read aside, or None."""
    if RAW not in adata.layers and "meta" in adata.uns:
        return adata.layers.get(PYTOMETRY_RAW)
    return adata.layers.get(RAW)
