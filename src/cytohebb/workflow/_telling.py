"""What a run says of its events once it has seen them."""

import pandas as pd
from anndata import AnnData

from .. import get
from .._panel.technology import is_fluorescence
from .._store.groups import TALLY
from .._store.labels import UNASSIGNED
from .._store.ranges import transformed_by_us
from .._utils.names import list_some
from ..cohort._labelling import NO_BARCODE
from ..io._barcode_key import BARCODE
from ..pp._beads import BEADS, without_beads
from ..pp._clean import concerns
from ..pp._compensate import left_as_read
from ._choices import Choices
from ._results import Results
from ._steps import Recipe
from ._study import Study


def tell_preparation(cells: AnnData, recipe: Recipe, choices: Choices) -> None:
    """Complete the steps' descriptions with what each file needed, and with what needs attention."""
    if recipe.barcodes.key:
        yields = cells.uns[BARCODE]["yields"]
        share = yields["n_assigned"].sum() / yields["n_events"].sum()
        choices["Barcodes"] = f"{len(recipe.barcodes.key)} in the key, and clear in {share:.1%} of the events"
    if recipe.beads.baseline:
        files, left = cells.uns[BEADS]["files"], without_beads(cells)
        choices["Beads"] = (
            f"{files['n_beads'].sum():,}, which gave factors of {files['lowest_factor'].min():.2f} to "
            f"{files['highest_factor'].max():.2f}" + (f". Too few, so left as read: {list_some(left)}" if left else "")
        )
    _tell_compensation(cells, choices)
    if "cuts" not in (cleaning := cells.uns.get("clean", {})):
        return
    if not (cells.var["kind"] == "viability").any():
        choices["Viability"] = "found no viability channel, so any dead cells stay. If there is one, say so in --panel"
    if "spared" in cleaning and (n_spared := cleaning["cuts"]["n_spared"].sum()):
        listed = ", ".join(dict.fromkeys(f"{row.marker} ({row.measure})" for row in cleaning["spared"].itertuples()))
        choices["Spared"] = f"{n_spared:,} events beyond a cut, as cells that are high in {listed}"
    for subject, concern in concerns(cleaning).items():
        choices[subject] = concern


def _tell_compensation(cells: AnnData, choices: Choices) -> None:
    """Each file is decided on when it is read whole."""
    if left := left_as_read(cells):
        told = "; ".join(f"{list_some(files)}: {reason}" for reason, files in left.items())
        is_all = sum(map(len, left.values())) == len(cells.uns["files"])
        choices["Compensation"] = f"none for {told}" if is_all else f"{choices['Compensation']}, except for {told}"


def tell_spillover(cells: AnnData, markers: list[str], choices: Choices) -> list[str]:
    """Tell where the compensation is doubtful, and return the worst pair among some markers, if any."""
    ours = list(cells.var_names[transformed_by_us(cells)])
    if not (ours and is_fluorescence(cells) and len(pairs := get.spillover(cells, markers=ours))):
        return []
    listed = [f"{row.source} into {row.target} ({row.verdict}, {row.slope:+.1%})" for row in pairs.itertuples()]
    choices["Spillover"] = f"check {list_some(listed)}"
    return next((pair for pair in pairs[["source", "target"]].to_numpy().tolist() if set(pair) <= set(markers)), [])


def count_events(tally: AnnData) -> tuple[int, pd.Series]:
    """Return the number of distinct events, and of those that were left out for each reason."""
    totals, twice = tally.uns[TALLY]["files"].sum(), "also in a smaller gate"
    return totals["events"] - totals.get(twice, 0), totals.drop(["events", twice, "labelled"], errors="ignore")


def tell_events(cells: AnnData, tally: AnnData, study: Study, choices: Choices) -> None:
    (n_events, flagged), n_labelled = count_events(tally), tally.uns[TALLY]["files"]["labelled"].sum()
    n_unassigned = tally.uns[TALLY]["sizes"]["n_cells"][UNASSIGNED]
    if "cuts" in (cleaning := cells.uns.get("clean", {})) and cleaning["cuts"].empty and not flagged.any():
        choices["Cleaning"] = "none, for lack of the channels or events for it"
    elif cleaning or NO_BARCODE in flagged:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in flagged.items() if count)
        summary = f"left out {flagged.sum():,} of {n_events:,} events ({flagged.sum() / n_events:.1%})"
        choices["Cleaning"] = f"{summary}: {reasons}" if reasons else summary
    if study.settings.cells_per_sample is None and (n_unreadable := n_events - flagged.sum() - n_labelled):
        choices["Unreadable"] = f"left out {n_unreadable:,} events with a NaN or infinite marker"
    choices["Labelled"] = f"{n_labelled:,} cells, of which {n_unassigned:,} fit no cluster"


def tell_names_and_fit(results: Results, choices: Choices) -> None:
    """Complete the record with what the names did, and with the samples that the model does not fit."""
    choices.pop("Names", None)
    if results.model.is_named:
        clusters = results.tables["clusters"].drop(UNASSIGNED, errors="ignore")
        gone = clusters["n_cells"][clusters["name"] == UNASSIGNED]
        choices["Names"] = f"{len(results.model.populations)} population(s)" + (
            f". Discarded: cluster(s) {', '.join(gone.index)}, with {gone.sum():,} cells" if len(gone) else ""
        )
    if (fit := results.tables.get("fit")) is not None:
        poor = [f"{name}" for name in fit.index[~fit["fits"]]]
        choices["Fit"] = (
            f"poor in {len(poor)} of {len(fit)} sample(s): {list_some(poor)}. See fit.csv"
            + (
                ""
                if results.record.design.batch
                else ". If they are a new batch, say so in a column 'batch' of a sheet"
            )
            if poor
            else f"good in all {len(fit)} sample(s)"
        )
    results.record.choices = dict(choices)
