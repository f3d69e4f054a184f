"""Run cytohebb and its peers on gated sets, and print accuracy, time by stage, peak memory and the ratios.

    pip install ".[bench]"
    python benchmarks/compare.py marrow.npz pbmc.npz [--methods rhlc phenograph scanpy flowsom]

Each method runs in its own process, warmed on 10,000 cells, from a bare matrix to labels. Memory is read on Linux only.
"""

import argparse
import contextlib
import importlib
import io
import multiprocessing
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from anndata import AnnData
from common import fastest, forget_peak, in_own_process, load, megabytes, score, show

import cytohebb as ch
from cytohebb.core.communities import modularity
from cytohebb.core.graph import Graph
from cytohebb.core.parallel import Workers


def run_rhlc(values: np.ndarray, threads: int) -> Any:
    """Run with the defaults."""
    ch.tl.rhlc(adata := AnnData(values), n_jobs=threads)
    return adata.obs["rhlc"]


def run_phenograph(values: np.ndarray, threads: int) -> Any:
    """Run with the defaults."""
    ch.tl.phenograph(adata := AnnData(values), n_jobs=threads)
    return adata.obs["phenograph"]


def run_scanpy(values: np.ndarray, threads: int) -> Any:
    """Run Jaccard weights and two iterations of Leiden."""
    import scanpy as sc

    sc.settings.n_jobs = threads
    sc.pp.neighbors(adata := AnnData(values), n_neighbors=31, method="jaccard", use="X")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    return adata.obs["leiden"]


def run_flowsom(values: np.ndarray, _threads: int, seed: int = 0, n_clusters: int = 20) -> Any:
    """Run a 10 x 10 map with metaclusters."""
    from flowsom.models import FlowSOMEstimator

    return np.asarray(
        FlowSOMEstimator(xdim=10, ydim=10, n_clusters=n_clusters, seed=seed).fit_predict(values), dtype=int
    )


def run_reference(values: np.ndarray, threads: int) -> Any:
    """Run the phenograph package with its defaults."""
    import phenograph

    return phenograph.cluster(values, k=30, n_jobs=threads)[0]


def run_parc(values: np.ndarray, threads: int) -> Any:
    """Run with the defaults."""
    import parc

    model = parc.PARC(values, num_threads=threads)
    model.run_PARC()
    return model.labels


def run_hdbscan(values: np.ndarray, _threads: int) -> Any:
    """Run with clusters of at least 50 cells."""
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=50, min_samples=10).fit_predict(values)


METHODS = {
    "rhlc": run_rhlc,
    "phenograph": run_phenograph,
    "scanpy": run_scanpy,
    "flowsom": run_flowsom,
    "reference": run_reference,
    "parc": run_parc,
    "hdbscan": run_hdbscan,
}
OUR_GRAPH = {"cytohebb._graph.finding.build_graph": "neighbours"}
STAGES = {
    "rhlc": OUR_GRAPH
    | {
        "cytohebb.core.rhlc.learn": "learning",
        "cytohebb.core.rhlc.find_assemblies": "assemblies",
        "cytohebb.core.rhlc.measure_borders": "borders",
        "cytohebb.core.rhlc.find_islands": "islands",
        "cytohebb.core.rhlc.cut_up": "cuts",
        "cytohebb.core.rhlc.find_clusters": "clusters",
        "cytohebb.core.rhlc.grow_tree": "tree",
    },
    "phenograph": OUR_GRAPH
    | {"cytohebb.tl._phenograph.jaccard_graph": "jaccard", "cytohebb.tl._phenograph.communities": "communities"},
    "scanpy": {"scanpy.pp.neighbors": "neighbours", "scanpy.tl.leiden": "communities"},
}
# Methods of a few seconds are run three times, and the fastest run counts.
REPEATS = {"rhlc": 3, "phenograph": 3, "flowsom": 3}


def timed(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
    """Wrap a function so that it notes how long each call takes."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = function(*args, **kwargs)
        times.append(time.perf_counter() - start)
        return result

    return wrapper


def measure(method: str, paths: list[Path], threads: int) -> list[dict[str, Any]]:
    """Run one method on each set."""
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method("fork", force=True)  # as the peers would find it in a script
    rows, run = [], METHODS[method]
    with contextlib.redirect_stdout(io.StringIO()):
        run(load(paths[0])[0][: 1000 if method in ("reference", "parc") else 10_000], threads)
        for path in paths:
            values, stages = load(path)[0], defaultdict(list)
            with contextlib.ExitStack() as patches:
                for target, stage in STAGES.get(method, {}).items():
                    module, name = target.rsplit(".", 1)
                    original = getattr(importlib.import_module(module), name)
                    patches.enter_context(mock.patch(target, timed(original, stages[stage])))
                forget_peak()
                seconds, labels = fastest(lambda values=values: run(values, threads), REPEATS.get(method, 1))
            row = {"set": path.stem, "method": method, "seconds": seconds, "peak MB": round(megabytes("VmHWM"))}
            rows.append(
                row | {"labels": np.asarray(labels), "stages": {key: min(times) for key, times in stages.items()}}
            )
    return rows


def exact_jaccard(values: np.ndarray) -> Graph:
    """Return the graph on which all modularities are scored."""
    ch.pp.neighbors(adata := AnnData(values), exact=True)
    ch.tl.phenograph(adata)
    weights = adata.obsp["phenograph_connectivities"]
    return Graph(weights.indptr.astype(np.int64), weights.indices, weights.data)


def main() -> None:
    """Run and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+", type=Path, help=".npz files with X and labels")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    rows = []
    for method in options.methods:
        rows += in_own_process(measure, method, options.sets, options.threads)

    for path in options.sets:
        values, truth = load(path)
        graph, own = exact_jaccard(values), [row for row in rows if row["set"] == path.stem]
        for row in own:
            labels = row.pop("labels")
            row |= score(truth, labels)
            row["modularity"] = modularity(graph, pd.factorize(labels)[0].astype(np.int32), 1, Workers())
        stages = pd.DataFrame({row["method"]: row.pop("stages") for row in own}).dropna(axis=1, how="all")
        table = pd.DataFrame(own).drop(columns="set").set_index("method")
        for ours in {"rhlc", "phenograph"} & set(table.index):
            table[f"x {ours}"] = (table["seconds"] / table.loc[ours, "seconds"]).round(1)
        show(f"{path.stem}: {len(values):,} x {values.shape[1]}", table)
        show("Seconds by stage", stages)


if __name__ == "__main__":
    main()
