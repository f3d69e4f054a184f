"""The steps of ``cytohebb run``, from files to results."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from anndata import AnnData
from threadpoolctl import threadpool_limits

import cytohebb as ch

from .. import report
from . import _prepare
from ._layout import find_layout
from ._options import METHODS

_LIBRARIES = ("cytohebb", "anndata", "scanpy", "numpy", "scipy", "pandas", "numba", "igraph", "leidenalg", "flowio")
_MIN_CELLS = 100


@dataclass(frozen=True)
class Settings:
    """The options of the command. ``reading`` holds the readers' arguments, and ``command`` repeats the run."""

    folder: Path
    samples: Path | None
    markers: list[str] | None
    method: str
    resolution: float
    gates: str | None
    cofactor: float | None
    cells_per_sample: int | None
    condition: str | None
    reference: str | None
    paired: str | None
    batch: str | None
    layout: str | None
    reading: dict[str, Any]
    spillover: Path | None
    compensate: bool
    transform: bool
    clean: bool
    keep_gate: str | None
    threads: int | None
    seed: int
    command: str


class _Choices(dict[str, str]):
    """What was chosen, told as it happens."""

    def __setitem__(self, step: str, choice: str) -> None:
        typer.echo(f"{step + ':':<14}{choice}")
        super().__setitem__(step, choice)


