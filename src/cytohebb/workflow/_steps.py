"""The steps between reading and clustering. To add one, write it here and give it its place in `Recipe`."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import BaseModel, ConfigDict, Field

from .. import pp
from .._panel.channels import find_antigen, select_channels, type_markers
from .._panel.technology import is_mass_cytometry
from .._store.files import file_records, rows_by
from .._store.ranges import look_transformed, transformed_files
from .._store.results import Target
from .._utils.layers import var_of
from .._utils.names import list_some
from ..core.batches import Curves
from ..io._barcode_key import BARCODE, Key, read_key
from ..io._spillover import read_spillover_table
from ..pp._batch_fitting import Correction
from ..pp._batches import follow_correction
from ..pp._beads import find_baseline, follow_baseline
from ..pp._clean import clean_by_cuts
from ..pp._compensate import follow_plans
from ..pp._cuts import Asked, Cut, find_cuts, read_asked
from ..pp._debarcode import follow_key
from ..pp._measures import Events
from ..pp._spillover_plans import plan_compensation
from ._choices import Choices
from ._settings import Settings, StudySettings


class Stored(BaseModel):
    """A part of the model, which is saved as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Step(Stored):
    """What is fitted once, on a survey of the study, and then done to all its files alike."""

    changes_values: ClassVar[bool] = True  # or else it only flags events

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        """Decide for the study."""
        raise NotImplementedError

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        """Check that later files can take the step, and return it as they need it."""
        return self

    def apply(self, events: AnnData) -> None:
        """Change some files' events in place."""
        raise NotImplementedError

    def describe(self) -> str:
        """Say what was decided, or nothing if the step does not concern these files."""
        raise NotImplementedError


class Barcodes(Step):
    """Splitting each file by barcodes. A study does that as it reads them, since all later steps go by the samples."""

    changes_values: ClassVar[bool] = False
    key: Key | None = None

    @classmethod
    def of(cls, settings: StudySettings) -> Self:
        """Read the key, if there is one."""
        return cls(key=None if settings.barcodes is None else read_key(settings.barcodes))

    def adapt_to(self, settings: StudySettings) -> Self:
        """Keep the key for later files, unless they have another or none."""
        return self if settings.debarcode and settings.barcodes is None else self.of(settings)

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        return cls.of(settings)

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        return self.adapt_to(settings)

    def apply(self, events: AnnData) -> None:
        if self.key and BARCODE not in events.uns:
            follow_key(events, self.key)

    def describe(self) -> str:
        return ""


class Markers(Step):
    """The channels to cluster on, those to transform and report, and why the others are neither."""

    clustered: list[str]
    measured: list[str]
    left_out: dict[str, list[str]] | None  # None if the markers were named

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        var = var_of(survey)
        if settings.markers is not None:
            chosen = list(var.index[select_channels(survey, settings.markers)])
            return cls(
                clustered=chosen, measured=list(var.index[var["is_marker"] | var.index.isin(chosen)]), left_out=None
            )
        reasons, values = var["kind"].astype(object).where(~var["is_marker"]), np.asarray(survey.X)
        reasons[reasons.isna() & (values.min(axis=0) == values.max(axis=0))] = "constant"
        if settings.cofactor is None and (are_ready := look_transformed(survey)).any():
            reasons[reasons.isna() & ~are_ready] = "still linear, unlike the others"
        measured = list(var.index[reasons.isna()])
        if (is_type := type_markers(survey[:0, reasons.isna().to_numpy()])).any():
            apart = pd.Index(measured)[~is_type]
            reasons[apart] = var["kind"].astype(object).replace("marker", "state")[apart] + ", only reported"
        left_out = {str(reason): list(group.index) for reason, group in reasons.groupby(reasons, sort=False)}
        chosen = list(var.index[reasons.isna()])
        fitted = cls(clustered=chosen, measured=measured, left_out=left_out)
        if not chosen:
            raise ValueError(f"No channel is a marker: {fitted._reasons()}. Name some with --markers.")
        return fitted

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        found = self._columns(survey)
        if missing := [name for name in self.clustered if name not in found]:
            raise KeyError(
                f"The files have no single channel for the model's {list_some(missing)}. Theirs are "
                f"{list(survey.var_names)}. If it goes by another name here, pass --rename OLD=NEW."
            )
        return self.model_copy(update={"measured": [name for name in self.measured if name in found], "left_out": {}})

    def apply(self, events: AnnData) -> None:
        name_of = {column: name for name, column in self._columns(events).items()}
        events.var_names = [name_of.get(column, name) for column, name in enumerate(events.var_names)]
        var, is_measured = var_of(events), np.isin(np.arange(events.n_vars), list(name_of))
        others = var["marker_class"].astype(object).mask(~is_measured, "none")
        var["is_marker"], var["marker_class"] = is_measured, others.mask(var.index.isin(self.clustered), "type")

    def describe(self) -> str:
        listed = f"{len(self.clustered)}{' as asked' if self.left_out is None else ''}: {', '.join(self.clustered)}"
        return f"{listed}. Left out: {self._reasons()}" if self.left_out else listed

    @property
    def types_first(self) -> list[str]:
        """The clustered markers, and then the other measured ones."""
        return list(dict.fromkeys(self.clustered + self.measured))

    def _reasons(self) -> str:
        return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in (self.left_out or {}).items())

    def _columns(self, events: AnnData) -> dict[str, int]:
        """Find each marker: by its own name, or else with another metal or dye, in a channel that no other has."""
        found = {name: list(events.var_names).index(name) for name in self.measured if name in events.var_names}
        for name in (name for name in self.measured if name not in found):
            if (column := find_antigen(events, name)) is not None and column not in found.values():
                found[name] = column
        return found


