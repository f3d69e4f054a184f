"""From labelled cells and their tally to all that a run has found."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, tl
from .._panel.channels import select_channels
from .._store.groups import TALLY, without_discarded
from .._store.labels import UNASSIGNED, is_storable
from .._store.record import DECLARED_READY
from .._store.results import Target
from .._utils.layers import obs_of, var_of
from ..cohort._labelling import POPULATION
from ..io._panel_table import panel_to_edit
from ..pl._palette import related_colors
from ..pl._style import GREY, palette_names
from ..tl._annotate import cluster_table, write_names
from ..tl._gating import can_gate
from ._fit import measure_fit
from ._lineages import with_colors
from ._model import Model
from ._record import Record

MAP = "X_report_map"
_MAP_CELLS, _MAP_CELLS_PER_CLUSTER = 3_000, 20
_SEPARATION_CELLS = 200_000
_DOMINANT_SHARE = 0.9


class Dominated(NamedTuple):
    """The populations of which at least this share comes from one sample or batch. None if there is only one."""

    least_share: float
    populations: pd.DataFrame | None


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What :func:`run`, :func:`name` and :func:`apply` return, and have written.

    Parameters
    ----------
    cells
        The clustered cells, as in ``cells.h5ad``.
    kept
        The same without the discarded ones.
    tally
        The number and the medians of each population in each sample, from all events.
    key
        The column of ``obs`` that the tables go by: the method's name, or "population" once clusters are named.
    tables
        The CSV files, by their names without the suffix.
    dominated
        For the samples and for the batches, the populations that come almost wholly from one.
    model
        What was fitted.
    record
        The ``command``, ``choices`` and ``versions``, as in ``run.json``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> results = ch.workflow.run("study/", out="results")  # doctest: +SKIP
    >>> results.tables["frequencies"]  # doctest: +SKIP
    """

    cells: AnnData
    kept: AnnData
    tally: AnnData
    key: str
    tables: dict[str, pd.DataFrame]
    dominated: dict[str, Dominated]
    model: Model
    record: Record

    @property
    def counts(self) -> pd.DataFrame:
        """The table "counts" without the columns of the sample sheet."""
        return self.tables["counts"].iloc[:, -len(self.tally.obs[self.key].cat.categories) :]


def add_map(cells: AnnData, model: Model, seed: int, n_jobs: int | None) -> None:
    """Store a t-SNE of a few thousand random cells, with some more of each cluster that would hardly show."""
    order = np.random.default_rng(seed).permutation(cells.n_obs)
    labels = cells.obs[model.fitted.method].iloc[order]
    rank_in_cluster = labels.groupby(labels, observed=True).cumcount().to_numpy()
    rows = order[(np.arange(cells.n_obs) < _MAP_CELLS) | (rank_in_cluster < _MAP_CELLS_PER_CLUSTER)]
    shown = AnnData(np.asarray(cells.X)[rows][:, select_channels(cells, model.markers)])
    tl.tsne(shown, n_iter=500, random_state=seed, n_jobs=n_jobs)
    cells.obsm[MAP] = places = np.full((cells.n_obs, 2), np.nan, np.float32)
    places[rows] = np.asarray(shown.obsm["X_tsne"])


def _add_colors(cells: AnnData, tally: AnnData, model: Model, record: Record) -> None:
    """Store the palettes that all figures share. A population has the colour of its largest cluster."""
    clusters = model.fitted.clusters
    palettes: dict[str, dict[str, str]] = {model.fitted.method: {n: each.color for n, each in clusters.items()}}
    if model.is_named:
        palettes[POPULATION] = {name: clusters[own[0]].color for name, own in model.populations.items()}
    for column in filter(obs_of(cells).__contains__, record.design.groupings):
        names = palette_names(cells, column)
        palettes[column] = dict(zip(names, related_colors(range(len(names))), strict=True))
    for adata, (column, colors) in product((cells, tally), palettes.items()):
        if column in adata.obs and is_storable(column):
            adata.uns[f"{column}_colors"] = [colors.get(name, GREY) for name in palette_names(adata, column)]


def _add_separation(cells: AnnData, key: str, model: Model, seed: int, n_jobs: int | None) -> None:
    """Measure the valleys on random cells, since that takes a graph. Favouring small clusters would deepen theirs."""
    rows = np.sort(np.random.default_rng(seed).permutation(cells.n_obs)[:_SEPARATION_CELLS])
    obs, var = obs_of(cells)[[key]].iloc[rows], pd.DataFrame({"transform": DECLARED_READY}, pd.Index(model.markers))
    some = AnnData(np.asarray(cells.X)[rows][:, select_channels(cells, model.markers)], obs=obs, var=var)
    if len(set(obs[key].unique()) - {UNASSIGNED}) > 1:
        tl.separation(some, key, markers=model.markers, random_state=seed, n_jobs=n_jobs)
        cells.uns["separation"] = some.uns["separation"]


