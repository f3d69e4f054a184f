"""``tl.rhlc`` beside FlowSOM on every real set of 40,000 cells or more, and on three enlarged to a million.

    python benchmarks/speed.py DATA [--earlier FOLDER]

The folder holds the package of an earlier version, as ``src`` of its checkout does. Each method has a process of its
own, which is warmed first. The methods take turns on each set, and the fastest of a few calls counts.
"""

import argparse
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import f_of_gates, fastest, load, rhlc, show
from compare import run_flowsom
from enlarge import enlarge
from real_sets import bcrxl

METHODS = {
    "rhlc": partial(rhlc, n_jobs=2),
    "sketch": partial(rhlc, n_jobs=2, sketch=True),
    "one thread": partial(rhlc, n_jobs=1),
    "FlowSOM": partial(run_flowsom, _threads=2),
}
LEAST_CELLS, MANY_CELLS, ENLARGED = 40_000, 1_000_000, ("activation", "marrow", "pbmc")


def measure(method: str, values: np.ndarray, repeats: int) -> tuple[float, np.ndarray]:
    """Return the seconds and the labels."""
    warnings.simplefilter("ignore")
    return fastest(partial(METHODS.get(method, METHODS["rhlc"]), values), repeats)


def main() -> None:
    """Run and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--earlier")
    options = parser.parse_args()
    sets = {path.stem: load(path) for path in sorted(options.data.glob("*/*.npz"))}
    sets = {name: case for name, case in sets.items() if len(case[0]) >= LEAST_CELLS}
    if (options.data / "studies" / "bcrxl").is_dir():
        cells, lineages = bcrxl(options.data)
        sets["bcrxl"] = cells.to_numpy(np.float32), lineages
    for name in [name for name in ENLARGED if name in sets]:
        values, sources = enlarge(sets[name][0], MANY_CELLS)
        sets[f"{name}, enlarged"] = values, sets[name][1][sources]

    seconds, scores, processes = {}, {}, {}
    with ExitStack() as stack:
        for method in [*METHODS, *["earlier"] * bool(options.earlier)]:
            processes[method] = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            with mock.patch.object(sys, "path", [options.earlier] * (method == "earlier") + sys.path):
                processes[method].submit(measure, method, sets["marrow"][0][::5], 1).result()
        for name, (values, truth) in sets.items():
            seconds[name], scores[name] = {"cells": len(values), "markers": values.shape[1]}, {}
            for method, process in processes.items():
                repeats = 1 if method == "FlowSOM" else 2 if len(values) >= MANY_CELLS else 5
                seconds[name][method], labels = process.submit(measure, method, values, repeats).result()
                scores[name][method] = f_of_gates(truth, labels).mean()
    show("Seconds", table := pd.DataFrame(seconds).T)
    ratios = table[list(processes)[2:]].div(table["rhlc"], axis="index")
    ratios["FlowSOM over the sketch"] = table["FlowSOM"] / table["sketch"]
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    show("Times as long as tl.rhlc", ratios)
    show("F", pd.DataFrame(scores).T.drop(columns="one thread"))


if __name__ == "__main__":
    main()
