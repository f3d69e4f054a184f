"""The real sets that RHLC is judged on, and what is derived from them."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import load

import cytohebb as ch

Case = tuple[np.ndarray, np.ndarray]

RARE = "nilsson_rare"  # which has one gate, and is scored on all cells
LINEAGE_MARKERS = ["CD3", "CD45", "CD4", "CD20", "CD33", "CD123", "CD14", "IgM", "HLA-DR", "CD7"]
# The gates of each lineage, by a pattern in their names
LINEAGES = {
    "marrow": {"T": r" T$", "B": r"\bB\b", "NK": "^NK$", "myeloid": "Monocyte"},
    "pbmc": {"T": "^CD[48]|^Tcells|^NKT", "B": "^B-", "NK": "^NK$|brightNK", "myeloid": "^Monocytes|^mDC"},
    "bodenmiller": {"T": r"^cd[48]\+", "B": "^igm", "NK": "^nk", "myeloid": r"^cd14.hladr|^cd14\+"},
    "mouse_lineages": {"T": "_T_", "B": "^B_", "NK": "^NK", "myeloid": "Monocytes|phils"},
}


def gated_sets(data: Path) -> dict[str, Case]:
    """Return the sets with manual gates that the folder has."""
    paths = [path for folder in ("gated", "whole") for path in sorted((data / folder).glob("*.npz"))]
    return {path.stem: load(path) for path in paths if path.stem != RARE}


def study_of(name: str) -> str:
    """Name the study that a set is from."""
    return "flowatlas" if name.startswith("flowatlas") else name


def with_noise(values: np.ndarray, kind: str, seed: int) -> np.ndarray:
    """Add 15 simulated independent markers, each with the median standard deviation of the real ones."""
    rng, shape = np.random.default_rng(1000 + seed), (len(values), 15)
    noise = rng.normal(size=shape) if kind == "Gaussian" else rng.exponential(size=shape)
    return np.c_[values, noise * np.median(values.std(axis=0))].astype(np.float32)


def lineages_of(name: str, gates: np.ndarray) -> np.ndarray:
    """Return each cell's lineage, or ""."""
    gates = pd.Series(gates)
    return np.select([gates.str.contains(pattern) for pattern in LINEAGES[name].values()], list(LINEAGES[name]), "")


def whole_marrow(data: Path) -> Case:
    """Return the marrow's folder on all 35 markers."""
    ch.pp.arcsinh(adata := ch.io.read_gated_fcs(data / "gated" / "marrow_fcs"), cofactor=5)
    return adata.X[:, adata.var["is_marker"]], adata.obs["gate"].to_numpy(str)


def bcrxl(data: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the 24 markers, and model-labelled lineages: thresholds that leave the doubtful cells out."""
    ch.pp.arcsinh(adata := ch.io.read_fcs(data / "studies" / "bcrxl"), cofactor=5)
    cells = adata[:, adata.var["is_marker"]].to_df()
    cd3, cd4, cd7, cd20, cd33 = (cells[marker] for marker in ("CD3", "CD4", "CD7", "CD20", "CD33"))
    t_cell, other = (cd3 > 2.2) & (cd20 < 2.5) & (cd33 < 1.5), cd3 < 0.8
    gates = {
        "CD4 T": t_cell & (cd4 > 2.8),
        "other T": t_cell & (cd4 < 1),
        "B": other & (cd20 > 3) & (cd7 < 1) & (cd33 < 1),
        "NK": other & (cd7 > 3) & (cd20 < 1) & (cd33 < 1),
        "monocytes": other & (cd33 > 2) & (cd7 < 1) & (cd20 < 1),
    }
    return cells, np.select(list(gates.values()), list(gates), "")
