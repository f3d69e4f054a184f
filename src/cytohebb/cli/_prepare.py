"""The choices that ``cytohebb run`` makes between reading and clustering. Each step returns what it chose, in words."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import cytohebb as ch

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


def transform(adata: AnnData, recipe: Recipe, cofactor: float | None, wanted: bool) -> str:
    """Apply arcsinh to all markers, with cofactors that suit the technology."""
    if not wanted:
        recipe.take(adata, ch.pp.mark_ready)
        return "none, as asked"
    if cofactor is None:
        survey = np.asarray(adata.X)[:: max(adata.n_obs // _SURVEYED_EVENTS, 1), adata.var["is_marker"].to_numpy()]
        if survey.max(initial=0, where=np.isfinite(survey)) < _TRANSFORMED_TOP:
            raise ValueError(
                f"No marker passes {_TRANSFORMED_TOP}, so the files may be transformed already. If they are, pass "
                "--no-transform. If not, give --cofactor."
            )
    ch.pp.arcsinh(adata, cofactor=cofactor)
    # Each file of a cohort gets the cofactors that were chosen here, and not its own.
    var: Any = adata.var
    cofactors = var["transform"].str.extract(r"cofactor=(.+)\)", expand=False).dropna().astype(float).to_dict()
    recipe.append(partial(ch.pp.arcsinh, cofactor=cofactor or cofactors))
    if len(shared := set(cofactors.values())) == 1:
        return f"arcsinh(x / {shared.pop():g})"
    return "arcsinh, with the cofactors " + ", ".join(f"{name} {value:g}" for name, value in cofactors.items())


def cleaning_in_words(cells: AnnData, flagged: pd.Series, n_events: int) -> str:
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
