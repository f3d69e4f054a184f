"""The steps of ``cytohebb run``, on all cells at once or through a sketch. What can be refused comes first."""

from functools import partial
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
from ._output import CHECKPOINTS
from ._results import write_results
from ._settings import MANY_EVENTS, Choices, Settings

_MIN_CELLS = 100
_SURVEYED_EVENTS, _LEAST_PER_FILE = 100_000, 500


def analyse(settings: Settings, infos: list[Any], results: Path) -> dict[str, Any]:
    """Write all results into a folder, and return the record of the run."""
    import matplotlib

    matplotlib.use("agg")  # no window is wanted, and there may be no display
    choices = Choices()
    with threadpool_limits(settings.threads):
        layout = _layout(settings, infos, choices)
        is_large = sum(each.n_events for each in infos) > MANY_EVENTS
        needs_all = layout == "gates" or settings.gates is not None or settings.cells_per_sample is not None
        if settings.sketch or (settings.sketch is None and is_large and not needs_all):
            return _through_sketch(settings, infos, choices, results)
        if (results / CHECKPOINTS).exists():
            raise ValueError(f"--out: {results} is an unfinished run with --sketch. Pass that again, or delete it.")
        return _all_at_once(settings, infos, layout, choices, results)


def _all_at_once(settings: Settings, infos: list[Any], layout: str, choices: Choices, results: Path) -> dict[str, Any]:
    read = ch.io.read_gated_fcs if layout == "gates" else ch.io.read_fcs
    events = read(settings.folder, samples=settings.samples, **settings.reading)
    batch, design = _read_sheet(events, events.n_obs, settings, choices)
    markers, _ = _preprocess(events, settings, choices)
    if settings.clean:
        ch.pp.clean(events, gate=settings.keep_gate)
    flagged = events.obs["clean_reason"].value_counts(sort=False) if settings.clean else pd.Series()
    choices["Cleaning"] = _prepare.cleaning_in_words(events, flagged, events.n_obs)
    cells = _select(events, markers, settings, choices)
    cleaning = report.describe_cleaning(events, cells, infos)
    del events
    design = _testable(cells, design, settings, choices)
    _cluster(cells, markers, settings, choices)
    ch.io.write_fcs(cells, results / "fcs", obs=[key for key in (settings.method, "gate") if key in cells.obs])
    return write_results(cells, cells, cleaning, design, batch, settings, choices, results)


