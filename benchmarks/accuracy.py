"""RHLC's accuracy on gates, shapes, single blobs and rare populations, with its ablation.

python benchmarks/accuracy.py --gated marrow.npz pbmc.npz ... --shapes rings.npz shapes_8d.npz
"""

import argparse
import itertools
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from anndata import AnnData
from common import SCORES, load, score, show
from shapes import blobs, shapes
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch
from cytohebb.core.rhlc import cuts

SEEDS = range(3)
FRESH_DRAWS = range(100, 105)  # none of these was looked at while the constants were chosen
KS = (15, 30, 60, 100)
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "learning off": {"n_epochs": 0},
    "islands only": {"resolution": 1e-9},
    "paper's read-out": {"readout": "components"},
}
GRID = {"SEPARATION": (0.5, 0.75, 1.1), "BLUR_OF_CLUSTER": (0.05, 0.07, 0.1)}


def rhlc(values: np.ndarray, **options: Any) -> np.ndarray:
    """Return the labels."""
    ch.tl.rhlc(adata := AnnData(values.astype(np.float32)), **options)
    return adata.obs["rhlc"].to_numpy()


def mean_scores(sets: dict[str, Any], **options: Any) -> pd.DataFrame:
    """Return each set's scores, averaged over the seeds."""
    runs = {
        (name, seed): score(truth, rhlc(values, random_state=seed, **options))
        for (name, (values, truth)), seed in itertools.product(sets.items(), SEEDS)
    }
    return pd.DataFrame(runs).T.groupby(level=0, sort=False).mean()


def on_gates(sets: dict[str, Any]) -> None:
    """Print the scores, the ablation, the stability, and the scores with constants chosen on the other sets."""
    for variant, options in VARIANTS.items():
        table = mean_scores(sets, **options)
        show(f"Gates: {variant}", pd.concat([table, table.mean().to_frame("mean").T]))

    agreement = {}
    for name, (values, _) in sets.items():
        runs = [rhlc(values, random_state=seed) for seed in SEEDS]
        orders = [np.random.default_rng(seed).permutation(len(values)) for seed in SEEDS]
        agreement[name] = {
            "seeds": min(adjusted_rand_score(*pair) for pair in itertools.combinations(runs, 2)),
            "row orders": min(adjusted_rand_score(runs[0][order], rhlc(values[order])) for order in orders),
        }
    show("Least ARI between runs", pd.DataFrame(agreement).T)

    tables = {}
    for setting in itertools.product(*GRID.values()):
        with mock.patch.multiple(cuts, **dict(zip(GRID, setting, strict=True))):
            tables[setting] = mean_scores(sets)[SCORES]
    left_out = {}
    for name in sets:
        best = max(tables, key=lambda setting: tables[setting]["unweighted_f"].drop(name).mean())
        left_out[name] = tables[best].loc[name].to_dict() | dict(zip(GRID, best, strict=True))
    table = pd.DataFrame(left_out).T
    show("Gates: constants chosen without the set", pd.concat([table, table[SCORES].mean().to_frame("mean").T]))


def least_f(values: np.ndarray, truth: np.ndarray, **options: Any) -> float:
    """Return the lower of the unweighted and the weighted F."""
    scores = score(truth, rhlc(values, **options))
    return min(scores["unweighted_f"], scores["weighted_f"])


def on_shapes(paths: list[Path]) -> None:
    """Print the scores on the given shapes over k, and on fresh draws."""
    every_k = range(15, 101, 5)
    for variant in ("default", "paper's read-out"):
        given = {
            path.stem: {
                k: np.mean([least_f(*load(path), k=k, random_state=seed, **VARIANTS[variant]) for seed in SEEDS])
                for k in every_k
            }
            for path in paths
        }
        show(f"Given shapes over k: {variant}", pd.DataFrame(given).T)
    runs = pd.DataFrame(
        {"family": name, "variant": variant, "f": least_f(*case, k=k, **VARIANTS[variant])}
        for seed in FRESH_DRAWS
        for name, case in shapes(seed)
        for k, variant in itertools.product(KS, ("default", "learning off", "paper's read-out"))
    )
    runs["passed"] = runs["f"] >= 0.95
    title = f"Fresh shapes: mean F, and runs of {len(FRESH_DRAWS) * len(KS)} with F >= 0.95"
    show(title, runs.groupby(["family", "variant"], sort=False).agg({"f": "mean", "passed": "sum"}).unstack())


def on_blobs() -> None:
    """Print how often one population stays one cluster, and how well 50 cells are found among 100,000."""
    runs = pd.DataFrame(
        {"blob": name, "cells": n_cells, "markers": n_markers, "whole": len(set(rhlc(values))) == 1}
        for n_cells, n_draws in ((1000, 5), (20_000, 2), (300_000, 1))
        for n_markers, seed in itertools.product((2, 5, 13, 40), FRESH_DRAWS[:n_draws])
        for name, values in blobs(seed, (n_cells, n_markers))
    )
    show("Single blobs that stay whole", runs.groupby("blob")["whole"].agg(["sum", "count"]))
    show("Those that do not", runs[~runs["whole"]])
    rare = {}
    for n_markers, seed in itertools.product((2, 13, 40), SEEDS):
        rng = np.random.default_rng(seed)
        values, direction = rng.normal(size=(100_000, n_markers)), rng.normal(size=n_markers)
        values[:50] += 7 * direction / np.linalg.norm(direction)
        labels = rhlc(values)
        rare[n_markers, seed] = max(
            2 * sum(labels[:50] == name) / (50 + sum(labels == name)) for name in set(labels[:50])
        )
    show("F of 50 cells, 7 standard deviations from 100,000 (markers x seed)", pd.Series(rare).unstack())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gated", nargs="*", type=Path, default=[])
    parser.add_argument("--shapes", nargs="*", type=Path, default=[])
    arguments = parser.parse_args()
    on_blobs()
    on_shapes(arguments.shapes)
    if arguments.gated:
        on_gates({path.stem: load(path) for path in arguments.gated})
