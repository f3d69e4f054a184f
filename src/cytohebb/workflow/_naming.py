"""Naming a run's clusters. The exported files hold all events and their clusters, so the originals are not needed."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad

from .. import get
from .._store.groups import TALLY
from .._store.labels import UNASSIGNED
from .._utils import log
from .._utils.folders import FCS_FOLDER, all_or_nothing
from ..cohort._labelling import LEFT_OUT, POPULATION, Found, Labelling
from ..core.parallel import one_library_thread
from ..io._barcode_key import BARCODE, Key
from ..io._concatenated import NUMBER
from ..io._fcs import Plan, plan_reading
from ..io._keywords import open_data_set
from ..io._paths import PathLike
from ..io._write import label_rows
from ._choices import Choices, Say
from ._model import Model
from ._names import NAMES, with_names
from ._privacy import drop_private_keywords
from ._record import Record, earlier_results
from ._results import Results, conclude
from ._settings import StudySettings
from ._study import Study, read_samples
from ._telling import tell_names_and_fit
from ._writing import CELLS, SETTINGS, TALLY_FILE, write_results


def name(
    results: PathLike,
    names: Mapping[Any, str] | PathLike,
    *,
    keep_keywords: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    say: Say | None = None,
) -> Results:
    """Name, merge or discard the clusters of a run, and rewrite its tables, tests, FCS files and report.

    Nothing is clustered again, and the original files are not needed. Each call starts from the run's clusters, so
    any name can be taken back.

    Parameters
    ----------
    results
        The folder that :func:`run` or :func:`apply` wrote.
    names
        A table with the columns ``cluster`` and ``name``, such as the run's ``names.csv``, or a mapping. Clusters with
        one name are merged, "discard" takes a cluster out of all totals, and one without a name keeps its number.
    keep_keywords, scheduler, threads
        As in :class:`Settings`.
    say
        As in :func:`run`.

    Examples
    --------
    >>> import cytohebb as ch
    >>> named = ch.workflow.name("results", {0: "CD4 T", 3: "CD4 T", 7: "discard"})  # doctest: +SKIP
    """
    out, say = Path(results).expanduser(), say or log.info
    with_names(Model.load(out), names)  # so that a mistake shows before anything is touched
    settings = StudySettings(folder=out, out=out, scheduler=scheduler, threads=threads)
    with all_or_nothing(out, say, partial(earlier_results, out, True, [])) as draft, one_library_thread():
        model, record = with_names(Model.load(out), names), Record.read(out)
        needed = [CELLS, TALLY_FILE, *(f"{FCS_FOLDER}/{export}" for export in record.exports)]
        if missing := [file for file in needed if not (out / file).is_file()]:
            raise ValueError(f"{out / missing[0]} is missing, and naming needs it. Put it back, or repeat the run.")
        cells, before = read_h5ad(out / CELLS), read_h5ad(out / TALLY_FILE)
        if not keep_keywords:
            drop_private_keywords(cells)
        key, clusters = model.fitted.method, [*model.fitted.clusters, UNASSIGNED]
        read = partial(
            _read_exports,
            key=key,
            barcodes=model.fitted.recipe.barcodes.key,
            gates=record.gates,
            keep_keywords=keep_keywords,
        )
        plan = _plan(out, record, before, model)
        study = Study.of(plan, list(plan.files["file"]), read, settings, is_sketched=True)
        find = partial(_as_exported, key=key, n_clusters=len(clusters) - 1)
        populations, thresholds = model.populations if model.is_named else None, get.thresholds(cells)["threshold"]
        labelling = Labelling(key, clusters, find, None, populations, record.gates, dict(thresholds))
        say("Rewriting the FCS files")
        tally = study.label(partial(model.fitted.recipe.apply, values_only=True), labelling, draft)
        if list(tally.uns[TALLY]["sizes"]["n_cells"]) != list(before.uns[TALLY]["sizes"]["n_cells"]):
            raise ValueError(
                f"The files in {out / FCS_FOLDER} were changed since the run. Put them back, or repeat it."
            )
        tally.uns[TALLY] = before.uns[TALLY]

        say("Writing the tables and the report")
        named = conclude(cells, tally, model, record, cells.uns[key]["params"]["random_state"], threads)
        tell_names_and_fit(named, Choices(say, record.choices))
        is_edited_in_place = (
            not isinstance(names, Mapping) and Path(names).expanduser().resolve() == (out / NAMES).resolve()
        )
        for file in [SETTINGS] * (out / SETTINGS).is_file() + [NAMES] * is_edited_in_place:
            shutil.copy(out / file, draft / file)
        write_results(named, draft)
    return named


def _plan(out: Path, record: Record, tally: AnnData, model: Model) -> Plan:
    """Plan to read the exports, with the columns of the run's sheet."""
    sheet, export_of = tally.uns[TALLY]["sheet"], {file: export for export, file in record.exports.items()}
    rows = sheet.assign(file=sheet["file"].astype(str).map(export_of)).dropna(subset="file").reset_index(drop=True)
    files = rows.drop_duplicates("file").drop(columns=NUMBER, errors="ignore")
    data_sets = [open_data_set(out / FCS_FOLDER / export, None) for export in files["file"]]
    plan = plan_reading(data_sets, files, scale=True, channels="same", rename={}, entries=model.fitted.panel)
    return plan._replace(samples=rows if NUMBER in rows else None)


def _read_exports(plan: Plan, key: str, barcodes: Key | None, gates: list[str], keep_keywords: bool) -> AnnData:
    """Return the events as they were first read, with what the run added to them in ``obs``."""
    events = read_samples(plan, barcodes)
    channels, values = list(events.var["channel"]), np.asarray(events.X)
    first_added = channels.index(key)
    added = {channel: values[:, place] for place, channel in enumerate(channels[first_added:], first_added)}
    added = {channel: each for channel, each in added.items() if channel not in (POPULATION, BARCODE)}
    if gates:
        added["gate"] = (
            pd.Series(added["gate"]).map({row[1]: row[2] for row in label_rows("gate", gates, {})}).to_numpy()
        )
    events = events[:, :first_added].copy()
    for column, each in added.items():
        events.obs[column] = each
    if not keep_keywords:
        drop_private_keywords(events)
    return events


def _as_exported(events: AnnData, key: str, n_clusters: int) -> Found:
    numbers, confidence = events.obs[key].to_numpy(np.int32), events.obs[f"{key}_confidence"].to_numpy()
    return Found(np.where(confidence < 0, LEFT_OUT, np.where(numbers < 0, n_clusters, numbers)), confidence)
