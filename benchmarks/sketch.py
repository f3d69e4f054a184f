"""Cluster a million cells with and without a graph of all, through a sketch of 1%, and through a random 1%.

    python benchmarks/sketch.py marrow.npz pbmc.npz simulated

Gated sets are enlarged as enlarge.py says. Three simulated populations of 0.01% are planted in each: cells of a random
gate, in which one, two or three of the dimmest markers are raised to the brightest value of that marker.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from common import score, show
from enlarge import large_input

import cytohebb as ch

N_CELLS, N_RARE, FRACTION = 1_000_000, 100, 0.01
SEEDS = (0, 1, 2)


def plant(values: np.ndarray, gates: pd.Categorical, seed: int) -> np.ndarray:
    """Return a copy whose first rows are the rare populations."""
    rng, planted = np.random.default_rng(seed), values.copy()
    for number in range(3):
        rare = values[rng.choice(np.flatnonzero(gates == rng.choice(gates.dropna()[:1000])), N_RARE)]
        raised = rng.permutation(np.argsort(rare.mean(axis=0) / values.std(axis=0))[:4])[: number + 1]
        spread = 0.2 * values[:, raised].std(axis=0)
        rare[:, raised] = rng.normal(values[:, raised].max(axis=0), spread, (N_RARE, len(raised)))
        planted[number * N_RARE : (number + 1) * N_RARE] = rare
    return planted


def cluster(values: np.ndarray, how: str, seed: int) -> pd.Series:
    """Return a label for every cell."""
    adata = AnnData(values)
    if how in ("all cells", "sketch=True"):
        ch.tl.rhlc(adata, sketch=how == "sketch=True", random_state=seed)
    else:
        thin = ch.pp.sketch if how == "sketch" else ch.pp.subsample
        ch.tl.rhlc(few := thin(adata, fraction=FRACTION, random_state=seed, copy=True), random_state=seed)
        ch.tl.transfer(adata, few, "rhlc", random_state=seed)
    return adata.obs["rhlc"]


def best_f(members: slice, labels: pd.Series) -> float:
    """Return the F of the cluster that fits some cells best."""
    hits, sizes = labels.iloc[members].value_counts().drop("unassigned", errors="ignore"), labels.value_counts()
    return float((2 * hits / (N_RARE + sizes[hits.index])).max())


def main() -> None:
    """Print the means over the seeds."""
    for name in sys.argv[1:]:
        values, gates = large_input(name, N_CELLS)
        rows = []
        for seed in SEEDS:
            planted = plant(values, gates, seed)
            for how in ("all cells", "sketch=True", "sketch", "random"):
                start = time.perf_counter()
                labels = cluster(planted, how, seed)
                row = {"how": how, "seconds": time.perf_counter() - start}
                rare = [best_f(slice(n * N_RARE, (n + 1) * N_RARE), labels) for n in range(3)]
                row |= score(gates[3 * N_RARE :], labels.array[3 * N_RARE :])
                rows.append(row | {"rare F": np.mean(rare), "rare with F > 0.8": np.mean(np.greater(rare, 0.8))})
        show(Path(name).stem, pd.DataFrame(rows).groupby("how", sort=False).mean())


if __name__ == "__main__":
    main()