def analyse(settings: Settings, infos: list[Any], results: Path) -> dict[str, Any]:
    """Write all results into a folder, and return the record of the run. What can be refused comes first."""
    import matplotlib

    matplotlib.use("agg")  # no window is wanted, and there may be no display
    choices = _Choices()
    with threadpool_limits(settings.threads):
        events = _read(settings, infos, choices)
        batch = _prepare.sheet_column(events, "batch", settings.batch, usual=True)
        design = _design(events, settings)
        markers = _preprocess(events, settings, choices)
        cells = _select(events, markers, settings, choices)
        cleaning = report.describe_cleaning(events, cells, infos)
        del events
        design = _testable(cells, design, settings, choices)
        _cluster(cells, markers, settings, choices)

        versions = {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
        record = {"command": settings.command, "choices": dict(choices), "versions": versions}
        cells.uns["run"] = record
        typer.echo("Writing the tables, the FCS files and the report")
        abundance = ch.get.differential_abundance(cells, settings.method, **design) if design else None
        _write_tables(cells, settings.method, abundance, results)
        ch.io.write_fcs(cells, results / "fcs", obs=[key for key in (settings.method, "gate") if key in cells.obs])
        report.write_report(
            cells,
            results / "report.html",
            title=settings.folder.resolve().name,
            clusters=settings.method,
            cleaning=cleaning,
            batch=batch,
            condition=design.get("condition"),
            abundance=abundance,
            n_jobs=settings.threads,
        )
        cells.write_h5ad(results / "cells.h5ad")  # last, so that it has the colours of the report
    return record


def _read(settings: Settings, infos: list[Any], choices: _Choices) -> AnnData:
    if not any(each.n_events for each in infos):
        raise ValueError(f"The files in {settings.folder} hold no events.")
    if settings.layout is not None:
        layout, evidence = settings.layout, "as asked"
    elif settings.gates is not None:
        layout, evidence = "samples", "since --gates is given"
    else:
        layout, evidence = find_layout(infos, settings.reading)
        evidence = f"since {evidence} (--layout overrides this)"
    if layout == "gates" and settings.gates is not None:
        raise ValueError("--gates would replace the gates that --layout gates takes from the files. Leave out one.")
    choices["Files"] = f"{len(infos)}, one per {layout.removesuffix('s')}, {evidence}"
    read = ch.io.read_gated_fcs if layout == "gates" else ch.io.read_fcs
    events = read(settings.folder, samples=settings.samples, **settings.reading)
    if taken := sorted({settings.method, "population", "clean"}.intersection(events.obs.columns)):
        raise ValueError(f"--samples: a result would replace the column {taken[0]!r} of the sheet. Rename it.")
    technology, n_samples = ch.get.technology(events), events.obs["sample"].nunique()
    choices["Data"] = f"{technology} cytometry, {events.n_obs:,} events in {n_samples} sample(s)"
    return events


def _design(events: AnnData, settings: Settings) -> dict[str, Any]:
    """Return the arguments of the test of abundance, or none if there is no condition."""
    condition = _prepare.sheet_column(events, "condition", settings.condition, usual=True)
    paired = _prepare.sheet_column(events, "paired", settings.paired, usual=False)
    if condition is None and (paired or settings.reference):
        raise ValueError("--paired and --reference need conditions. Name the sheet's column with --condition.")
    return {} if condition is None else {"condition": condition, "reference": settings.reference, "paired": paired}


def _preprocess(events: AnnData, settings: Settings, choices: _Choices) -> list[str]:
    if settings.gates is not None:  # first, since it keeps a label channel from counting as a marker
        ch.io.read_gates(events, settings.gates)
        choices["Gates"] = f"{events.obs['gate'].nunique()} from {Path(settings.gates).name}"
    markers, chosen = _prepare.choose_markers(events, settings.markers)
    choices["Markers"] = chosen
    choices["Compensation"] = _prepare.compensate(events, settings.spillover, settings.compensate)
    choices["Cleaning"] = _prepare.clean(events, settings.keep_gate, settings.clean)
    choices["Transform"] = _prepare.transform(events, settings.cofactor, settings.transform)
    return markers


def _select(events: AnnData, markers: list[str], settings: Settings, choices: _Choices) -> AnnData:
    finite = np.isfinite(np.asarray(events.X)).all(axis=1, where=events.var_names.isin(markers))
    if not finite.all():
        choices["Unreadable"] = f"left out {np.count_nonzero(~finite):,} events with a NaN or infinite marker"
    cells = events[finite & np.asarray(events.obs["clean"] if settings.clean else True)].copy()
    if settings.cells_per_sample is not None and cells.n_obs:
        ch.pp.subsample(cells, n=settings.cells_per_sample, random_state=settings.seed)
        choices["Subsample"] = f"at most {settings.cells_per_sample:,} cells per sample, {cells.n_obs:,} in all"
    if cells.n_obs < _MIN_CELLS:
        raise ValueError(
            f"Only {cells.n_obs} of {events.n_obs:,} events are left to cluster, and it takes {_MIN_CELLS}. "
            "Check the files, --cells-per-sample and the cleaning."
        )
    return cells


def _testable(cells: AnnData, design: dict[str, Any], settings: Settings, choices: _Choices) -> dict[str, Any]:
    """Try the design before the clustering. One that cannot be tested is an error only if the user asked for it."""
    if not design:
        return design
    try:
        reference = ch.get.differential_abundance(cells, "sample", **design)["reference"][0]
    except ValueError as error:
        if settings.condition or settings.paired or settings.reference:
            raise
        choices["Comparison"] = f"none: {error}"
        return {}
    pairing = f"paired by {design['paired']}" if design["paired"] else "taken as independent (see --paired)"
    choices["Comparison"] = f"each {design['condition']} against {reference}, with the samples {pairing}"
    return design


def _cluster(cells: AnnData, markers: list[str], settings: Settings, choices: _Choices) -> None:
    key = settings.method
    typer.echo(f"Clustering {cells.n_obs:,} cells")
    METHODS[key](
        cells, markers=markers, resolution=settings.resolution, random_state=settings.seed, n_jobs=settings.threads
    )
    n_clusters = len(cells.obs[key].cat.categories.drop("unassigned", errors="ignore"))
    choices["Clusters"] = f"{n_clusters} by {key}, at resolution {settings.resolution:g} with seed {settings.seed}"
    is_gated = "gate" in cells.obs and cells.obs["gate"].notna().any()
    ch.tl.annotate(cells, key, gates="gate" if is_gated else None)
    if is_gated:
        ch.tl.fmeasure(cells, "gate", key)
    if n_clusters > 1:
        ch.tl.separation(cells, key, markers=markers, random_state=settings.seed, n_jobs=settings.threads)


def _write_tables(cells: AnnData, key: str, abundance: pd.DataFrame | None, results: Path) -> None:
    tables = {
        "clusters": cells.uns["population"]["clusters"],
        "counts": ch.get.frequencies(cells, key, counts=True),
        "frequencies": ch.get.frequencies(cells, key),
        "medians": ch.get.medians(cells, key),
        "medians_by_sample": ch.get.medians(cells, key, by="sample"),
        "differential_abundance": abundance,
    }
    for name, table in tables.items():
        if table is not None:
            ch.io.write_csv(table, results / f"{name}.csv")
