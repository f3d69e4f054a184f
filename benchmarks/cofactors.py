"""Score RHLC on raw flow data with the default cofactors, and with all of them halved and doubled.

    python benchmarks/cofactors.py DATA

DATA holds gates/flowjo/, studies/aurora_tcells/ and raw/omip021_raw/, each with its workspace.
"""

import sys
from pathlib import Path

import pandas as pd
from anndata import AnnData
from common import SEEDS, score, show

import cytohebb as ch

# Each folder's gates: by default its terminal ones. Those of the T cells are drawn on cytokines, which we leave out.
FOLDERS = {"gates/flowjo": None, "studies/aurora_tcells": ["CD4+", "CD8+", "CD4-CD8-"], "raw/omip021_raw": None}


def compensated_cells(folder: Path, gates: list[str] | None) -> AnnData:
    """Return the clean events with their gates."""
    events = ch.io.read_fcs(folder)
    ch.io.read_gates(events, next(folder.glob("*.wsp")), gates=gates, terminal_only=True)
    ch.pp.clean(events)
    ch.pp.compensate(cells := events[events.obs["clean"]].copy())
    return cells


def mean_f(cells: AnnData, factor: float) -> float:
    """Return the unweighted F, as the mean over the seeds."""
    defaults = ch.pp.arcsinh(cells, copy=True).var["arcsinh_cofactor"].dropna()
    cells = ch.pp.arcsinh(cells, cofactor=(defaults * factor).to_dict(), copy=True)
    labels = [ch.tl.rhlc(cells, random_state=seed, copy=True).obs["rhlc"] for seed in SEEDS]
    return sum(score(cells.obs["gate"].array, each.array)["unweighted_f"] for each in labels) / len(labels)


if __name__ == "__main__":
    sets = {name: compensated_cells(Path(sys.argv[1], name), gates) for name, gates in FOLDERS.items()}
    table = {factor: {name: mean_f(cells, factor) for name, cells in sets.items()} for factor in (0.5, 1, 2)}
    show("Unweighted F, by the factor on the cofactors", pd.DataFrame(table))