class Beads(Step):
    """Normalisation of mass cytometry files to the counts that beads have in the study as a whole."""

    baseline: dict[str, float] = {}

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        is_wanted = settings.normalize_beads and not look_transformed(survey).any()
        return cls(baseline=find_baseline(Events(survey)) if is_wanted else {})

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        if not self.baseline or set(self.baseline) <= set(survey.var_names):
            return self
        # Another panel has other names for the beads' channels, so its files can only be steadied among themselves.
        return type(self)(baseline=find_baseline(Events(survey)))

    def apply(self, events: AnnData) -> None:
        if self.baseline:
            follow_baseline(events, self.baseline)

    def describe(self) -> str:
        return f"normalised by {', '.join(self.baseline)}" if self.baseline else ""


class Compensation(Step):
    """Compensation with each file's own matrix, with one for all, or not at all."""

    wanted: bool
    skipped: str | None = None  # the reason
    matrix: dict[str, dict[str, float]] | None = None  # each dye's spillover into each detector

    @classmethod
    def fit(cls, survey: AnnData, settings: StudySettings) -> Self:
        if not settings.compensate:
            return cls(wanted=False, skipped="none, as asked")
        if settings.spillover is not None:
            table = read_spillover_table(settings.spillover)
            if table.index.has_duplicates or table.columns.has_duplicates:
                raise ValueError(f"--spillover: {settings.spillover} names a channel twice. Name each once.")
            return cls.model_validate({"wanted": True, "matrix": table.to_dict("index")})
        if is_mass_cytometry(survey):
            return cls(wanted=True, skipped="none, for mass cytometry")
        if look_transformed(survey).any():
            return cls(wanted=True, skipped="none: the values are transformed, and that comes after compensation")
        if not any({"spill", "spill_problem"} & set(record) for record in file_records(survey).values()):
            return cls(wanted=True, skipped="none: the files have no spillover matrix")
        return cls(wanted=True)

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        is_asked = settings.spillover is not None or "compensate" in settings.model_fields_set
        # Files that lack the matrix that the first ones had are refused when the step is applied.
        is_open = self.wanted and self.skipped is not None
        return self.fit(survey, settings) if is_asked or is_open else self

    def apply(self, events: AnnData) -> None:
        if self.skipped is None:
            matrix = None if self.matrix is None else pd.DataFrame(self.matrix).T
            follow_plans(events, plan_compensation(events, events.X, matrix))

    def describe(self) -> str:
        return self.skipped or (
            "with each file's own spillover matrix" if self.matrix is None else "with the matrix given"
        )


class Cleaning(Step):
    """Flagging the events that are no live single cells, by the study's cuts or by a manual gate."""

    changes_values: ClassVar[bool] = False
    wanted: bool
    gate: str | None
    asked: Asked = {}
    cuts: list[Cut] | None = None

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        return cls(wanted=settings.clean, gate=settings.keep_gate, asked=read_asked(settings.cuts)).adapt(
            survey, settings
        )

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        if self.gate is not None and "gate" not in survey.obs:
            raise ValueError(f"The run kept only the gate {self.gate!r}. Give the new files' gates with --gates.")
        has_channels = self.cuts and all(set(cut.channels) <= set(survey.var_names) for cut in self.cuts)
        if not self.wanted or self.gate is not None or has_channels:
            return self
        samples = list(rows_by(survey, "sample").values())
        return self.model_copy(update={"cuts": find_cuts(Events(survey), samples, self.asked)})

    def apply(self, events: AnnData) -> None:
        if self.gate is not None:
            pp.clean(events, gate=self.gate)
        elif self.wanted:
            clean_by_cuts(
                Target(events, "clean", "clean", copy=False), self.asked, "sample", lambda *_: self.cuts or []
            )

    def describe(self) -> str:
        if not self.wanted:
            return "none, as asked"
        return "by the study's cuts, which each sample adjusts" if self.gate is None else f"by the gate {self.gate}"


