"""The tables, the report and the AnnData that ``cytohebb run`` writes."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import typer
from anndata import AnnData

import cytohebb as ch

from .. import report
from ._settings import Choices, Settings

_LIBRARIES = ("cytohebb", "anndata", "scanpy", "numpy", "scipy", "pandas", "numba", "igraph", "leidenalg", "flowio")


def write_results(
    cells: AnnData,
    counted: AnnData,
    cleaning: report.Cleaning,
    design: dict[str, Any],
    batch: str | None,
    settings: Settings,
    choices: Choices,
    results: Path,
) -> dict[str, Any]:
    """Write them, and return the record of the run. ``counted`` is ``cells`` or, for a sketch, the cohort's tally."""
    key = settings.method
    versions = {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    record = {"command": settings.command, "choices": dict(choices), "versions": versions}
    cells.uns["run"] = record
    typer.echo("Writing the tables and the report")
    abundance = ch.get.differential_abundance(counted, key, **design) if design else None
    _write_tables(cells, counted, key, abundance, results)
    report.write_report(
        cells,
        results / "report.html",
        counted=counted,
        title=settings.folder.resolve().name,
        clusters=key,
        cleaning=cleaning,
        batch=batch,
        condition=design.get("condition"),
        abundance=abundance,
        n_jobs=settings.threads,
    )
    cells.write_h5ad(results / "cells.h5ad")  # last, so that it has the colours of the report
    return record


def _write_tables(cells: AnnData, counted: AnnData, key: str, abundance: pd.DataFrame | None, results: Path) -> None:
    # A tally has the medians of files, from which those of a sample with several cannot be had.
    by = "sample" if counted is cells or counted.obs["file"].nunique() == counted.obs["sample"].nunique() else "file"
    tables = {
        "clusters": cells.uns["population"]["clusters"],
        "counts": ch.get.frequencies(counted, key, counts=True),
        "frequencies": ch.get.frequencies(counted, key),
        "medians": ch.get.medians(cells, key).rename_axis("cluster"),
        f"medians_by_{by}": ch.get.medians(counted, key, by=by).rename_axis(["cluster", by]),
        "differential_abundance": abundance,
    }
    for name, table in tables.items():
        if table is not None:
            ch.io.write_csv(table, results / f"{name}.csv", overwrite=True)
