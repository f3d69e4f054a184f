"""RHLC's accuracy beside FlowSOM and PhenoGraph, as means of three seeds, from bare matrices with the defaults.

python benchmarks/accuracy.py DATA [gates noise panels tree stability ablation left-out shapes paper blobs]
"""

import argparse
import itertools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from accuracy_simulated import on_blobs, on_papers_experiments, on_shapes
from anndata import AnnData
from common import SEEDS, VARIANTS, f_of_gates, in_own_process, load, rhlc, score, show
from compare import run_flowsom
from real_sets import LINEAGE_MARKERS, LINEAGES, bcrxl, gated_sets, lineages_of, study_of, whole_marrow, with_noise
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch
from cytohebb.core.rhlc import constants

METHODS: dict[str, Callable[[np.ndarray, int], Any]] = {
    "RHLC": lambda values, seed: rhlc(values, random_state=seed),
    "FlowSOM": lambda values, seed: run_flowsom(values, 2, seed),
    "PhenoGraph": lambda values, seed: ch.tl.phenograph(AnnData(values), random_state=seed, copy=True).obs[
        "phenograph"
    ],
}
# The constants that move the clusters most, and the factor by which each is varied either way
VARIED = dict.fromkeys(("BLUR_OF_SCALE", "BLUR_OF_LINE", "MARGIN", "MARGIN_AT_THRESHOLD", "PILE_WIDTH"), 1.3)
VARIED |= {"PROMINENCE": 2, "SEPARATION_POWER": 1.3, "SHARE_POWER": 1.3, "DIP_WEIGHT": 1.3, "RECLAIM_MARGIN": 2}
N_SETTINGS = 24


def over_seeds(measure: Callable[..., Any], *arguments: Any) -> Any:
    """Average a number, or a dict of them."""
    runs = [measure(*arguments, seed) for seed in SEEDS]
    return np.mean(runs) if np.isscalar(runs[0]) else pd.DataFrame(runs).mean()


def show_with_mean(title: str, rows: dict[str, Any]) -> None:
    """Print a row for each set, and their mean."""
    table = pd.DataFrame(rows).T
    show(title, pd.concat([table, table.mean().to_frame("mean").T]))


def scores_of(method: str, values: np.ndarray, truth: np.ndarray, seed: int) -> dict[str, float]:
    """Cluster and score."""
    labels = np.asarray(METHODS[method](values, seed))
    return score(truth, labels) | {"smallest": np.unique(labels, return_counts=True)[1].min()}


def on_gates(data: Path) -> None:
    """Print the scores on the eleven sets, on FlowCAP's samples, and on a study that had no part in the design."""
    for method in METHODS:
        show_with_mean(method, {name: over_seeds(scores_of, method, *case) for name, case in gated_sets(data).items()})
    if not (path := data / "batches" / "multicenter.npz").exists():
        return
    values, truth = load(path)
    batches = np.load(path)["batch"]
    groups = {
        "flowcap_gvhd": [load(path) for path in sorted((data / "whole" / "flowcap_gvhd").glob("*.npz"))],
        "multicenter": [(values[batches == batch], truth[batches == batch]) for batch in np.unique(batches)],
    }
    rows = {
        (name, method): pd.DataFrame([over_seeds(scores_of, method, *case) for case in cases]).mean()
        for (name, cases), method in itertools.product(groups.items(), METHODS)
    }
    show("Each sample or batch alone", pd.DataFrame(rows).T)


def on_noise(data: Path) -> None:
    """Print the mean F with 15 more markers that are pure noise."""

    def f(method: str, kind: str, values: np.ndarray, truth: np.ndarray, seed: int) -> float:
        return scores_of(method, with_noise(values, kind, seed), truth, seed)["unweighted_f"]

    columns = list(itertools.product(("RHLC", "FlowSOM"), ("Gaussian", "skewed")))
    rows = {name: {key: over_seeds(f, *key, *case) for key in columns} for name, case in gated_sets(data).items()}
    show_with_mean("Mean F with noise markers", rows)


def on_whole_panels(data: Path) -> None:
    """Print the scores with real state markers. In bcrxl, each cluster counts for the lineage that it has most of."""
    case = whole_marrow(data)
    show(
        "The marrow on 35 markers", pd.DataFrame({method: over_seeds(scores_of, method, *case) for method in METHODS}).T
    )
    cells, truth = bcrxl(data)

    def apart(method: str, values: np.ndarray, seed: int) -> dict[str, float]:
        labels = pd.Series(np.asarray(METHODS[method](values, seed)))
        majority = pd.crosstab(truth, labels).drop(index="").idxmax()
        f = f_of_gates(truth, labels.map(majority))
        return {**f, "mean": f.mean(), "clusters": len(majority), "largest": labels.value_counts(normalize=True).max()}

    rows = {
        (method, len(markers)): over_seeds(apart, method, cells[markers].to_numpy())
        for method, markers in itertools.product(METHODS, (LINEAGE_MARKERS, list(cells)))
    }
    show("bcrxl: F of the lineages, by the number of markers", pd.DataFrame(rows).T)


