"""Looking up what the readers keep about each file."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .versions import FORMAT_VERSION, VERSION_KEY

# What compensation adds to a file's record
NOT_COMPENSATED, APPLIED_SPILL = "not_compensated_because", "applied_spill"


def file_records(adata: AnnData) -> dict[str, dict[str, Any]]:
    """Return each file's record, with all its keywords, under its name in ``obs["file"]``."""
    files = adata.uns.get("files")
    # Others use this key too. Only our records have a format version.
    entries = files.values() if isinstance(files, dict) else ()
    records = [entry for entry in entries if isinstance(entry, dict) and VERSION_KEY in entry]
    if any(record[VERSION_KEY] > FORMAT_VERSION for record in records):
        raise ValueError("uns['files'] has the format version of a later release. Upgrade cytohebb.")
    shared = {key: value for key, value in adata.uns.get("meta", {}).items() if isinstance(value, str)}
    return {record["file"]: record | {"keywords": shared | record["keywords"]} for record in records}


def rows_by(adata: AnnData, key: str | None) -> dict[str, Any]:
    """Return the row numbers of each file or sample. Without that column, all cells are one group named ""."""
    if not key or key not in adata.obs:
        return {"": np.arange(adata.n_obs)} if adata.n_obs else {}
    groups = pd.Categorical(adata.obs[key])
    if n_missing := np.count_nonzero(groups.codes < 0):
        raise ValueError(f"adata.obs[{key!r}] is missing for {n_missing} cells. Fill it in or drop them.")
    ends = np.cumsum(np.bincount(groups.codes, minlength=len(groups.categories)))
    parts = np.split(np.argsort(groups.codes, kind="stable"), ends[:-1])
    return {str(name): rows for name, rows in zip(groups.categories, parts, strict=False) if len(rows)}