def _through_sketch(settings: Settings, infos: list[Any], choices: Choices, results: Path) -> dict[str, Any]:
    key, n_events = settings.method, sum(each.n_events for each in infos)
    running: dict[str, Any] = {"client": settings.scheduler, "n_jobs": settings.threads}
    cohort = ch.cohort.Cohort(settings.folder, results, samples=settings.samples, **settings.reading, **running)
    some_events = partial(cohort.subsample, n=max(_SURVEYED_EVENTS // len(infos), _LEAST_PER_FILE))
    survey = some_events()
    batch, design = _read_sheet(survey, n_events, settings, choices)
    markers, recipe = _preprocess(survey, settings, choices)
    if settings.clean:
        recipe.append(partial(ch.pp.clean, gate=settings.keep_gate))
    design = _testable(survey, design, settings, choices)

    cohort.prepare = recipe
    cells = cohort.sketch(n=settings.sketch_cells, markers=markers, random_state=settings.seed)
    choices["Sketch"] = f"{cells.n_obs:,} cells, up to {cells.obs['file'].value_counts().max():,} of each file"
    _require_cells(cells, n_events)
    _cluster(cells, markers, settings, choices)
    typer.echo("Labelling all events")
    tally = cohort.label(cells, key, random_state=settings.seed, overwrite=True)

    totals = tally.uns["cohort"]["files"].sum()
    flagged = totals.drop(["events", "labelled"])
    choices["Cleaning"] = _prepare.cleaning_in_words(cells, flagged, n_events)
    _note_unreadable(n_events - flagged.sum() - totals["labelled"], choices)
    sizes = ch.get.frequencies(tally, key, counts=True, sheet=False).sum()
    choices["Labelled"] = f"{sizes.sum():,} cells, of which {sizes.get('unassigned', 0):,} fit no cluster"
    table = cells.uns["population"]["clusters"]
    table["n_cells"] = sizes.reindex(table.index, fill_value=0)
    cleaning = report.describe_cohort(tally, cells, some_events)
    return write_results(cells, tally, cleaning, design, batch, settings, choices, results)


def _layout(settings: Settings, infos: list[Any], choices: Choices) -> str:
    if not any(each.n_events for each in infos):
        raise ValueError(f"The files in {settings.folder} hold no events.")
    if settings.layout is not None:
        layout, evidence = settings.layout, "as asked"
    elif settings.gates is not None:
        layout, evidence = "samples", "since --gates is given"
    elif settings.sketch:
        layout, evidence = "samples", "since a sketch is asked for"
    else:
        layout, evidence = find_layout(infos, settings.reading)
        evidence = f"since {evidence} (--layout overrides this)"
    if layout == "gates" and settings.gates is not None:
        raise ValueError("--gates would replace the gates that --layout gates takes from the files. Leave out one.")
    choices["Files"] = f"{len(infos)}, one per {layout.removesuffix('s')}, {evidence}"
    return layout


def _read_sheet(
    events: AnnData, n_events: int, settings: Settings, choices: Choices
) -> tuple[str | None, dict[str, Any]]:
    """Return the column of batches, and the arguments of the test of abundance if there is a condition."""
    if taken := sorted({settings.method, "population", "clean"}.intersection(events.obs.columns)):
        raise ValueError(f"--samples: a result would replace the column {taken[0]!r} of the sheet. Rename it.")
    technology, n_samples = ch.get.technology(events), events.obs["sample"].nunique()
    choices["Data"] = f"{technology} cytometry, {n_events:,} events in {n_samples} sample(s)"
    batch = _prepare.sheet_column(events, "batch", settings.batch, usual=True)
    condition = _prepare.sheet_column(events, "condition", settings.condition, usual=True)
    paired = _prepare.sheet_column(events, "paired", settings.paired, usual=False)
    if condition is None and (paired or settings.reference):
        raise ValueError("--paired and --reference need conditions. Name the sheet's column with --condition.")
    design = {"condition": condition, "reference": settings.reference, "paired": paired}
    return batch, {} if condition is None else design


def _preprocess(events: AnnData, settings: Settings, choices: Choices) -> tuple[list[str], _prepare.Recipe]:
    recipe = _prepare.Recipe()
    if (gates := settings.gates) is not None:  # first, since it keeps a label channel from counting as a marker
        # Workers have working folders of their own.
        source = Path(gates).absolute() if Path(gates).is_file() else gates
        recipe.take(events, ch.io.read_gates, source=source, terminal_only=True)
        choices["Gates"] = f"{events.obs['gate'].nunique()} from {Path(gates).name}"
    markers, choices["Markers"] = _prepare.choose_markers(events, recipe, settings.markers)
    choices["Compensation"] = _prepare.compensate(events, recipe, settings.spillover, settings.compensate)
    choices["Transform"] = _prepare.transform(events, recipe, settings.cofactor, settings.transform)
    return markers, recipe


def _select(events: AnnData, markers: list[str], settings: Settings, choices: Choices) -> AnnData:
    finite = np.isfinite(np.asarray(events.X)).all(axis=1, where=events.var_names.isin(markers))
    _note_unreadable(int(np.count_nonzero(~finite)), choices)
    cells = events[finite & np.asarray(events.obs["clean"] if settings.clean else True)].copy()
    if settings.cells_per_sample is not None and cells.n_obs:
        ch.pp.subsample(cells, n=settings.cells_per_sample, random_state=settings.seed)
        choices["Subsample"] = f"at most {settings.cells_per_sample:,} cells per sample, {cells.n_obs:,} in all"
    _require_cells(cells, events.n_obs)
    return cells


def _note_unreadable(count: int, choices: Choices) -> None:
    if count:
        choices["Unreadable"] = f"left out {count:,} events with a NaN or infinite marker"


def _require_cells(cells: AnnData, n_events: int) -> None:
    if cells.n_obs < _MIN_CELLS:
        raise ValueError(
            f"Only {cells.n_obs} of {n_events:,} events are left to cluster, and it takes {_MIN_CELLS}. "
            "Check the files, the cleaning, and --cells-per-sample or --sketch-cells."
        )


def _testable(cells: AnnData, design: dict[str, Any], settings: Settings, choices: Choices) -> dict[str, Any]:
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


def _cluster(cells: AnnData, markers: list[str], settings: Settings, choices: Choices) -> None:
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
