"""What we keep about each file in ``uns["meta"]`` and ``uns["files"]``."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from .._common.channels import make_unique


def storable_keys(names: Iterable[str]) -> list[str]:
    """Turn names into distinct keys that HDF5 and Zarr accept; both take slashes and leading dots for paths."""
    return make_unique([re.sub(r"[/\\]|^\.|^$", "_", name) for name in names])


def storable_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns, which become keys on disk. The index is stored as text and can stay."""
    return frame.set_axis(storable_keys(map(str, frame.columns)), axis="columns")


def write_file_records(adata: AnnData, records: Sequence[dict[str, Any]]) -> None:
    """Store the files' records, moving the keywords that all of them share to ``uns["meta"]``."""
    first, *others = records
    shared = {
        key: value
        for key, value in first["keywords"].items()
        if all(other["keywords"].get(key) == value for other in others)
    }
    adata.uns["meta"] = _storable_dict(shared)
    if "spill" in first and all(first["spill"].equals(other.get("spill")) for other in others):
        adata.uns["meta"]["spill"] = first["spill"].set_axis(first["spill"].columns, axis="index")
    adata.uns["files"] = _storable_dict(
        {
            record["file"]: record
            | {"keywords": _storable_dict({k: v for k, v in record["keywords"].items() if k not in shared})}
            for record in records
        }
    )


def file_records(adata: AnnData) -> dict[str, dict[str, Any]]:
    """Return each file's record, with all its keywords, under its name in ``obs["file"]``."""
    shared = {key: value for key, value in adata.uns.get("meta", {}).items() if isinstance(value, str)}
    return {
        record["file"]: record | {"keywords": shared | record["keywords"]}
        for record in adata.uns.get("files", {}).values()
    }


def rows_by(adata: AnnData, key: str | None) -> dict[str, Any]:
    """Return the row numbers of each file or sample. Without that column, all cells are one group named ""."""
    groups = adata.obs[key] if key and key in adata.obs else pd.Series("", index=pd.RangeIndex(adata.n_obs))
    if groups.isna().any():
        raise ValueError(f"adata.obs[{key!r}] is missing for {groups.isna().sum()} cells. Fill it in or drop them.")
    return {str(name): rows for name, rows in groups.groupby(groups, observed=True).indices.items()}


def _storable_dict(entries: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(storable_keys(entries), entries.values(), strict=True))
