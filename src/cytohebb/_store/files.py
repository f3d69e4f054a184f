"""Looking up what the readers keep about each file."""

from typing import Any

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
    groups = adata.obs[key] if key and key in adata.obs else pd.Series("", index=pd.RangeIndex(adata.n_obs))
    if groups.isna().any():
        raise ValueError(f"adata.obs[{key!r}] is missing for {groups.isna().sum()} cells. Fill it in or drop them.")
    return {str(name): rows for name, rows in groups.groupby(groups, observed=True).indices.items()}
