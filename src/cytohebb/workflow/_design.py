"""The columns of the sample sheet that a run compares by."""

from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import BaseModel

from .. import get
from .._utils.layers import obs_of
from ..pp._batch_fitting import are_confounded, as_flags
from ._choices import Choices
from ._settings import StudySettings

_ANCHOR_HEADINGS = ("anchor", "anchors", "is_anchor", "reference", "is_reference")


class Design(BaseModel, frozen=True, defer_build=True):
    """The batches, and the comparison of abundances if there is one."""

    batch: str | None = None
    anchors: str | None = None
    protected: list[str] = []  # from the batch correction
    condition: str | None = None
    reference: str | None = None
    paired: str | None = None

    @classmethod
    def of(cls, files: pd.DataFrame, settings: StudySettings) -> Self:
        """Find the columns that the settings name, or that have the usual names."""
        batch, condition = (
            _column(files, name, getattr(settings, name), usual=True) for name in ("batch", "condition")
        )
        paired = _column(files, "paired", settings.paired, usual=False)
        if condition is None and (paired or settings.reference):
            raise ValueError("--paired and --reference need conditions. Name the sheet's column with --condition.")
        anchors = _column(files, "anchors", settings.anchors, usual=False)
        if anchors and (as_flags(files[anchors]) is None or batch is None):
            raise ValueError(f"--anchors: the column {anchors!r} must say yes or no of each sample, beside its batch.")
        usual = (name for name in files.columns if batch and name.casefold() in _ANCHOR_HEADINGS)
        anchors = anchors or next((name for name in usual if np.any(as_flags(files[name]))), None)
        shared: dict[str, Any] = {"batch": batch, "anchors": anchors, "protected": [condition] if condition else []}
        return cls(**shared, condition=condition, reference=settings.reference, paired=paired)

    def tried_on(self, cells: AnnData, settings: StudySettings, choices: Choices) -> Self:
        """Try the comparison before the clustering. One that cannot be made is an error only if it was asked for."""
        try:
            if self.batch and self.condition:
                pairs = obs_of(cells)[[self.batch, self.condition]].set_axis(["batch", "group"], axis="columns")
                if are_confounded(pairs.drop_duplicates().astype(str)):
                    raise ValueError(
                        f"{self.batch} and {self.condition} coincide, so nothing tells their effects apart."
                    )
            table = self.compare(cells, "sample")
        except ValueError as error:
            if settings.condition or settings.paired or settings.reference:
                raise
            choices["Comparison"] = f"none: {error}"
            return self.model_copy(update={"condition": None})
        if table is not None:
            pairing = f"paired by {self.paired}" if self.paired else "taken as independent (see --paired)"
            choices["Comparison"] = f"each {self.condition} against {table['reference'][0]}, with the samples {pairing}"
        return self

    def compare(self, adata: AnnData, key: str) -> pd.DataFrame | None:
        """Test the abundances."""
        if self.condition is None:
            return None
        return get.differential_abundance(adata, key, self.condition, reference=self.reference, paired=self.paired)


def _column(files: pd.DataFrame, option: str, name: str | None, *, usual: bool) -> str | None:
    """Return the column that an option names or, if ``usual``, that is named as the option is."""
    columns = [column for column in files.columns if column not in ("sample", "file", "gate")]
    found = [column for column in columns if column.casefold() == (name or option).casefold()]
    if name is None:
        return found[0] if found and usual else None
    if not found:
        remedy = f"Choose among {columns}." if columns else "Give a sheet that has it with --samples."
        raise KeyError(f"--{option}: the sample sheet has no column {name!r}. {remedy}")
    return name if name in found else found[0]
