"""The columns of the sample sheet that a run compares by."""

from typing import Self

import pandas as pd
from anndata import AnnData
from pydantic import BaseModel

from .. import get
from ._choices import Choices
from ._settings import StudySettings


class Design(BaseModel, frozen=True, defer_build=True):
    """The batches, and the comparison of abundances if there is one."""

    batch: str | None = None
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
        return cls(batch=batch, condition=condition, reference=settings.reference, paired=paired)

    def tried_on(self, cells: AnnData, settings: StudySettings, choices: Choices) -> Self:
        """Try the comparison before the clustering. One that cannot be made is an error only if it was asked for."""
        try:
            table = self.compare(cells, "sample")
        except ValueError as error:
            if settings.condition or settings.paired or settings.reference:
                raise
            choices["Comparison"] = f"none: {error}"
            return type(self)(batch=self.batch)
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
