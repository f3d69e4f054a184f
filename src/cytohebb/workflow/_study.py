"""A study's files, and the passes over them.

All cells, a sketch and Dask take the same passes. They differ in how the files are divided into parts: a small study
is one part that stays in memory, and a large one has a part for each sample or each few.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from anndata import AnnData

from .. import io
from .._store.groups import TALLY
from .._utils.folders import FCS_FOLDER
from .._utils.layers import obs_of
from ..cohort._gathering import SURVEYED_EVENTS, Selection, gather_part, sketch_size, survey_part, survey_size
from ..cohort._labelling import Labelling, label_part
from ..cohort._parts import HeldPart, Part, Prepare
from ..cohort._pooling import pool, pool_tallies
from ..cohort._running import for_each_part, threads_of_workers
from ..io._barcode_key import BARCODE, Key, barcoded_samples, split_by_barcode
from ..io._fcs import Plan, plan_reading, read_planned, sample_table, with_samples
from ..io._gated import gate_table, read_planned_gates
from ..io._keywords import open_data_set, parameter_values
from ..io._obs import build_obs
from ..io._panel import check_entries
from ..io._panel_table import Entry, read_panel_table
from ..io._paths import find_files
from ..io._write import export_names
from ..pp._debarcode import follow_key
from ._choices import Choices
from ._layout import find_layout
from ._model import Fitted
from ._privacy import drop_private_keywords
from ._settings import MANY_EVENTS, StudySettings
from ._steps import Barcodes

# Each part costs a fraction of a second, however small it is.
_EVENTS_PER_PART = 250_000
_MIN_CELLS = 100


@dataclass(frozen=True)
class Study:
    """Files that were checked and fit together, with the sheet's columns and the name of each one's export."""

    plan: Plan
    exports: list[str]
    parts: list[Part]
    settings: StudySettings
    is_sketched: bool
    panel: Sequence[Entry] = ()

    @classmethod
    def open(cls, settings: StudySettings, known: Fitted | None, choices: Choices) -> Self:
        """Read the keywords and the sheet. An earlier run's renamings and panel hold wherever they find a channel."""
        for name in ("samples", "panel", "spillover", "barcodes"):
            if (path := getattr(settings, name)) is not None and not path.is_file():
                raise ValueError(f"--{name}: there is no file {path}.")
        known_names, known_panel = (known.rename, known.panel) if known else ({}, [])
        key = (known.recipe.barcodes.adapt_to(settings) if known else Barcodes.of(settings)).key
        data_sets = [open_data_set(file, None) for file in find_files(settings.folder)]
        names = {
            name for each in data_sets if known_names for part in "ns" for name in parameter_values(each.keywords, part)
        }
        check_entries(data_sets, given := read_panel_table(settings.panel))
        plan = plan_reading(
            data_sets,
            sample_table(data_sets, None, every_row=False),
            scale=True,
            channels="common" if settings.common_channels else "same",
            rename={old: new for old, new in known_names.items() if old in names} | settings.rename,
            entries=(entries := given or known_panel),
        )
        if not (n_events := sum(layout.n_events for layout in plan.layouts)):
            raise ValueError(f"The files in {settings.folder} hold no events.")
        layout, evidence = ("samples", "") if key else find_layout(plan, settings)
        if key:
            plan = plan._replace(samples=barcoded_samples(plan.files, key, settings.samples))
        elif layout == "gates":
            plan = plan._replace(files=gate_table(data_sets, settings.samples))
        else:
            plan = with_samples(plan, settings.samples, every_row=settings.folder.is_dir())
        choices["Files"] = (
            f"{len(data_sets)}, one per {layout.removesuffix('s')}, {evidence}"
            if plan.samples is None
            else f"{len(data_sets)}, split into {plan.samples['sample'].nunique()} samples by "
            + ("their barcodes" if key else "the channel that numbers them")
        )
        needs_all = layout == "gates" or settings.gates is not None or settings.cells_per_sample is not None
        is_sketched = n_events > MANY_EVENTS and not needs_all if settings.sketch is None else settings.sketch
        # Workers have working folders of their own.
        gates = Path(settings.gates).absolute() if settings.gates and Path(settings.gates).is_file() else settings.gates
        read = partial(_read, key=key, gates=gates, keep_keywords=settings.keep_keywords)
        study = cls.of(plan, export_names(plan.files), read, settings, is_sketched)
        can_skim = is_sketched and plan.samples is None and layout != "gates" and gates is None
        return replace(study, parts=[replace(part, can_skim=can_skim) for part in study.parts], panel=entries)

    @classmethod
    def of(
        cls, plan: Plan, exports: list[str], read: Callable[[Plan], AnnData], settings: StudySettings, is_sketched: bool
    ) -> Self:
        """Divide the files into parts, each of whole samples."""
        if not is_sketched:
            return cls(plan, exports, [HeldPart(plan, exports, "sample", read)], settings, is_sketched)
        groups: list[list[int]] = [[]]
        n_held = 0
        for numbers in plan.files.groupby("sample", sort=False, observed=True).indices.values():
            n_events = sum(plan.layouts[number].n_events for number in numbers)
            if n_held and n_events and n_held + n_events > _EVENTS_PER_PART:
                groups, n_held = [*groups, []], 0
            groups[-1], n_held = [*groups[-1], *numbers], n_held + n_events
        parts = [Part(plan.some(numbers), [exports[n] for n in numbers], "sample", read) for numbers in groups]
        return cls(plan, exports, parts, settings, is_sketched)

    @property
    def n_events(self) -> int:
        """The events of all files."""
        return sum(layout.n_events for layout in self.plan.layouts)

    @property
    def n_surveyed(self) -> int:
        """The events of each file that choices are made on, and that show the cleaning."""
        return SURVEYED_EVENTS if self.n_events <= SURVEYED_EVENTS else survey_size(len(self.exports))

    @property
    def n_jobs(self) -> int | None:
        """The threads for each part."""
        return threads_of_workers(self.settings.scheduler, self.settings.threads)

    def survey(self) -> AnnData:
        """Return random events of each file, as read."""
        return self._pooled(partial(survey_part, prepare=None, n=self.n_surveyed, seed=0), "Reading")

    def gather(self, prepare: Prepare, markers: list[str], draft: Path, choices: Choices) -> AnnData:
        """Return the cells to cluster: all that are clean, some random ones, or a sketch."""
        n, seed = self.settings.cells_per_sample, self.settings.seed
        selection = Selection("all" if n is None else "random", n, markers, seed)
        if self.is_sketched:
            selection = Selection("sketch", self.settings.sketch_cells or sketch_size(len(self.exports)), markers, seed)
        step = partial(gather_part, prepare=prepare, selection=selection, out=draft.absolute(), n_jobs=self.n_jobs)
        cells = self._pooled(step, "Sketching")
        if self.is_sketched:
            choices["Sketch"] = f"{cells.n_obs:,} cells, up to {cells.obs['file'].value_counts().max():,} of each file"
        elif n is not None:
            choices["Subsample"] = f"at most {n:,} cells per sample, {cells.n_obs:,} in all"
        if cells.n_obs < _MIN_CELLS:
            raise ValueError(
                f"Only {cells.n_obs} of {self.n_events:,} events are left as cells, and it takes {_MIN_CELLS}. "
                "Check the files, the cleaning, and --cells-per-sample or --sketch-cells."
            )
        return cells

    def label(self, prepare: Prepare, labelling: Labelling, draft: Path) -> AnnData:
        """Export every event with its labels, and return the tally, with a row for each label of each sample."""
        step = partial(label_part, prepare=prepare, labelling=labelling, out=draft.absolute())
        results = for_each_part(step, self.parts, self.settings.scheduler, "Labelling")
        for path in set((draft / FCS_FOLDER).iterdir()) - {draft / FCS_FOLDER / name for name in self.exports}:
            path.unlink()  # an interrupted run had other files
        tally = pool_tallies(results, self.plan.table, labelling, {})
        del obs_of(tally)["file"]
        table = self.plan.files if self.plan.samples is None else self.plan.samples
        sheet = build_obs(table.drop(columns="gate", errors="ignore"), [1] * len(table))
        tally.uns[TALLY]["sheet"] = sheet.drop(columns="event")
        return tally

    def _pooled(self, step: Callable[[Part], Any], title: str) -> AnnData:
        return pool(for_each_part(step, self.parts, self.settings.scheduler, title), self.plan.table, "sample")


def read_samples(plan: Plan, key: Key | None) -> AnnData:
    """Read files, and give each event its sample."""
    events = read_planned(plan._replace(samples=None) if key else plan)
    if key and plan.samples is not None and events.n_obs:
        follow_key(events, key)
        events.obs = split_by_barcode(
            obs_of(events), plan.samples, events.obs[f"{BARCODE}_nearest"].cat.codes.to_numpy()
        )
    return events


def _read(plan: Plan, key: Key | None, gates: Path | str | None, keep_keywords: bool) -> AnnData:
    events = read_planned_gates(plan) if "gate" in plan.files else read_samples(plan, key)
    if gates is not None:  # before the keywords go, since a workspace knows its samples by them
        io.read_gates(events, gates, terminal_only=True)
    if not keep_keywords:
        drop_private_keywords(events)
    return events
