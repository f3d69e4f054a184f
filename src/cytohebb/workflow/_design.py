"""The columns of the sample sheet that a run compares by."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import BaseModel

from .. import get
from .._store.labels import UNASSIGNED
from .._utils.layers import obs_of
from .._utils.names import simplify
from ..get._design import Trend
from ..pp._batch_fitting import as_flags, find_anchors
from ._choices import Choices
from ._settings import StudySettings

# The headings that a column is known by without an option, the likeliest first
_USUAL = {
    "batch": ["batch(id|number|no)?"],
    "condition": ["condition", "(experimental)?group", "treatment", "stim(ulation|ulus)?", "genotype"],
    "paired": ["(donor|patient|subject|mouse|animal|individual|participant)(id|number|no)?"],
    "anchors": ["(is)?(anchors?|reference)"],
}


class Design(BaseModel, frozen=True, defer_build=True):
    """The batches, and the comparison of conditions if there is one."""

    batch: str | None = None
    anchors: str | None = None
    protected: list[str] = []  # from the batch correction
    condition: str | None = None
    reference: str | None = None
    paired: str | None = None
    covariates: list[str] = []
    trend: Trend = None

    @classmethod
    def of(cls, files: pd.DataFrame, settings: StudySettings) -> Self:
        """Find the columns that the settings name, or that have the usual names."""
        batch, condition, paired, anchors = (_column(files, name, getattr(settings, name)) for name in _USUAL)
        if condition is None and _is_asked(settings):
            raise ValueError(
                "--paired, --reference, --covariates and --trend need conditions. Name their column with --condition."
            )
        if anchors and not (batch and np.any(as_flags(files[anchors]))):
            if settings.anchors:
                raise ValueError(f"--anchors: the column {anchors!r} must say yes or no of each sample of each batch.")
            anchors = None
        return cls(
            batch=batch,
            anchors=anchors,
            protected=[condition] if condition else [],
            condition=condition,
            reference=settings.reference,
            paired=None if paired == condition else paired,
            covariates=[name for name in (batch if batch != condition else None, settings.covariates) if name],
            trend=settings.trend,
        )

    def tried_on(self, cells: AnnData, settings: StudySettings, choices: Choices) -> Self:
        """Try the comparison before the clustering. One that cannot be made is an error only if it was asked for."""
        if self.condition is None:
            return self
        try:
            table = get.differential_abundance(self._compared(AnnData(obs=obs_of(cells))), "sample", **self._options)
        except ValueError as error:
            if _is_asked(settings):
                raise
            choices["Comparison"] = f"none: {error}"
            return self.model_copy(update={"condition": None})
        choices["Comparison"] = table.attrs["model"]
        return self

    def compare(self, tally: AnnData, cells: AnnData | None, key: str) -> dict[str, pd.DataFrame]:
        """Make the tests. With all the cells, the tree reaches into the clusters."""
        if self.condition is None or not set(tally.obs[key]) - {UNASSIGNED}:
            return {}
        tally = self._compared(tally)
        tables = {
            "differential_abundance": get.differential_abundance(tally, key, **self._options),
            "differential_state": get.differential_state(tally, key, **self._options),
        }
        if len(tables["differential_abundance"]["cluster"].unique()) > 1:
            source = tally if cells is None else self._compared(cells)
            tables["differential_tree"] = get.differential_abundance(source, key, **self._options, tree=True)
        return tables

    @property
    def groupings(self) -> list[str]:
        """The columns that cells may be coloured by."""
        named = ("sample", self.condition, self.batch, self.paired, "gate")
        return list(dict.fromkeys(column for column in named if column))

    @property
    def _options(self) -> dict[str, Any]:
        return self.model_dump(include={"condition", "reference", "paired", "covariates", "trend"})

    def _compared(self, adata: AnnData) -> AnnData:
        """Leave out the anchors, which are one sample many times over."""
        return adata[~find_anchors(adata, self.anchors, must_exist=False)] if self.anchors else adata


def _is_asked(settings: StudySettings) -> bool:
    return bool(settings.condition or settings.paired or settings.reference or settings.covariates or settings.trend)


def _column(files: pd.DataFrame, option: str, name: str | None) -> str | None:
    """Return the column that an option names, or else one with a usual heading."""
    columns = [column for column in files.columns if column not in ("sample", "file", "gate")]
    if name is None:
        return next((c for usual in _USUAL[option] for c in columns if re.fullmatch(usual, simplify(c))), None)
    if option == "paired" and name == "sample":
        return name
    if not (found := [column for column in columns if column.casefold() == name.casefold()]):
        remedy = f"Choose among {columns}." if columns else "Give a sheet that has it with --samples."
        raise KeyError(f"--{option}: the sample sheet has no column {name!r}. {remedy}")
    return name if name in found else found[0]
