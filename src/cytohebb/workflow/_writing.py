"""The files of a run."""

from collections.abc import Callable
from pathlib import Path

from .._store.labels import UNASSIGNED
from .._utils.folders import FCS_FOLDER, results_in
from ..cohort._labelling import POPULATION
from ..io._barcode_key import BARCODE
from ..io._csv import write_csv
from ..io._h5ad import write_h5ad
from ..io._write import LABEL_TABLE, LabelRow, label_rows, write_label_table
from ..io._write_gates import write_gates
from ._names import NAMES, names_to_edit
from ._record import RECORD
from ._results import Results

CELLS, TALLY_FILE, SETTINGS = "cells.h5ad", "tally.h5ad", "settings.toml"
# Each adds files to the results. The report enters itself here, so that the pipeline need not import it.
WRITERS: list[Callable[[Results, Path], None]] = []


def write_results(results: Results, draft: Path) -> None:
    """Write all but the FCS files and the settings, which are there already, as a user's own names may be."""
    record, tables = results.record, results.tables
    for name, table in tables.items():
        write_csv(table, draft / f"{name}.csv")
    if not (draft / NAMES).exists():
        write_csv(names_to_edit(results.model, tables["clusters"]), draft / NAMES)
    write_label_table(draft / FCS_FOLDER / LABEL_TABLE, _labels(results))
    if "gates" in tables:
        write_gates(results.cells, draft)
    results.model.save(draft)
    results.cells.uns["run"] = record.model_dump(include={"command", "choices", "versions"})
    for write in WRITERS:
        write(results, draft)
    write_h5ad(results.cells, draft / CELLS)  # after the report, so that it has its colours
    write_h5ad(results.tally, draft / TALLY_FILE)
    record.written = [path.as_posix() for path in results_in(draft)]
    (draft / RECORD).write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _labels(results: Results) -> list[LabelRow]:
    model, clusters = results.model, results.tables["clusters"].drop(UNASSIGNED, errors="ignore")
    names = clusters["name"].replace(UNASSIGNED, "discarded")
    numbered = label_rows(model.fitted.method, [*clusters.index, UNASSIGNED], dict(clusters["description"]))
    rows = [(channel, number, str(names.get(label, label)), text) for channel, number, label, text in numbered]
    if key := model.fitted.recipe.barcodes.key:
        rows += label_rows(BARCODE, [*key, UNASSIGNED], {})
    if results.record.gates:
        rows += label_rows("gate", [*results.record.gates, None], {})
    if model.is_named:
        rows += label_rows(
            POPULATION, [*model.populations, UNASSIGNED], dict(results.tables["populations"]["description"])
        )
    return rows
