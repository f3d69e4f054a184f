"""RHLC's accuracy on simulated shapes, single blobs and rare populations. accuracy.py runs these."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import SEEDS, VARIANTS, f_of_gates, load, rhlc, score, show
from shapes import blobs, shapes

FRESH_DRAWS = range(8000, 8005)  # none of these was looked at while the constants were chosen
KS = (15, 30, 60, 100)


def least_f(values: np.ndarray, truth: np.ndarray, **options: Any) -> float:
    """Return the lower of the unweighted and the weighted F."""
    scores = score(truth, rhlc(values, **options))
    return min(scores["unweighted_f"], scores["weighted_f"])


def on_shapes(data: Path) -> None:
    """Print the scores on the given shapes over k, and on fresh draws."""
    given = {
        (name, variant): {
            k: np.mean([least_f(*case, k=k, random_state=seed, **VARIANTS[variant]) for seed in SEEDS])
            for k in (15, 20, *range(30, 101, 10))
        }
        for name in ("rings", "shapes_8d")
        for case in [load(data / "shapes" / f"{name}.npz")]
        for variant in ("default", "paper's read-out")
    }
    show("Given shapes over k", pd.DataFrame(given).T)
    runs = pd.DataFrame(
        {"family": name, "variant": variant, "f": least_f(*case, k=k, **VARIANTS[variant])}
        for seed in FRESH_DRAWS
        for name, case in shapes(seed)
        for k, variant in itertools.product(KS, ("default", "learning off", "paper's read-out"))
    )
    runs["passed"] = runs["f"] >= 0.95
    title = f"Fresh shapes: mean F, and runs of {len(FRESH_DRAWS) * len(KS)} with F >= 0.95"
    show(title, runs.groupby(["family", "variant"], sort=False).agg({"f": "mean", "passed": "sum"}).unstack())


def on_papers_experiments(_data: Path) -> None:
    """Print the least F of the paper's read-out on fresh rings, and on the 8-D shapes with and without the sparsest."""
    rows = {}
    for seed, k in itertools.product(FRESH_DRAWS, (30, 50, 75, 100)):
        rows[k, seed] = {}
        for name, (values, truth) in itertools.islice(shapes(seed), 2):
            per_gate = f_of_gates(truth, rhlc(values, k=k, readout="components"))
            rows[k, seed][name] = per_gate.min()
        rows[k, seed]["all but the worst 8-D shape"] = per_gate.drop(per_gate.idxmin()).min()
        rows[k, seed]["the worst"] = per_gate.idxmin()
    table = pd.DataFrame.from_dict(rows, orient="index")
    show("The paper's read-out: the least F of any shape, by k", table.groupby(level=0).min(numeric_only=True))
    show(f"Runs of {len(table)} that reach 0.95", (table.drop(columns="the worst") >= 0.95).sum())
    show("The worst 8-D shape", table["the worst"].value_counts())


def on_blobs(_data: Path) -> None:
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
    for n_markers, seed in itertools.product((2, 13, 40), FRESH_DRAWS[:3]):
        rng = np.random.default_rng(seed)
        values, direction = rng.normal(size=(100_000, n_markers)), rng.normal(size=n_markers)
        values[:50] += 7 * direction / np.linalg.norm(direction)
        labels = rhlc(values)
        rare[n_markers, seed] = max(
            2 * sum(labels[:50] == name) / (50 + sum(labels == name)) for name in set(labels[:50])
        )
    show("F of 50 cells, 7 standard deviations from 100,000 (markers x draw)", pd.Series(rare).unstack())
