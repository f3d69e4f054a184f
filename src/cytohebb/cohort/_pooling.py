"""Joining what each file gave into one object."""

from collections.abc import Sequence
from typing import Any

import anndata
import pandas as pd
from anndata import AnnData

from .._common.records import file_records
from ..io._metadata import write_file_records
from ..io._obs import build_obs


def stack(parts: Sequence[AnnData], files: pd.DataFrame) -> AnnData:
    """Concatenate one part for each file, with the columns of ``files`` in ``obs`` as `read_fcs` gives them."""
    first = parts[0]
    for part, name in zip(parts, files["file"], strict=True):
        if not part.var_names.equals(first.var_names) or list(part.var["transform"]) != list(first.var["transform"]):
            raise ValueError(
                f"prepare left {name} with other channels or transforms than {files['file'].iloc[0]}, so their cells "
                "cannot be compared. Give it fixed cofactors and channels."
            )
    pooled = anndata.concat(parts, index_unique="-", merge="first")
    described = build_obs(files, [part.n_obs for part in parts]).drop(columns="event")
    pooled.obs_names = list(described.index)
    obs: Any = pooled.obs
    pooled.obs = pd.concat([described, obs.drop(columns=described.columns, errors="ignore")], axis=1)
    return pooled


def pool(parts: Sequence[AnnData], files: pd.DataFrame) -> AnnData:
    """Concatenate cells from each file, with the files' keywords and cleaning cuts."""
    pooled = stack(parts, files)
    pooled.uns = dict(parts[0].uns)
    write_file_records(pooled, [record for part in parts for record in file_records(part).values()])
    if "cuts" in pooled.uns.get("clean", {}):
        # Each file was cut by itself, also where a sample has several.
        cuts = [part.uns["clean"]["cuts"].assign(sample=name) for part, name in zip(parts, files["file"], strict=True)]
        pooled.uns["clean"] = pooled.uns["clean"] | {
            "params": {"by": "file"},
            "cuts": pd.concat(cuts, ignore_index=True),
        }
    return pooled
