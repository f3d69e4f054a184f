"""The pipeline from files to results, which either fits a model or applies one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, tl
from .._store.labels import UNASSIGNED
from .._store.thresholds import THRESHOLD
from .._utils import log
from .._utils.folders import all_or_nothing
from .._utils.layers import var_of
from ..cohort._labelling import POPULATION, Found, Labelling
from ..core.parallel import one_library_thread
from ..io._panel_table import Entry
from ..io._paths import PathLike, find_files
from ..io._type_table import read_type_table
from ..tl._classify import usable_rows
from ._batches import fit_batches, hidden_batches
from ._choices import Choices, Say
from ._design import Design
from ._fit import measure_shifts
from ._model import Model
from ._privacy import discreet_path
from ._record import Record, earlier_results
from ._results import Results, add_map, conclude
from ._settings import Settings, StudySettings
from ._steps import Recipe
from ._study import Study
from ._suggestions import suggest
from ._telling import tell_events, tell_names_and_fit, tell_preparation, tell_spillover
from ._writing import SETTINGS, write_results

_METHODS: dict[str, Callable[..., Any]] = {"rhlc": partial(tl.rhlc, sketch=True), "phenograph": tl.phenograph}


def run(source: Settings | PathLike, *, say: Say | None = None, **settings: Any) -> Results:
    """Take a folder of FCS files to clusters, tables, labelled FCS files, a model and a report, as the command does.

    Up to 3 million events are held in memory and clustered all at once. More go through a sketch, in
    memory that does not grow with the study. See :doc:`/command-line`.

    Parameters
    ----------
    source
        The folder, or :class:`Settings` that name it.
    say
        Is called with each choice as it is made, as ``print`` can be. By default they are logged at "info".
    **settings
        Any field of :class:`Settings`. ``out`` is needed.

    Examples
    --------
    >>> import cytohebb as ch
    >>> events = ch.datasets.marrow_simulated(600)
    >>> events.obs["sample"] = ["a", "b"] * 300
    >>> files = ch.io.write_fcs(events, "study", obs=[])
    >>> results = ch.workflow.run("study", out="results")
    >>> results.tables["counts"].sum(axis=1).to_dict()
    {'a': 300, 'b': 300}
    """
    given = source.model_dump(exclude_unset=True) if isinstance(source, Settings) else {"folder": source}
    return _analyse(Settings(**given | settings), None, ["run"], say or log.info)


def apply(model: Model | PathLike, folder: PathLike, *, say: Say | None = None, **settings: Any) -> Results:
    """Give new files the populations of an earlier run, with the same tables and files, and say how well they fit.

    Parameters
    ----------
    model
        The folder of that run's results, or its :class:`Model`.
    folder
        The new FCS files.
    say
        As in :func:`run`.
    **settings
        ``out``, and any field of :class:`Settings` that the model has not settled, such as ``samples``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> more = ch.workflow.apply("results", "next_month/", out="more")  # doctest: +SKIP
    >>> more.tables["fit"]  # doctest: +SKIP
    """
    asked = StudySettings(folder=folder, **settings)
    if isinstance(model, Model):
        return _analyse(asked, model, ["apply", "RESULTS"], say or log.info)
    if asked.out.resolve() in (
        results := Path(model).expanduser().resolve(),
        results.parent if results.name == "model" else None,
    ):
        raise ValueError(f"--out: {asked.out} holds the run that is applied. Name another folder for the new results.")
    return _analyse(asked, Model.load(model), ["apply", discreet_path(results, Path())], say or log.info)


def _analyse(settings: StudySettings, model: Model | None, command: list[str], say: Say) -> Results:
    """All that can be refused comes before the clustering."""
    earlier = partial(earlier_results, settings.out, settings.overwrite, find_files(settings.folder))
    with all_or_nothing(settings.out, say, earlier) as draft, one_library_thread(), log.each_warning_once():
        choices, is_applied = Choices(say), model is not None
        study = Study.open(settings, model.fitted if model else None, choices)
        design, survey = _read_sheet(study), study.survey()
        types = read_type_table(table) if (table := getattr(settings, "cell_types", None)) else None
        if types:
            usable_rows(survey, types)
        n_samples, gates = (
            study.plan.table["sample"].nunique(),
            list(survey.uns.get("gate", {}).get("params", {}).get("gates", ())),
        )
        choices["Data"] = f"{get.technology(survey)} cytometry, {study.n_events:,} events in {n_samples} sample(s)"
        if settings.gates is not None:
            choices["Gates"] = f"{len(gates)} from {Path(settings.gates).name}"
        if model is None:
            assert isinstance(settings, Settings)
            recipe = Recipe.fit(survey, settings, choices)
        else:
            recipe = model.fitted.recipe.adapt(survey, settings, choices)
        cells = study.gather(recipe.apply, recipe.markers.clustered, draft, choices)
        tell_preparation(cells, recipe, choices)
        doubtful_pair = tell_spillover(cells, recipe.markers.types_first, choices)
        design = design.tried_on(cells, settings, choices)
        tell = partial(choices.__setitem__, "Batches")
        recipe = recipe.with_batches(
            fit_batches(cells, recipe, design, settings, model.earlier if model else None, tell)
        )
        recipe.batches.apply(cells)
        for part in study.parts:
            part.catch_up(recipe.batches.apply)
        given = dict(var_of(cells).get(THRESHOLD, pd.Series()).dropna())
        cells.var[THRESHOLD] = cells.var_names.map((model.fitted.thresholds if model else {}) | given).astype(float)
        cells.var[THRESHOLD] = get.thresholds(cells)[THRESHOLD]

        if model is None:
            assert isinstance(settings, Settings)
            model = _cluster(cells, recipe, list(study.panel), settings, design, choices)
            suggested, choices["Suggestions"] = suggest(cells, settings.method, types, set(given))
            clusters = model.fitted.clusters.items()
            model = model.with_changes(
                clusters={n: each.model_copy(update={"cell_type": suggested.get(n, "")}) for n, each in clusters}
            )
        else:
            model = _transfer(cells, model.for_files(recipe, list(study.panel)), settings, choices)
        model = model.with_changes(thresholds=cells.var[THRESHOLD].dropna().to_dict())
        say("Labelling all events")
        tally = study.label(recipe.apply, _labelling(study, cells, model, gates), draft)
        tell_events(cells, tally, study, choices)
        if design.batch is None and (
            finding := hidden_batches(cells, tally, POPULATION if model.is_named else model.fitted.method)
        ):
            choices["Batches"] = finding
        record = Record(
            command=settings.command(*command),
            choices=choices,
            title=settings.folder.resolve().name,
            design=design,
            is_sketched=study.is_sketched,
            is_applied=is_applied,
            exports={
                export: file
                for export, file, layout in zip(
                    study.exports, study.plan.files["file"], study.plan.layouts, strict=True
                )
                if layout.n_events
            },
            gates=gates,
            doubtful_pair=doubtful_pair,
        )
        del study

        say("Writing the tables and the report")
        add_map(cells, model, settings.seed, settings.threads)
        results = conclude(cells, tally, model, record, settings.seed, settings.threads)
        tell_names_and_fit(results, choices)
        settings.write(draft / SETTINGS, seen_from=settings.out)
        write_results(results, draft)
    return results


def _read_sheet(study: Study) -> Design:
    ours = {POPULATION, "clean", "scaled_by", *_METHODS}
    if taken := sorted(ours.intersection(study.plan.table.columns)):
        raise ValueError(f"--samples: a result would replace the column {taken[0]!r} of the sheet. Rename it.")
    return Design.of(study.plan.table, study.settings)


def _annotate(cells: AnnData, key: str, markers: list[str]) -> None:
    is_gated = "gate" in cells.obs and cells.obs["gate"].notna().any()
    tl.annotate(cells, key, markers=markers, gates="gate" if is_gated else None)


def _cluster(
    cells: AnnData, recipe: Recipe, panel: list[Entry], settings: Settings, design: Design, choices: Choices
) -> Model:
    key, markers = settings.method, recipe.markers.clustered
    choices.say(f"Clustering {cells.n_obs:,} cells")
    _METHODS[key](
        cells, markers=markers, resolution=settings.resolution, random_state=settings.seed, n_jobs=settings.threads
    )
    _annotate(cells, key, markers)
    model = Model.of(cells, recipe, panel, settings, design)
    choices["Clusters"] = (
        f"{len(model.populations)} by {key}, at resolution {settings.resolution:g} with seed {settings.seed}"
    )
    return model.with_changes(usual_shift=float(measure_shifts(cells, model).to_numpy().max()))


def _transfer(cells: AnnData, model: Model, settings: StudySettings, choices: Choices) -> Model:
    key = model.fitted.method
    choices["Clusters"] = f"{len(model.fitted.clusters)} by {key}, from the earlier run"
    tl.transfer(
        cells, model.reference(), key, markers=model.markers, random_state=model.fitted.seed, n_jobs=settings.threads
    )
    _annotate(cells, key, model.markers)
    return model


def _labelling(study: Study, cells: AnnData, model: Model, gates: list[str]) -> Labelling:
    """Events take the labels of the cells where those are all, and else the vote of the model's."""
    key = model.fitted.method
    shared: dict[str, Any] = {
        "populations": model.populations if model.is_named else None,
        "gates": gates,
        "thresholds": model.fitted.thresholds,
        "n_shown": study.n_surveyed,
    }
    if study.is_sketched:
        return Labelling.by_reference(model.labeller(study.settings.threads), key, study.n_jobs, **shared)
    names, files = [*model.fitted.clusters, UNASSIGNED], pd.Index(study.plan.files["file"])

    def places(adata: AnnData) -> np.ndarray:
        return (
            adata.obs["file"].cat.set_categories(files).cat.codes.to_numpy(np.int64) << 32
            | adata.obs["event"].to_numpy()
        )

    def look_up(events: AnnData) -> Found:
        labels = cells.obs[key].cat.set_categories(names)
        confidence = cells.obs.get(f"{key}_confidence", labels != UNASSIGNED)
        return Found.among(events.n_obs, np.searchsorted(places(events), places(cells)), labels.cat.codes, confidence)

    return Labelling(key, names, look_up, **shared)
