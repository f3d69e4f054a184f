"""What the benchmarks share."""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

import cytohebb as ch

SCORES = ["unweighted_f", "weighted_f", "matched_f"]
SEEDS = range(3)
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "learning off": {"n_epochs": 0},
    "paper's read-out": {"readout": "components"},
}


def load(path: Path) -> tuple[NDArray[np.float32], NDArray[np.str_]]:
    """Read ``X`` and ``labels`` ("" where ungated) from an .npz file."""
    data = np.load(path)
    return data["X"].astype(np.float32), data["labels"]


def score(truth: Any, clusters: Any) -> dict[str, float]:
    """Return the three F-measures and the number of clusters. Cells labelled -1 are in no cluster."""
    clusters = pd.Categorical(clusters).rename_categories(lambda name: "unassigned" if str(name) == "-1" else str(name))
    adata = AnnData(obs={"truth": pd.Categorical(truth), "found": clusters})
    ch.tl.fmeasure(adata, "truth", "found")
    return adata.uns["fmeasure"]["summary"].loc["found", SCORES].to_dict() | {"clusters": len(clusters.unique())}


def f_of_gates(truth: Any, clusters: Any) -> pd.Series:
    """Return each gate's best F against any cluster. Ungated cells do not count."""
    shared = pd.crosstab(np.asarray(truth), np.asarray(clusters)).drop(index="", errors="ignore")
    f = 2 * shared / np.add.outer(shared.sum(axis=1).to_numpy(), shared.sum().to_numpy())
    return f.drop(columns="unassigned", errors="ignore").max(axis=1)


def rhlc(values: np.ndarray, **options: Any) -> np.ndarray:
    """Return the labels."""
    ch.tl.rhlc(adata := AnnData(values.astype(np.float32, copy=False)), **options)
    return adata.obs["rhlc"].to_numpy()


def fastest(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the least seconds of several calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def megabytes(field: str) -> float:
    """Read a figure of this process's memory, on Linux: "VmRSS" for now, "VmHWM" for the peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def forget_peak() -> None:
    """Start measuring the peak from here."""
    Path("/proc/self/clear_refs").write_text("5")


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    """Print a table."""
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or all, on its folder of data."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    arguments = parser.parse_args()
    for name in arguments.parts or by_name:
        by_name[name](arguments.data)
