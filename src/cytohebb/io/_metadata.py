"""What we keep about each file in ``uns["meta"]`` and ``uns["files"]``."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from .._store.versions import FORMAT_VERSION, VERSION_KEY
from .._utils.names import storable_keys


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
            | {VERSION_KEY: FORMAT_VERSION}
            for record in records
        }
    )


def _storable_dict(entries: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(storable_keys(entries), entries.values(), strict=True))
