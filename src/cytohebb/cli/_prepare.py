"""The choices that ``cytohebb run`` makes between reading and clustering. Each step returns what it chose, in words."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import cytohebb as ch

_MASS_COFACTOR = 5.0
_SURVEYED_EVENTS = 100_000
# No marker of an instrument's own file stays below this, and no arcsinh or logicle value passes it
_TRANSFORMED_TOP = 15


class Recipe(list[Callable[[AnnData], Any]]):
    """The steps that were taken, so that each file of a cohort can be given the same."""

    def take(self, adata: AnnData, step: Callable[..., Any], **arguments: Any) -> None:
        """Apply a step, and remember it."""
        self.append(partial(step, **arguments))
        self[-1](adata)

    def __call__(self, adata: AnnData) -> None:
        for step in self:
            step(adata)


def compensate(adata: AnnData, recipe: Recipe, spillover: Path | None, wanted: bool) -> str:
    """Compensate flow data that carry a spillover matrix and were not exported compensated."""
    if not wanted:
        return "none, as asked"
    if spillover is not None:
        recipe.take(adata, ch.pp.compensate, matrix=spillover.absolute())
        return f"with the matrix in {spillover.name}"
    if ch.get.technology(adata) == "mass":
        return "none, for mass cytometry"
    if adata.var["channel"].str.match(r"(?i)(FJ)?Comp-").any():
        return "none: the channels' names say that they are compensated"
    if not any("spill" in record for record in adata.uns["files"].values()):
        return "none: the files have no spillover matrix"
    try:
        recipe.take(adata, ch.pp.compensate)
    except ValueError as error:
        raise ValueError(f"{error} To go on without compensation, pass --no-compensate.") from error
    return "with each file's own spillover matrix"


def choose_markers(adata: AnnData, recipe: Recipe, names: list[str] | None) -> tuple[list[str], str]:
    """Return the channels to cluster on. Channels that measure no antibody cease to count as markers."""
    if names is not None:
        chosen = list(ch.get.medians(adata[:1], "sample", markers=names).columns)
        recipe.take(adata, _flag_markers, flags=list(adata.var["is_marker"] | adata.var_names.isin(chosen)))
        return chosen, f"{len(chosen)} as asked: {', '.join(chosen)}"
    var: Any = adata.var
    reasons = var["kind"].astype(object).where(~var["is_marker"])
    detectors = var["channel"].astype(str)
    reasons[reasons.isna() & _is_second_reading(detectors[reasons.isna()]).reindex(var.index, fill_value=False)] = (
        "same detector"
    )
    named = ~var["marker"].isin(["", *detectors]) & ~var["marker"].str.fullmatch(
        r"\d{2,3}[A-Z][a-z]?|[A-Z][a-z]?\d{3}Di"
    )
    if named[reasons.isna()].mean() > 0.5:
        reasons[reasons.isna() & ~named] = "no antibody named"
    values = np.asarray(adata.X)
    reasons[reasons.isna() & (values.min(axis=0) == values.max(axis=0))] = "constant"
    left_out = "; ".join(
        f"{', '.join(group.index)} ({reason})" for reason, group in reasons.groupby(reasons, sort=False)
    )
    chosen = list(var.index[reasons.isna()])
    if not chosen:
        raise ValueError(f"No channel is a marker: {left_out}. Name some with --markers.")
    recipe.take(adata, _flag_markers, flags=list(reasons.isna()))
    return chosen, f"{len(chosen)}: {', '.join(chosen)}" + (f". Left out: {left_out}" if left_out else "")


def _flag_markers(adata: AnnData, flags: list[bool]) -> None:
    adata.var["is_marker"] = flags


def _is_second_reading(detectors: pd.Series) -> pd.Series:
    """Flag all but one of a detector's area, height and width, or of its log and linear values."""
    parts = detectors.str.extract(r"(?i)^(?P<detector>.+?)(?:-(?P<pulse>[AHW]))?(?: ?(?P<scale>Lin|Log))?$")
    pulse = parts["pulse"].str.upper()
    # Digital instruments measure by area. Analogue ones measure by height, and add the area of one detector.
    main = "H" if (pulse == "H").sum() > (pulse == "A").sum() else "A"
    rank = 2 * (pulse != main) + 2 * (pulse == "W") + (parts["scale"].str.upper() == "LIN")
    return rank > rank.groupby(parts["detector"]).transform("min")


def transform(adata: AnnData, recipe: Recipe, cofactor: float | None, wanted: bool) -> str:
    """Apply arcsinh to all markers, with cofactors that suit the technology."""
    if not wanted:
        recipe.take(adata, ch.pp.mark_ready)
        return "none, as asked"
    if cofactor is None:
        step = max(adata.n_obs // _SURVEYED_EVENTS, 1)
        survey = pd.DataFrame(np.asarray(adata.X)[::step], columns=adata.var_names).loc[:, adata.var["is_marker"]]
        survey = survey.where(np.isfinite(survey))
        if survey.max().max() < _TRANSFORMED_TOP:
            raise ValueError(
                f"No marker passes {_TRANSFORMED_TOP}, so the files may be transformed already. If they are, pass "
                "--no-transform. If not, give --cofactor."
            )
        if ch.get.technology(adata) == "flow":
            cofactors = _flow_cofactors(survey)
            recipe.take(adata, ch.pp.arcsinh, cofactor=cofactors)
            return "arcsinh, with the cofactors " + ", ".join(f"{name} {value:g}" for name, value in cofactors.items())
        cofactor = _MASS_COFACTOR
    recipe.take(adata, ch.pp.arcsinh, cofactor=cofactor)
    return f"arcsinh(x / {cofactor:g})"


def _flow_cofactors(survey: pd.DataFrame) -> dict[str, float]:
    """Make each channel linear across its negative population, which a smaller cofactor would split into two peaks."""
    # Instruments range from 10^3 to 10^7, so the least cofactor goes by the brightest marker.
    least = survey.quantile(0.999).max() / 1000
    below_zero = survey.where(survey < 0)
    # About two standard deviations of a population that is centred on 0
    widths = (-3 * below_zero.median()).where(below_zero.count() > 0.01 * len(survey), 0)
    return {str(name): float(f"{max(width, least):.2g}") for name, width in widths.items()}


def describe_cleaning(cells: AnnData, flagged: pd.Series, n_events: int) -> str:
    """Say what was left out, given the number of events that were flagged for each reason."""
    if "clean" not in cells.uns:
        return "none, as asked"
    if "cuts" in cells.uns["clean"] and cells.uns["clean"]["cuts"].empty:
        return "none, for lack of the channels or events for it"
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in flagged.items() if count)
    summary = f"left out {flagged.sum():,} of {n_events:,} events ({flagged.sum() / n_events:.1%})"
    return f"{summary}: {reasons}" if reasons else summary


def sheet_column(adata: AnnData, option: str, name: str | None, *, usual: bool) -> str | None:
    """Return the column of the sample sheet that an option names or, if ``usual``, that is named as the option is."""
    columns = [column for column in adata.obs.columns if column not in ("sample", "file", "event", "gate")]
    found = [column for column in columns if column.casefold() == (name or option).casefold()]
    if name is None:
        return found[0] if found and usual else None
    if not found:
        remedy = f"Choose among {columns}." if columns else "Give a sheet that has it with --samples."
        raise KeyError(f"--{option}: the sample sheet has no column {name!r}. {remedy}")
    return name if name in found else found[0]