def conclude(cells: AnnData, tally: AnnData, model: Model, record: Record, seed: int, n_jobs: int | None) -> Results:
    """Name the cells as the model says, and make the tables and tests."""
    model = with_colors(model, cells)
    key, names = POPULATION if model.is_named else model.fitted.method, list(model.populations)
    tables = {"clusters": _write_names(cells, tally, model)}
    cells.obs[key] = cells.obs[key].cat.set_categories(
        names + [UNASSIGNED] * (UNASSIGNED in set(cells.obs[key].unique()))
    )
    _add_colors(cells, tally, model, record)

    for stale in ("separation", "gating"):
        cells.uns.pop(stale, None)
    _add_separation(cells, key, model, seed, n_jobs)
    if gates := cells.uns[POPULATION]["params"].get("gates"):
        tl.fmeasure(cells, gates, key)
    if (kept := without_discarded(cells, POPULATION)) is not cells:
        obs, var, places = obs_of(kept).copy(), var_of(kept).copy(), {MAP: kept.obsm[MAP]}
        kept = AnnData(kept.X, obs=obs, var=var, uns=dict(kept.uns), obsm=cast("Any", places))

    counts = get.frequencies(tally, key, counts=True, sheet=False)
    sheet = get.frequencies(tally, key).iloc[:, : -counts.shape[1]]
    counts = counts.reindex(columns=tally.obs[key].cat.categories, fill_value=0)
    if model.is_named:
        tables["populations"] = _populations(kept, counts, model, gates)
    tables["counts"] = pd.concat([sheet, counts], axis=1)
    tables["frequencies"] = pd.concat([sheet, counts.div(counts.sum(axis=1), axis="index")], axis=1)
    tables["medians"] = get.medians(kept, key).rename_axis("cluster")
    tables["medians_by_sample"] = get.medians(tally, key, by="sample", sheet=True).rename_axis(["cluster", "sample"])
    tables["thresholds"] = get.thresholds(cells).drop(columns="basis")
    if can_gate(cells, key, model.markers):
        tl.gating(cells, key, markers=model.markers, random_state=seed, n_jobs=n_jobs)
        del cells.obsm["gating_membership"]  # which would be a column for every population
        tables["gates"] = cells.uns["gating"]["summary"].drop(columns="gate")
    tables["panel"] = panel_to_edit(var_of(cells))
    tables |= record.design.compare(tally, None if record.is_sketched or key == POPULATION else cells, key)
    if record.is_applied:
        tables["fit"] = measure_fit(cells, tally, key, model)
    dominated = {by: _dominated(tally, key, by) for by in ("sample", record.design.batch) if by}
    return Results(cells, kept, tally, key, tables, dominated, model, record)


def _write_names(cells: AnnData, tally: AnnData, model: Model) -> pd.DataFrame:
    """Bring the cells' table of clusters and their names into line with the model, and with the count of all events."""
    clusters, entry, sizes = model.fitted.clusters, cells.uns[POPULATION], tally.uns[TALLY]["sizes"]["n_cells"]
    rows: dict[str, dict[str, Any]] = {
        number: {
            "name": (each.name or number) if model.is_named else each.suggestion,
            "description": each.description,
            "suggestion": each.cell_type,
        }
        for number, each in clusters.items()
    }
    if UNASSIGNED in entry["clusters"].index:
        rows[UNASSIGNED] = {"name": UNASSIGNED, "description": "", "suggestion": ""}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("cluster")
    table.insert(1, "n_cells", sizes)
    table = _with_gates(table, entry["clusters"])
    discarded = [number for number, each in clusters.items() if each.name == UNASSIGNED]
    write_names(Target(cells, POPULATION, "annotate", copy=False), table, discarded, entry["params"])
    return table


def _with_gates(table: pd.DataFrame, described: pd.DataFrame) -> pd.DataFrame:
    if "gate" not in described:
        return table
    return table.join(described[["gate_share", "gate"]].astype({"gate": object})).fillna({"gate_share": 0, "gate": ""})


def _populations(kept: AnnData, counts: pd.DataFrame, model: Model, gates: str | None) -> pd.DataFrame:
    has_gates = gates is not None and kept.obs[gates].notna().any()
    described = cluster_table(kept, POPULATION, gates if has_gates else None, model.markers, None)
    table = pd.DataFrame(
        {"clusters": pd.Series(model.populations).map(" ".join), "n_cells": counts.sum()}, counts.columns
    )
    table = table.join(described["description"]).fillna({"clusters": "", "description": ""})
    return _with_gates(table, described).rename_axis(POPULATION)


def _dominated(tally: AnnData, key: str, by: str) -> Dominated:
    fractions = get.frequencies(tally, key, by=by, sheet=False).drop(columns=UNASSIGNED, errors="ignore")
    # From fractions, or every cluster would come from a sample that is much the largest
    table = pd.DataFrame({"source": fractions.idxmax(), "share": fractions.max() / fractions.sum()})
    return Dominated(_DOMINANT_SHARE, table[table["share"] >= _DOMINANT_SHARE] if len(fractions) > 1 else None)
