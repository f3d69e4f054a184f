"""Time ``cytohebb run`` on a folder, and the study's tables and plots on simulated cells.

python benchmarks/study.py FOLDER [--cells 1000000]
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData

import cytohebb as ch

N_CLUSTERS, N_SAMPLES, N_REPEATS = 40, 20, 3


def timed(name: str, work: Callable[[], Any]) -> None:
    """Print the median wall time, after one run that compiles and imports."""
    seconds = []
    for _ in range(1 + N_REPEATS):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"| {name} | {np.median(seconds[1:]):.1f} s |", flush=True)


def run_command(folder: Path) -> None:
    """Run the command in a process of its own, imports and report included."""
    with TemporaryDirectory() as out:
        subprocess.run([sys.executable, "-m", "cytohebb", "run", folder, "--out", out], check=True, capture_output=True)


def saved(drawn: Any) -> None:
    """Render a plot, which is most of its time."""
    drawn.figure.savefig(BytesIO(), format="png", dpi=150)
    plt.close("all")


def simulate(n_cells: int) -> AnnData:
    """Return a simulated marrow with a DNA channel, in 40 clusters and 20 samples."""
    marrow, rng = ch.datasets.marrow_simulated(n_cells), np.random.default_rng(0)
    var = pd.concat([marrow.var, pd.DataFrame({"channel": "Ir191Di", "marker": "DNA1"}, index=["DNA1"])])
    adata = AnnData(np.column_stack([marrow.X, rng.lognormal(7, 0.1, n_cells).astype(np.float32)]), marrow.obs, var)
    samples = rng.integers(N_SAMPLES, size=n_cells)
    adata.obs["sample"], adata.obs["condition"] = pd.Categorical(samples), pd.Categorical(samples % 2)
    parts = 3 * adata.obs["gate"].cat.codes.to_numpy() + rng.integers(3, size=n_cells)
    adata.obs["cluster"] = pd.Categorical(parts % N_CLUSTERS)
    ch.pp.arcsinh(adata)
    return adata


def main() -> None:
    """Print a Markdown table of the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="FCS files for `cytohebb run`")
    parser.add_argument("--cells", type=int, default=1_000_000)
    arguments = parser.parse_args()
    plt.switch_backend("agg")

    print("| Step | Time |\n|---|---|")
    if arguments.folder:
        timed(f"`cytohebb run` on {arguments.folder.name}", lambda: run_command(arguments.folder))
    adata = simulate(arguments.cells)
    steps: dict[str, Callable[[], Any]] = {
        "`pp.clean`": lambda: ch.pp.clean(adata),
        "`tl.annotate`": lambda: ch.tl.annotate(adata, "cluster", gates="gate"),
        "`get.medians` by sample": lambda: ch.get.medians(adata, "cluster", by="sample"),
        "`get.differential_abundance`": lambda: ch.get.differential_abundance(adata, "cluster", "condition"),
        "`pl.clean`": lambda: saved(ch.pl.clean(adata)),
        "`pl.heatmap`": lambda: saved(ch.pl.heatmap(adata, "cluster")),
        "`pl.frequencies`": lambda: saved(ch.pl.frequencies(adata, "cluster")),
        "`pl.frequencies` by condition": lambda: saved(ch.pl.frequencies(adata, "cluster", condition="condition")),
        "`pl.confusion`": lambda: saved(ch.pl.confusion(adata, "gate", "cluster")),
        "`pl.biaxial` with clusters": lambda: saved(ch.pl.biaxial(adata, "CD4", "CD8", color="cluster")),
        "`pl.distributions`": lambda: saved(ch.pl.distributions(adata, "sample")),
    }
    for name, step in steps.items():
        timed(name, step)


if __name__ == "__main__":
    main()
