"""Joining what each part gave into one object."""

from collections.abc import Sequence

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.files import file_records
from .._store.groups import TALLY
from .._store.labels import UNASSIGNED
from .._store.versions import write_entry
from .._utils.layers import obs_of
from ..io._barcode_key import BARCODE
from ..io._metadata import write_file_records
from ..io._obs import build_obs, cell_names
from ._labelling import Labelling

_TABLES_BY_FILE = {
    "clean": ("files", "course", "stretches", "outlines", "saturated"),
    "beads": ("files",),
    BARCODE: ("yields",),
}


def _stack(results: Sequence[AnnData], files: pd.DataFrame) -> AnnData:
    """Concatenate, with the columns of ``files`` in ``obs`` as `read_fcs` gives them."""
    first = results[0]
    for each in results:
        if not each.var_names.equals(first.var_names) or list(each.var["transform"]) != list(first.var["transform"]):
            raise ValueError(
                f"prepare left {each.obs['file'].iloc[0]} with other channels or transforms than "
                f"{first.obs['file'].iloc[0]}, so their cells cannot be compared. Give it fixed cofactors and channels."
            )
    pooled = first if len(results) == 1 else anndata.concat(results, index_unique="-", merge="first")
    obs_of(pooled).index = cell_names(pooled.n_obs)
    pooled.obs = obs_of(pooled)  # which renames the rows of obsm too
    obs, keys = obs_of(pooled), ["file"] if files["file"].is_unique else ["file", "sample"]
    listed = pd.MultiIndex.from_frame(files[keys].astype(str))
    # Files that were given one sample's name twice have the same row twice.
    rows = np.flatnonzero(~listed.duplicated())[listed.unique().get_indexer(pd.MultiIndex.from_frame(obs[keys]))]
    described = build_obs(files, [1] * len(files)).drop(columns="event").iloc[rows].set_axis(pooled.obs_names)
    pooled.obs = pd.concat([described, obs.drop(columns=described.columns, errors="ignore")], axis=1)
    return pooled


def pool(results: Sequence[AnnData], files: pd.DataFrame, unit: str) -> AnnData:
    """Concatenate cells from each part, with the files' keywords, the gates and the cleaning cuts."""
    records = [record for each in results for record in file_records(each).values()]
    pooled = _stack(results, files)
    pooled.uns = dict(results[0].uns)
    write_file_records(pooled, records)
    if "gate" in pooled.obs and "gate" in pooled.uns:
        gates = list(dict.fromkeys(str(gate) for each in results for gate in each.uns["gate"]["params"]["gates"]))
        pooled.uns["gate"] = pooled.uns["gate"] | {"params": {"gates": gates}}
    if "cuts" in pooled.uns.get("clean", {}):
        cuts = [each.uns["clean"]["cuts"] for each in results]
        if unit == "file":  # each was cut by itself, also where a sample has several
            cuts = [table.assign(sample=name) for table, name in zip(cuts, files["file"], strict=True)]
        pooled.uns["clean"] = pooled.uns["clean"] | {"params": {"by": unit}, "cuts": pd.concat(cuts, ignore_index=True)}
    for key, names in _TABLES_BY_FILE.items():
        entries = [each.uns[key] for each in results if isinstance(each.uns.get(key), dict)]
        for name in names if key in pooled.uns else ():
            if tables := [entry[name] for entry in entries if name in entry]:
                pooled.uns[key] = pooled.uns[key] | {name: pd.concat(tables, ignore_index=True)}
    if "separations" in (entry := pooled.uns.get(BARCODE, {})):
        counts = sum(each.uns[BARCODE]["separations"]["counts"] for each in results)
        pooled.uns[BARCODE] = entry | {"separations": entry["separations"] | {"counts": counts}}
    return pooled


def pool_tallies(results: Sequence[AnnData], files: pd.DataFrame, labelling: Labelling, params: dict) -> AnnData:
    """Concatenate the parts' tallies, with what became of the events."""
    parts = {name: [each.uns[name] for each in results if name in each.uns] for name in ("events", "sizes", "shown")}
    (key, names), tally = labelling.tallied, _stack(results, files.drop(columns="gate", errors="ignore"))
    labels = tally.obs[key].astype(str)
    tally.obs[key] = pd.Categorical(labels, names if (labels == UNASSIGNED).any() else names[:-1])
    tables = {
        "files": pd.concat(parts["events"])
        .reindex(pd.Index(files["file"].unique(), name="file"))
        .fillna(0)
        .astype(np.int64),
        "sizes": pd.DataFrame({"n_cells": sum(parts["sizes"])}, pd.Index(labelling.names)),
    }
    if parts["shown"]:
        tables["shown"] = pd.concat(parts["shown"], ignore_index=True).astype({"sample": "category"})
    tally.uns = {}
    write_entry(tally, key, {"params": params})
    write_entry(tally, TALLY, {"tool": "tally"} | tables)
    return tally
