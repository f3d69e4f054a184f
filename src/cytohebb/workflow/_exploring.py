"""What a page needs to explore a run: some of its cells, and its results as plain data.

``report/script/types.d.ts`` describes each field.
"""

import base64
import hashlib
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .. import get
from .._panel.channels import antigen_names
from .._store.gating import chain_of, read_gating
from .._store.groups import cell_weights
from .._store.labels import UNASSIGNED
from .._store.scales import find_scale
from .._utils.layers import dense_block, obs_of
from ..pl._style import group_colors, shown_range, ticks_in_units
from ._findings import FDR, abundance_in_words, state_in_words
from ._lineages import Branching
from ._results import MAP, Results

# The page gets a byte for each marker of so many cells, and some more of each small leaf.
_MOST_CELLS, _MOST_VALUES, _CELLS_PER_LEAF, _CELLS_PER_CLUSTER = 50_000, 1_800_000, 25, 150
_MOST_MEDIANS, _MISSING = 1_500_000, 255
_N_LABELS = 6


def _packed(values: Any, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def _rounded(values: Any, decimals: int = 3) -> list[Any]:
    numbers = np.asarray(values, np.float64)
    return np.where(np.isfinite(numbers), numbers.round(decimals), np.array(None)).tolist()


def _levels(values: NDArray[np.floating], markers: list[dict[str, Any]], top: int = 255) -> NDArray[np.floating]:
    """Put values, with the markers last, on the 256 levels of their axes."""
    lows, highs = (np.array([marker[end] for marker in markers]) for end in ("low", "high"))
    return np.rint((values - lows) * (255 / (highs - lows))).clip(0, top)


def _is_mapped(cells: AnnData) -> NDArray[np.bool_]:
    return np.isfinite(np.asarray(cells.obsm[MAP])[:, 0])


def _draw(cells: AnnData, tree: Branching, n_markers: int) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """Return the mapped rows and then random ones, and the cells that each stands for."""
    order, is_mapped = np.random.default_rng(0).permutation(cells.n_obs), _is_mapped(cells)
    leaves = pd.Series(tree.leaves[order])
    is_drawn = np.arange(cells.n_obs) < min(_MOST_CELLS, _MOST_VALUES // n_markers)
    for groups, least in ((leaves, _CELLS_PER_LEAF), (np.append(tree.clusters, -1)[leaves], _CELLS_PER_CLUSTER)):
        is_drawn |= leaves.groupby(groups).cumcount().to_numpy() < least
    rows = np.r_[np.flatnonzero(is_mapped), order[is_drawn & ~is_mapped[order]]]
    weights, own = cell_weights(cells), tree.leaves[rows]
    return rows, weights[rows] * np.bincount(tree.leaves, weights)[own] / np.bincount(own, weights[rows])[own]


def _marker(cells: AnnData, column: int, name: str, values: NDArray[np.floating]) -> dict[str, Any]:
    low, high = shown_range(values)
    dim, bright = np.quantile(finite, [0.01, 0.995]) if len(finite := values[np.isfinite(values)]) else (0, 0)
    ticks, labels, _ = ticks_in_units(find_scale(cells, column), (low, high), _N_LABELS)
    ends = {"low": low, "high": high, "dim": float(dim), "bright": float(bright if bright > dim else high)}
    return {"name": name, "ticks": _rounded(ticks), "labels": labels} | ends


def _counts(results: Results, tree: Branching, samples: pd.Index) -> np.ndarray:
    """Count leaves by samples. A sketch's estimates are scaled to each population's true count in each sample."""
    cells, n_leaves = results.cells, len(tree.parents) + 1
    places = tree.leaves * len(samples) + cells.obs["sample"].cat.set_categories(samples).cat.codes.to_numpy(np.int64)
    counts = np.bincount(places, cell_weights(cells), n_leaves * len(samples)).reshape(n_leaves, -1)
    numbers = np.array([*results.model.fitted.clusters, UNASSIGNED])[[*tree.clusters, -1]]
    members = results.model.populations | {UNASSIGNED: [UNASSIGNED]}
    for name, true in results.counts.items():
        own = np.isin(numbers, members[str(name)])
        shares = counts[own] + 1e-9 * (counts[own].sum(axis=1, keepdims=True) + 1)  # where the sketch has none
        counts[own] = shares / shares.sum(axis=0) * true.reindex(samples, fill_value=0).to_numpy()
    return counts


def _grouping(cells: AnnData, column: str, rows: NDArray[np.intp], first: str | None = None) -> dict[str, Any]:
    """Return the groups of some rows, with their colours. Rows without one get -1."""
    colors = group_colors(cells, column)
    values = obs_of(cells)[column].iloc[rows].astype(object).map(str, na_action="ignore")
    names = sorted((name for name in colors if name in set(values.unique())), key=lambda name: name != first)
    codes = pd.Index(names, dtype=object).get_indexer(pd.Index(values, dtype=object))
    return {"title": column, "names": names, "colors": [colors[name] for name in names], "codes": codes.tolist()}


def _conditions(results: Results, samples: pd.Index) -> dict[str, Any] | None:
    if (column := results.record.design.condition) is None:
        return None
    tally, tests = results.tally, results.tables.get("differential_abundance", pd.DataFrame())
    rows = pd.Series(np.arange(tally.n_obs)).groupby(tally.obs["sample"].astype(str).to_numpy()).first()[samples]
    groups = _grouping(tally, column, rows.to_numpy(), next(map(str, tests.get("reference", ())), None))
    if -1 in groups["codes"]:
        groups["codes"] = [len(groups["names"]) if code < 0 else code for code in groups["codes"]]
        groups |= {"names": [*groups["names"], "none"], "colors": [*groups["colors"], "#8c959f"]}
    return groups


def _populations(results: Results, columns: list[int]) -> list[dict[str, Any]]:
    cells, places = results.cells, {number: place for place, number in enumerate(results.model.fitted.clusters)}
    populations: dict[str, dict[str, Any]] = {
        name: {"name": name, "clusters": [places[n] for n in own], "gates": [], "purity": ""}
        | {"abundance": [], "changes": {}}
        for name, own in results.model.populations.items()
    }
    if "gating" in cells.uns:
        gates, summary = read_gating(cells, "gating")
        for name, row in summary.iterrows():
            populations[str(name)]["purity"] = f"Purity {row['purity']:.0%}, yield {row['yield']:.0%}."
            populations[str(name)]["gates"] = [
                dict(zip("xy", map(columns.index, gate.columns), strict=True), corners=_rounded(gate.corners))
                for gate in chain_of(gates, int(row["gate"]))
            ]
    if (tests := results.tables.get("differential_abundance")) is not None:
        for test in tests[tests["cluster"].isin(populations)].dropna(subset="fdr").itertuples():
            populations[str(test.cluster)]["abundance"].append(f"It is {abundance_in_words(test)}.")
        state, markers = results.tables["differential_state"], list(cells.var_names[columns])
        for test in state[state["fdr"] < FDR].sort_values("fdr").drop_duplicates(["cluster", "marker"]).itertuples():
            populations[str(test.cluster)]["changes"][markers.index(test.marker)] = f"* {state_in_words(test)}."
    return list(populations.values())


def _state(results: Results, names: list[str], markers: list[dict[str, Any]], samples: pd.Index) -> dict[str, Any]:
    """Return the medians of the state markers, or of all if there are none, those that change first."""
    populations, tests = list(results.model.populations), results.tables.get("differential_state")
    shown = [name for name in names if name not in results.model.markers] or names
    if tests is not None and len(tests):
        shown = list(tests.groupby("marker", observed=True)["fdr"].min().sort_values(kind="stable").index)
    places = sorted(map(names.index, shown[: max(1, _MOST_MEDIANS // (len(populations) * len(samples)))]))
    table = results.tables["medians_by_sample"][[names[place] for place in places]]
    medians = table.reindex(pd.MultiIndex.from_product([populations, samples])).to_numpy()
    levels = np.nan_to_num(_levels(medians, [markers[place] for place in places], _MISSING - 1), nan=_MISSING)
    return {"markers": places, "medians": _packed(levels.reshape(len(populations), len(samples), -1).mT, "u1")}


def exploration(results: Results) -> dict[str, Any]:
    """Return the data of the report's page."""
    cells, model, design = results.cells, results.model, results.record.design
    names, tree = model.fitted.recipe.markers.types_first, Branching.of(cells, model)
    columns, antigens = cells.var_names.get_indexer(pd.Index(names)).tolist(), antigen_names(cells)
    rows, weights = _draw(cells, tree, len(columns))
    values = dense_block(cells.X, rows, columns)
    markers = [_marker(cells, column, antigens[column], own) for column, own in zip(columns, values.T, strict=True)]
    medians = results.tables["medians"] if not model.is_named else get.medians(cells, model.fitted.method)
    clusters = [
        {
            "id": number,
            "name": "discard" if each.name == UNASSIGNED else each.name,
            "description": each.description,
            "suggestion": each.cell_type,
            "color": each.color,
            "medians": _rounded(medians.reindex([number])[names].iloc[0], 2),
        }
        for number, each in model.fitted.clusters.items()
    ]
    samples = pd.Index(results.counts.index.astype(str))
    mapped = rows[: _is_mapped(cells).sum()]
    places = np.asarray(cells.obsm[MAP])[mapped]
    places = 0.015 + 0.97 * (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-9)
    return {
        "id": hashlib.sha256(repr((results.record.title, model.fitted.clusters)).encode()).hexdigest()[:16],
        "markers": markers,
        "nTypeMarkers": len(model.markers),
        "clusters": clusters,
        "populations": _populations(results, columns),
        "tree": {"parents": tree.parents, "clusters": tree.clusters, "sides": tree.sides, "nClusters": len(clusters)},
        "cells": {
            "levels": _packed(np.nan_to_num(_levels(values, markers)).T, "u1"),
            "leaves": _packed(tree.leaves[rows], "<u2"),
            "weights": _packed(weights, "<f4"),
        },
        "map": {
            "x": _rounded(places[:, 0]),
            "y": _rounded(places[:, 1]),
            "colorings": [_grouping(cells, column, mapped) for column in design.groupings if column in cells.obs],
        },
        "samples": list(samples),
        "conditions": _conditions(results, samples),
        "counts": _packed(_counts(results, tree, samples), "<f4"),
        "state": _state(results, names, markers, samples),
    }
