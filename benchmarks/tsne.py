"""Time t-SNE against scanpy's and openTSNE's defaults, and measure how well each keeps neighbours.

    python benchmarks/tsne.py marrow.npz [--cells 20000] [--threads 2]

The file holds a matrix ``X`` that is ready to cluster, and ``labels``, with "" for ungated cells.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openTSNE
import pandas as pd
import scanpy as sc
from anndata import AnnData
from numba import get_num_threads
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import cytohebb as ch

N_PROBES = 5_000
N_WARM_UP = 5_000


def by_cytohebb(values: NDArray, threads: int) -> NDArray:
    """Run our defaults."""
    return ch.tl.tsne(AnnData(values), n_jobs=threads, copy=True).obsm["X_tsne"]


def by_scanpy(values: NDArray, threads: int) -> NDArray:
    """Run scanpy's defaults, which call scikit-learn."""
    return sc.tl.tsne(AnnData(values), use="X", n_jobs=threads, out=True)


def by_opentsne(values: NDArray, threads: int) -> NDArray:
    """Run openTSNE's defaults."""
    return np.asarray(openTSNE.TSNE(n_jobs=threads, random_state=0).fit(values))


METHODS: dict[str, Callable[[NDArray, int], NDArray]] = {
    "cytohebb": by_cytohebb,
    "openTSNE": by_opentsne,
    "scanpy": by_scanpy,
}


def nearest(points: NDArray, probes: NDArray) -> NDArray:
    """Return the 30 exact neighbours of each probe."""
    return NearestNeighbors(n_neighbors=31).fit(points).kneighbors(points[probes], return_distance=False)[:, 1:]


def main() -> None:
    """Print one row for each method."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--cells", type=int, help="use a random subsample of this size")
    parser.add_argument("--threads", type=int, default=get_num_threads())
    parser.add_argument("--peers", nargs="*", choices=list(METHODS)[1:], default=list(METHODS)[1:])
    options = parser.parse_args()

    data = np.load(options.path)
    rows = np.random.default_rng(0).permutation(len(data["X"]))[: options.cells]
    values, labels = data["X"][rows], data["labels"][rows]
    probes = np.arange(min(N_PROBES, len(values)))
    true_neighbors, gated = nearest(values, probes), labels[probes] != ""
    ch.tl.tsne(AnnData(values[:N_WARM_UP]), n_iter=3)  # loads or compiles the kernels

    results = {}
    for name in ["cytohebb", *options.peers]:
        with threadpool_limits(options.threads):
            wall, cpu = time.perf_counter(), time.process_time()
            embedding = METHODS[name](values, options.threads)
            row = {"seconds": time.perf_counter() - wall, "CPU seconds": time.process_time() - cpu}
        found = nearest(embedding, probes)
        for k in (10, 30):
            row[f"{k} neighbours kept"] = (found[:, :k, None] == true_neighbors[:, None, :k]).any(axis=2).mean()
        row["same gate"] = (labels[found[:, :10]] == labels[probes, None])[gated].mean()
        results[name] = row
    table = pd.DataFrame(results).T
    table.insert(1, "time / ours", table["seconds"] / table.loc["cytohebb", "seconds"])
    print(f"{options.path.name}: {len(values):,} cells x {values.shape[1]} markers, threads: {options.threads}")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
