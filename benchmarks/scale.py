"""Time, memory and accuracy as the cells grow in number.

    python benchmarks/scale.py marrow.npz pbmc.npz simulated [--cells 100000 1000000] [--methods rhlc flowsom]

Gated sets are enlarged as enlarge.py says. Each run is one call in a new process that was warmed on 10,000 cells.
Memory is the peak beyond what the process held before the call, and is read on Linux only.
"""

import argparse
import time
import warnings
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from tempfile import TemporaryDirectory

import compare
import numpy as np
import pandas as pd
from anndata import AnnData
from common import forget_peak, in_own_process, megabytes, rhlc, score, show
from enlarge import large_input

import cytohebb as ch


def run_sketch(values: np.ndarray, threads: int) -> np.ndarray:
    """Run RHLC without a graph of all cells."""
    return rhlc(values, sketch=True, n_jobs=threads)


def run_neighbors(values: np.ndarray, threads: int) -> np.ndarray:
    """Only build the graph, which makes one cluster of all."""
    ch.pp.neighbors(AnnData(values), n_jobs=threads)
    return np.zeros(len(values), int)


def run_transfer(values: np.ndarray, threads: int) -> pd.Series:
    """Label all cells from a tenth of them, whose labels say whether the first marker is high."""
    few = values[::10].copy()
    reference = AnnData(few, obs={"high": pd.Categorical(few[:, 0] > few[:, 0].mean())})
    ch.tl.transfer(query := AnnData(values), reference, "high", n_jobs=threads)
    return query.obs["high"]


METHODS = compare.METHODS | {"sketch": run_sketch, "neighbors": run_neighbors, "transfer": run_transfer}
OURS = ("rhlc", "sketch", "phenograph", "neighbors", "transfer")


def measure(method: str, path: Path) -> dict[str, float]:
    """Run once."""
    warnings.simplefilter("ignore")
    data = np.load(path)
    values = data["X"]
    METHODS[method](values[:10_000].copy(), 2)
    forget_peak()
    before, start = megabytes("VmRSS"), time.perf_counter()
    labels = METHODS[method](values, 2)
    cost = {"seconds": time.perf_counter() - start, "MB": round(megabytes("VmHWM") - before)}
    return cost | score(pd.Categorical.from_codes(data["gates"], range(data["gates"].max() + 1)), labels)


def main() -> None:
    """Run and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+", help='.npz files with X and labels, or "simulated"')
    parser.add_argument("--cells", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=OURS)
    parser.add_argument("--repeats", type=int, default=3, help="runs of our methods, of which the median counts")
    options = parser.parse_args()
    for name in options.sets:
        rows = {}
        for n_cells in options.cells:
            with TemporaryDirectory() as folder:
                values, gates = large_input(name, n_cells)
                np.savez(path := Path(folder, "input.npz"), X=values, gates=gates.codes)
                del values, gates
                for method in options.methods:
                    try:
                        n_runs = options.repeats if method in OURS else 1
                        runs = [in_own_process(measure, method, path) for _ in range(n_runs)]
                        rows[method, n_cells] = pd.DataFrame(runs).median()
                    except BrokenProcessPool:
                        print(f"The process of {method} died at {n_cells:,} cells.")
        table = pd.DataFrame(rows).T.sort_index()
        table["growth"] = table["seconds"] / table["seconds"].groupby(level=0).transform("first")
        show(Path(name).stem, table)


if __name__ == "__main__":
    main()