class Transform(Step):
    """Arcsinh with a cofactor for each marker, or no transform."""

    cofactors: dict[str, float] | None
    looked_transformed: bool

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        cofactors, looked_transformed = None, bool(look_transformed(survey).any())
        if settings.cofactor is None:
            _refuse_mixed_scales(survey)
        if settings.transform and (settings.cofactor is not None or not looked_transformed):
            pp.arcsinh(trial := survey.copy(), cofactor=settings.cofactor, force=True)
            cofactors = var_of(trial)["arcsinh_cofactor"].dropna().to_dict()
        return cls.model_validate({"cofactors": cofactors, "looked_transformed": looked_transformed})

    def adapt(self, survey: AnnData, settings: StudySettings) -> Self:
        _refuse_mixed_scales(survey)
        if look_transformed(survey).any() != self.looked_transformed:
            new, old = ("linear", "transformed") if self.looked_transformed else ("transformed", "linear")
            raise ValueError(f"The new files look {new}, and the run's were {old}. Export them as those were.")
        return self

    def apply(self, events: AnnData) -> None:
        if self.cofactors is None:
            pp.mark_ready(events)
        else:
            present = {name: value for name, value in self.cofactors.items() if name in events.var_names}
            pp.arcsinh(events, cofactor=present, force=True)

    def describe(self) -> str:
        if self.cofactors is None:
            return (
                "none: the values look transformed (--cofactor overrides this)"
                if self.looked_transformed
                else "none, as asked"
            )
        if len(shared := set(self.cofactors.values())) == 1:
            return f"arcsinh(x / {shared.pop():g})"
        return "arcsinh, with the cofactors " + ", ".join(f"{name} {value:g}" for name, value in self.cofactors.items())


def _refuse_mixed_scales(survey: AnnData) -> None:
    files = transformed_files(survey)
    if files and "" not in files:
        raise ValueError(
            f"The values of {list_some(list(files))} look transformed, and those of the other files linear, so they "
            "cannot be compared. Export all files alike. If all are linear, give --cofactor."
        )


class Curve(Stored):
    """What some evenly spaced values from ``low`` to ``high`` become."""

    low: float
    high: float
    after: list[float]


class Batches(Step):
    """A curve for each batch and marker. It is fitted last, on the cells to cluster, and so starts empty."""

    column: str | None = None  # None if all files are one batch
    curves: dict[str, dict[str, Curve]] = {}
    files: dict[str, list[int]] = {}  # checksums of the names of each batch's files

    @classmethod
    def of(
        cls, column: str | None, correction: Correction, files: dict[str, list[int]], known: dict[str, dict[str, Curve]]
    ) -> Self:
        """Store a correction beside the curves of some known batches."""
        curves = {
            batch: {
                marker: Curve(low=before[0], high=before[-1], after=after.tolist())
                for marker, before, after in zip(correction.markers, *each, strict=True)
            }
            for batch, each in correction.curves.items()
        }
        return cls(column=column, curves=known | curves, files=files)

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings) -> Self:
        return cls()

    def apply(self, events: AnnData) -> None:
        curves = {
            batch: Curves(
                np.array([np.linspace(each.low, each.high, len(each.after)) for each in own.values()]),
                np.array([each.after for each in own.values()]),
            )
            for batch, own in self.curves.items()
        }
        if curves:
            follow_correction(events, self.column, Correction([*next(iter(self.curves.values()))], curves, {}))

    def describe(self) -> str:
        return ""


class Recipe(Stored):
    """The steps, in their order."""

    barcodes: Barcodes = Field(default_factory=Barcodes)
    markers: Markers
    beads: Beads = Field(default_factory=Beads)
    compensation: Compensation
    cleaning: Cleaning
    transform: Transform
    batches: Batches = Field(default_factory=Batches)

    @classmethod
    def fit(cls, survey: AnnData, settings: Settings, choices: Choices) -> Self:
        """Fit each step on the survey as those before it leave it."""
        kinds = cls.__annotations__.items()
        return cls._taken(((name, kind.fit(survey, settings)) for name, kind in kinds), survey, choices)

    def adapt(self, survey: AnnData, settings: StudySettings, choices: Choices) -> Self:
        """Do the same for later files, whose batches are yet to be fitted."""
        steps = self.with_batches(Batches())
        return self._taken(((name, step.adapt(survey, settings)) for name, step in steps), survey, choices)

    def with_batches(self, batches: Batches) -> Self:
        """Return the recipe with another last step."""
        return self.model_copy(update={"batches": batches})

    @classmethod
    def _taken(cls, steps: Iterator[tuple[str, Step]], survey: AnnData, choices: Choices) -> Self:
        taken = {}
        for name, step in steps:
            taken[name] = step
            if described := step.describe():
                choices[name.capitalize()] = described
            if step.changes_values:
                step.apply(survey)
        return cls.model_validate(taken)

    def apply(self, events: AnnData, *, values_only: bool = False) -> None:
        """Take some files' events through the steps."""
        for _, step in self:
            if step.changes_values or not values_only:
                step.apply(events)
