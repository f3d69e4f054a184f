"""The format version of what we store."""

from typing import Any

import numpy as np
from anndata import AnnData

# Raise it when a stored field changes its meaning or layout, and migrate the older ones in `read_entry`.
FORMAT_VERSION = 2
VERSION_KEY = "format_version"


def write_entry(adata: AnnData, key: str, entry: dict[str, Any]) -> None:
    """Store a result in ``uns[key]``, with its format version."""
    adata.uns[key] = entry | {VERSION_KEY: FORMAT_VERSION}


def read_entry(adata: AnnData, key: str) -> dict[str, Any]:
    """Return ``uns[key]``, or an empty dict if there is no such result. Refuse one from a later release."""
    entry = adata.uns.get(key)
    if not isinstance(entry, dict):
        return {}
    if entry.get(VERSION_KEY, FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {entry[VERSION_KEY]}, and this release of cytohebb reads up to "
            f"{FORMAT_VERSION}. Upgrade cytohebb, or delete that entry."
        )
    return _rhlc_from_version_1(entry) if entry.get("tool") == "rhlc" and entry.get(VERSION_KEY) == 1 else entry


def _rhlc_from_version_1(entry: dict[str, Any]) -> dict[str, Any]:
    """Those results came from the first algorithm, whose tree did not keep where its splits run."""
    entry = entry | {"algorithm_version": 1}
    if "hierarchy" in entry:
        unknown = np.zeros(len(entry["hierarchy"]["parents"]))
        planes = {"directions": unknown[:, None].astype(np.float32), "thresholds": unknown, "agreements": unknown}
        entry["hierarchy"] = dict(entry["hierarchy"]) | planes
    return entry
