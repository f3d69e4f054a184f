"""What the clustering benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

import cytohebb as ch

SCORES = ["unweighted_f", "weighted_f", "matched_f"]


def load(path: Path) -> tuple[NDArray[np.float32], NDArray[np.str_]]:
    """Read ``X`` and ``labels`` ("" where ungated) from an .npz file."""
    data = np.load(path)
    return data["X"].astype(np.float32), data["labels"]


def score(truth: Any, clusters: Any) -> dict[str, float]:
    """Return the three F-measures and the number of clusters. Cells labelled -1 are in no cluster."""
    clusters = pd.Series(np.asarray(clusters)).astype(str).replace("-1", "unassigned")
    adata = AnnData(obs={"truth": np.asarray(truth), "found": clusters.to_numpy()})
    ch.tl.fmeasure(adata, "truth", "found")
    return adata.uns["fmeasure"]["summary"].loc["found", SCORES].to_dict() | {"clusters": clusters.nunique()}


def fastest(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the least seconds of several calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    """Print a table."""
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)
