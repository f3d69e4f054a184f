"""Print the figures of docs/naming.md.

python benchmarks/naming.py DATA [tables] [suggestions] [gates] [speed]

DATA holds gated/, whole/ and tables/.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from common import fastest, run_parts, show
from real_sets import gated_sets

import cytohebb as ch
from cytohebb.workflow._suggestions import suggest

TABLES = {"flowatlas_bm": "flowatlas", "flowatlas_blood": "flowatlas", "marrow": "marrow"}
LEFT_OUT = {"flowatlas": ["^B", "^CD4 ", "^CD8 "], "marrow": ["NK", "CD8", " B$", "Monocyte", "DC"]}
# The gates that each suggestion is right for. Gates that no pattern fits count against whatever they are given.
RIGHT = {
    "T cells": r"\bT\b|_T_|^CD[48]|^cd[48]\+|Treg|^Tcells|^NKT",
    "B cells": r"\bB\b|^B[-_ ]|^igm|Plasma [Cc]ell",
    "NK cells": r"^NK($|_| cells)|^nk|brightNK",
    "monocytes": r"Monocyte|^cd14\+|^cd14-hladr|Macrophages",
    "dendritic cells": r"[mp]DCs?$|Plasmacytoid|[Dd]endritic",
    "basophils": "Basophil",
    "neutrophils": "Neutrophil",
    "eosinophils": "Eosinophil",
    "progenitors": "HSC|MPP|CMP|GMP|MEP|CLP",
}


def load(data: Path, name: str) -> AnnData:
    """Read a set with its markers' names."""
    arrays = np.load(next(data.glob(f"*/{name}.npz")))
    obs = pd.DataFrame({"labels": arrays["labels"]}).rename(index=str)
    return AnnData(arrays["X"], obs=obs, var=pd.DataFrame(index=arrays["markers"]))


def tables(data: Path) -> None:
    """Score the types among the cells of the table's gates, and leave some rows out."""
    for name, kind in TABLES.items():
        adata, table = load(data, name), pd.read_csv(data / f"tables/{kind}.csv", index_col=0)
        truth, found = adata.obs["labels"], ch.tl.classify(adata, table, copy=True).obs["cell_type"].astype(str)
        listed = truth.isin(table.index)
        f = [
            2 * ((found == gate) & (truth == gate)).sum() / (((found == gate) & listed).sum() + (truth == gate).sum())
            for gate in table.index
        ]
        unassigned = {}
        for pattern in LEFT_OUT[kind]:
            gone = table.index[table.index.str.contains(pattern)]
            without = ch.tl.classify(adata, table.drop(gone), copy=True).obs["cell_type"]
            unassigned[pattern] = f"{(without[truth.isin(gone)] == 'unassigned').mean():.0%}"
        print(f"{name}: mean F {np.mean(f):.3f}; unassigned when left out: {unassigned}")


def suggestions(data: Path) -> None:
    """Name RHLC's clusters by the shipped tables, as the command does."""
    rows = {}
    for name in gated_sets(data):
        ch.tl.rhlc(adata := load(data, name))
        gated = adata.obs[adata.obs["labels"] != ""]
        given = gated["rhlc"].astype(str).map(suggest(adata, "rhlc", None, set())[0]).fillna("")
        is_right = [
            (given.str.endswith(lineage) & gated["labels"].str.contains(gates)).sum()
            for lineage, gates in RIGHT.items()
        ]
        rows[name] = {"get a name": (given != "").mean(), "right": sum(is_right) / (given != "").sum()}
    show("Suggestions, among gated cells", pd.DataFrame(rows).T)


def gates(data: Path) -> None:
    """Gate RHLC's clusters."""
    rows = {}
    for name in gated_sets(data):
        ch.tl.rhlc(adata := load(data, name))
        seconds = fastest(lambda adata=adata: ch.tl.gating(adata, "rhlc"), 1)[0]
        entry = adata.uns["gating"]
        large, steps = entry["summary"].query("n_cells >= 100"), entry["summary"]["chain"].str.count(";") + 1
        rows[name] = large[["purity", "yield", "f"]].mean().to_dict() | {
            "gates in a chain": steps.mean(),
            "saved by sharing": 1 - len(entry["gates"]) / steps.sum(),
            "corners": len(entry["corners"]) / len(entry["gates"]),
            "seconds": seconds,
        }
    table = pd.DataFrame(rows).T
    show("Gates, for clusters of 100 cells or more", pd.concat([table, table.mean().to_frame("mean").T]))


def speed(data: Path) -> None:
    """Time the marrow, with its cells drawn again and again."""
    marrow, rng, rows = load(data, "marrow"), np.random.default_rng(0), {}
    ch.tl.gating(marrow[:2_000].copy(), "labels")
    for n_cells in (2_000, 100_000, 1_000_000):
        drawn = rng.integers(marrow.n_obs, size=n_cells)
        obs = marrow.obs.iloc[drawn].astype("category").reset_index(drop=True).rename(index=str)
        adata = AnnData(marrow.X[drawn], obs=obs, var=marrow.var)
        rows[n_cells] = {
            "classify": fastest(lambda adata=adata: ch.tl.classify(adata, data / "tables/marrow.csv"), 1)[0],
            "gating": fastest(lambda adata=adata: ch.tl.gating(adata, "labels"), 1)[0],
        }
    show("Seconds", pd.DataFrame(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, tables, suggestions, gates, speed)
