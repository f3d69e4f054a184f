"""Time the neighbour search against libraries, each kernel against the machine, the threads, and the start-up.

python benchmarks/kernels.py marrow.npz pbmc.npz
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from common import fastest, load, show
from threadpoolctl import threadpool_limits

import cytohebb as ch
from cytohebb.core import graph, jaccard, knn, moving
from cytohebb.core.grouping import inverse
from cytohebb.core.parallel import Workers
from cytohebb.core.rhlc import neurons
from cytohebb.core.rhlc.constants import SHORT_RANGE

K, THREADS = 30, 2
STARTUP = """
import time, anndata, numpy
start = time.perf_counter(); import cytohebb; imported = time.perf_counter()
adata = anndata.AnnData(numpy.load({path!r})["X"][:5000])
cytohebb.tl.{tool}(adata)
print(imported - start, time.perf_counter() - imported)
"""


def libraries(values: np.ndarray) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    """Yield searches that return each row's k + 1 nearest, index building included."""
    import faiss
    from pynndescent import NNDescent
    from usearch.index import Index

    def by_faiss(n_lists: int, n_probes: int) -> np.ndarray:
        index = faiss.index_factory(values.shape[1], f"IVF{n_lists},Flat")
        index.nprobe = n_probes
        index.train(values)
        index.add(values)
        return index.search(values, K + 1)[1]

    def by_usearch() -> np.ndarray:
        index = Index(ndim=values.shape[1], metric="l2sq", dtype="f32")
        index.add(np.arange(len(values)), values, threads=THREADS)
        return index.search(values, K + 1, threads=THREADS).keys

    faiss.omp_set_num_threads(THREADS)
    for n_lists, n_probes in ((300, 10), (300, 16), (600, 14), (600, 24)):
        yield f"faiss, {n_lists} lists, {n_probes} probes", partial(by_faiss, n_lists, n_probes)
    yield "pynndescent", lambda: NNDescent(values, n_neighbors=K + 1, n_jobs=THREADS).neighbor_graph[0]
    yield "usearch", by_usearch


def searches(values: np.ndarray, gates: np.ndarray, workers: Workers) -> pd.DataFrame:
    """Return the seconds and recall of each search."""

    def ours(exact: bool) -> np.ndarray:
        order, indices, _ = knn.nearest_neighbors(values, K, exact=exact, seed=0, workers=workers)
        return np.column_stack([np.arange(len(values)), order[indices][inverse(order)]])

    def distances(indices: np.ndarray) -> np.ndarray:
        return np.sort([np.linalg.norm(values[column] - values, axis=1) for column in indices.T], axis=0)[1:].T

    bounds, rows = distances(ours(exact=True))[:, -1:] * (1 + 1e-5), {}
    for name, search in [
        ("cytohebb", partial(ours, False)),
        ("cytohebb, exact", partial(ours, True)),
        *libraries(values),
    ]:
        seconds, indices = fastest(search, 2)
        recall = pd.Series((distances(indices) <= bounds).mean(axis=1))
        rows[name] = {"seconds": seconds, "recall": recall.mean(), "worst gate": recall.groupby(gates).mean().min()}
    return pd.DataFrame(rows).T


def kernel_rates(values: np.ndarray) -> pd.DataFrame:
    """Return each kernel's work per second on one thread, and its share of what the machine can do."""
    square, source, target = np.ones((2048, 2048), np.float32), np.ones(2**27, np.uint8), np.ones(2**27, np.uint8)
    with threadpool_limits(1):
        limits = {"multiply-adds": 2048**3 / fastest(lambda: square @ square)[0]}
    limits["bytes"] = 2 * len(source) / fastest(lambda: np.copyto(target, source))[0]

    one = Workers()
    indices = knn.nearest_neighbors(values, K, exact=False, seed=0, workers=one).indices
    union = graph.unite(indices, one)
    weights = jaccard.jaccard_graph(indices, union, prune=False, workers=one)
    masses, n_links = graph.strengths(weights, one), len(union.indices)
    state = neurons.start_neurons(len(values), SHORT_RANGE, (0,), one)
    synapses = neurons.wire(weights._replace(weights=weights.weights + np.float32(0.1)), one)
    # In noise of this many dimensions no tile can be skipped, so the number of multiply-adds is known.
    noise = np.random.default_rng(0).normal(size=(20_000, 40)).astype(np.float32)
    groups = np.arange(len(values), dtype=np.int32) // 4096
    kernels = {
        "distances": (
            lambda: knn.nearest_neighbors(noise, K, exact=True, seed=0, workers=one),
            20_000**2 * 40,
            "multiply-adds",
        ),
        "Jaccard": (
            lambda: jaccard.jaccard_graph(indices, union, prune=False, workers=one),
            indices.size * K * 5,
            "bytes",
        ),
        "local moving": (lambda: moving.polish(weights, masses, 0.0, groups, 1, one), n_links * 16, "bytes"),
        "neurons": (
            lambda: neurons.run(synapses, state, state.trace, SHORT_RANGE, 20, one),
            20 * n_links * 72,
            "bytes",
        ),
    }
    rates = {name: (work / fastest(run)[0], unit) for name, (run, work, unit) in kernels.items()}
    rates |= {f"machine ({unit})": (limit, unit) for unit, limit in limits.items()}
    return pd.DataFrame(
        {name: {"1e9 / s": rate / 1e9, "share": rate / limits[unit]} for name, (rate, unit) in rates.items()}
    ).T


def thread_gains(values: np.ndarray) -> pd.DataFrame:
    """Return the seconds on one and two threads."""
    table = pd.DataFrame(
        {
            threads: {
                tool.__name__: fastest(lambda tool=tool, threads=threads: tool(AnnData(values), n_jobs=threads), 5)[0]
                for tool in (ch.pp.neighbors, ch.tl.phenograph, ch.tl.rhlc)
            }
            for threads in (1, 2)
        }
    )
    return table.assign(gain=table[1] / table[2])


def start_up(path: Path) -> pd.DataFrame:
    """Return the seconds for the import and for 5,000 cells, in a first and in a later process."""
    rows = {}
    for tool in ("rhlc", "phenograph"):
        with tempfile.TemporaryDirectory() as cache:
            for process in ("first ever", "later"):
                command = [sys.executable, "-c", STARTUP.format(path=str(path), tool=tool)]
                done = subprocess.run(
                    command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, capture_output=True, check=True
                )
                rows[tool, process] = dict(zip(("import", "cluster"), map(float, done.stdout.split()), strict=True))
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[1:]] or sys.exit(__doc__)
    show("Start-up", start_up(paths[0]))
    show("Kernels", kernel_rates(load(paths[0])[0]))
    for path in paths:
        show(f"Threads on {path.stem}", thread_gains(load(path)[0]))
    with Workers(THREADS) as pool:
        for path in paths:
            show(f"Neighbours on {path.stem}", searches(*load(path), pool))
