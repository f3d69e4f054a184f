"""The format version of what we store."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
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
    if entry.get(VERSION_KEY) != 1:
        return entry
    if key == "preprocessing":
        return entry | {"read_as_linear": "files" in adata.uns}
    return _rhlc_from_version_1(entry) if entry.get("tool") == "rhlc" else entry


def parameters_from_version_1(transforms: Iterable[str]) -> pd.DataFrame:
    """Recover the numbers of transforms that version 1 kept only as text, such as "arcsinh(cofactor=5)"."""
    return pd.DataFrame(
        {f"{text[:7]}_{key}": float(value) for key, value in re.findall(r"(\w+)=([-+.\de]+)[,)]", str(text))}
        for text in transforms
    )


def _rhlc_from_version_1(entry: dict[str, Any]) -> dict[str, Any]:
    """Those results came from the first algorithm, whose tree did not keep where its splits run."""
    entry = entry | {"algorithm_version": 1}
    if "hierarchy" in entry:
        unknown = np.zeros(len(entry["hierarchy"]["parents"]))
        planes = {"directions": unknown[:, None].astype(np.float32), "thresholds": unknown, "agreements": unknown}
        entry["hierarchy"] = dict(entry["hierarchy"]) | planes
    return entry
