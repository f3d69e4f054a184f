"""Label held-out cells with ``tl.transfer``, and with a vote of 30 neighbours from faiss and pynndescent.

    python benchmarks/transfer.py marrow.npz [more.npz ...]

A random half of the gated cells is the reference. Times include building the index, and are the fastest of three.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from anndata import AnnData
from common import fastest, load, show
from pynndescent import NNDescent
from sklearn.metrics import f1_score

import cytohebb as ch

K, THREADS = 30, 2


def by_cytohebb(known: np.ndarray, gates: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Run with the defaults. Unassigned cells count as wrong."""
    ch.tl.transfer(query := AnnData(new), AnnData(known, obs={"gate": pd.Categorical(gates)}), "gate", n_jobs=THREADS)
    return query.obs["gate"].cat.codes.to_numpy()


def vote(nearest: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Return the most common gate in each row of neighbours."""
    n_gates = gates.max() + 1
    pairs = (np.arange(len(nearest))[:, None] * n_gates + gates[nearest])[nearest >= 0]
    return np.bincount(pairs, minlength=len(nearest) * n_gates).reshape(-1, n_gates).argmax(axis=1)


def by_faiss(kind: str, n_probes: int, known: np.ndarray, gates: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Search one of faiss's indices."""
    index = faiss.index_factory(known.shape[1], kind)
    index.train(known)
    index.add(known)
    if n_probes:
        index.nprobe = n_probes
    return vote(index.search(new, K)[1], gates)


def by_pynndescent(known: np.ndarray, gates: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Search with the defaults."""
    return vote(NNDescent(known, n_jobs=THREADS, parallel_batch_queries=True).query(new, K)[0], gates)


METHODS: dict[str, Callable[..., np.ndarray]] = {
    "cytohebb": by_cytohebb,
    "faiss, exact": partial(by_faiss, "Flat", 0),
    "faiss, 100 lists, 4 probes": partial(by_faiss, "IVF100,Flat", 4),
    "faiss, 200 lists, 8 probes": partial(by_faiss, "IVF200,Flat", 8),
    "faiss, HNSW": partial(by_faiss, "HNSW32", 0),
    "pynndescent": by_pynndescent,
}


def main() -> None:
    """Print the mean F over the gates, the share of right labels, and the time."""
    faiss.omp_set_num_threads(THREADS)
    for path in map(Path, sys.argv[1:]):
        values, labels = load(path)
        values, gates = values[labels != ""], pd.factorize(labels[labels != ""])[0]
        is_known = np.random.default_rng(1).random(len(values)) < 0.5
        rows = {}
        for name, method in METHODS.items():
            seconds, found = fastest(partial(method, values[is_known], gates[is_known], values[~is_known]))
            truth = gates[~is_known]
            mean_f = f1_score(truth, found, labels=np.unique(truth), average="macro")
            rows[name] = {"F": mean_f, "right": np.mean(found == truth), "seconds": seconds}
            rows[name]["unassigned"] = np.mean(found > gates.max())
        table = pd.DataFrame(rows).T
        show(path.stem, table.assign(ratio=table["seconds"] / table.loc["cytohebb", "seconds"]))


if __name__ == "__main__":
    main()