def best_nodes(adata: AnnData, truth: np.ndarray) -> pd.Series:
    """Return each gate's best F against any cluster at any cut of the tree."""
    parents = adata.uns["rhlc"]["hierarchy"]["parents"]
    table = pd.crosstab(adata.obs["rhlc_leaf"].to_numpy(), truth).drop(columns="", errors="ignore")
    counts = table.reindex(range(len(parents)), fill_value=0).to_numpy(copy=True)
    nodes = list(counts.copy())
    for leaf in range(len(parents) - 1, 0, -1):
        counts[parents[leaf]] += counts[leaf]
        nodes.append(counts[parents[leaf]].copy())
    return pd.Series((2 * np.array(nodes) / np.add.outer(np.sum(nodes, axis=1), counts[0])).max(axis=0), table.columns)


def on_tree(data: Path) -> None:
    """Print how well the tree's best nodes fit the gates, and its top the lineages."""

    def measure(name: str, values: np.ndarray, truth: np.ndarray, seed: int) -> dict[str, float]:
        ch.tl.rhlc(adata := AnnData(values), random_state=seed)
        row = {"best node": best_nodes(adata, truth).mean()}
        for n_clusters in (5, 7, 10) if name in LINEAGES else ():
            ch.tl.recut(adata, n_clusters=n_clusters)
            labels, lineages = adata.obs["rhlc"].astype(str), lineages_of(name, truth)
            majority = pd.crosstab(lineages, labels.to_numpy()).drop(index="", errors="ignore").idxmax()
            row[f"lineages at {n_clusters}"] = f_of_gates(lineages, labels.map(majority)).mean()
            row[f"smallest of {n_clusters}"] = labels.value_counts().min()
        return row

    show_with_mean("The tree", {name: over_seeds(measure, name, *case) for name, case in gated_sets(data).items()})
    values, truth = load(data / "whole" / "nilsson_rare.npz")
    truth = np.where(truth == "", "other", truth)

    def stem_cells(seed: int) -> dict[str, float]:
        ch.tl.rhlc(adata := AnnData(values), random_state=seed)
        return {
            "RHLC": f_of_gates(truth, adata.obs["rhlc"])["HSC"],
            "RHLC, best node": best_nodes(adata, truth)["HSC"],
            "FlowSOM, 40 metaclusters": f_of_gates(truth, run_flowsom(values, 2, seed, 40))["HSC"],
        }

    show("nilsson_rare: F of the stem cells among all cells", over_seeds(stem_cells))


def on_stability(data: Path) -> None:
    """Print the least ARI between runs."""
    rows = {}
    for name, (values, _) in gated_sets(data).items():
        runs = [rhlc(values, random_state=seed) for seed in SEEDS]
        orders = [np.random.default_rng(seed).permutation(len(values)) for seed in SEEDS]
        rows[name] = {
            "seeds": min(adjusted_rand_score(*pair) for pair in itertools.combinations(runs, 2)),
            "row orders": min(adjusted_rand_score(runs[0][order], rhlc(values[order])) for order in orders),
        }
    show_with_mean("Least ARI between runs", rows)


def on_ablation(data: Path) -> None:
    """Print the mean F of each variant."""

    def f(values: np.ndarray, truth: np.ndarray, seed: int) -> dict[str, float]:
        return {
            name: f_of_gates(truth, rhlc(values, random_state=seed, **options)).mean()
            for name, options in VARIANTS.items()
        }

    show_with_mean("Ablation", {name: over_seeds(f, *case) for name, case in gated_sets(data).items()})


def with_constants(setting: dict[str, float], sets: dict[str, Any]) -> dict[str, float]:
    """Return each set's F. Kernels hold the constants, so this needs a process in which none is compiled yet."""
    with mock.patch.multiple(constants, **setting):
        return {name: f_of_gates(truth, rhlc(values)).mean() for name, (values, truth) in sets.items()}


def on_left_out_studies(data: Path) -> None:
    """Score each study with the best, on the other studies, of some random settings. The default is none of them."""
    rng, sets, rows = np.random.default_rng(0), gated_sets(data), []
    for _ in range(N_SETTINGS):
        setting = {name: getattr(constants, name) * factor ** rng.uniform(-1, 1) for name, factor in VARIED.items()}
        with TemporaryDirectory() as kernels, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=kernels):
            rows.append(in_own_process(with_constants, setting, sets))
    table, results = pd.DataFrame(rows), {}
    for name in sets:
        best = table[[other for other in sets if study_of(other) != study_of(name)]].mean(axis=1).idxmax()
        results[name] = {"study left out": table.loc[best, name], "any setting": table[name].mean()}
    show_with_mean("Mean F with other constants, one seed", results)


PARTS = {
    "gates": on_gates,
    "noise": on_noise,
    "panels": on_whole_panels,
    "tree": on_tree,
    "stability": on_stability,
    "ablation": on_ablation,
    "left-out": on_left_out_studies,
    "shapes": on_shapes,
    "paper": on_papers_experiments,
    "blobs": on_blobs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that CYTOHEBB_TEST_DATA names for the tests")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="by default, all")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        PARTS[part](arguments.data)
