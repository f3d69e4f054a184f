"""Labelling, exporting and tallying every event of one part. This is the same here and on a cluster."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._graph.transfer import MAX_REMOTENESS, Labeller
from .._panel.channels import select_channels
from .._store.files import rows_by
from .._store.groups import SKETCH_WEIGHT, group_medians, is_clean
from .._store.labels import UNASSIGNED
from .._store.thresholds import THRESHOLD, group_states
from .._utils.compute import computing
from .._utils.folders import CHECKPOINTS, FCS_FOLDER
from .._utils.layers import obs_of, var_of
from ..io._barcode_key import BARCODE
from ..io._write import label_channels, write_events
from . import _checkpoints as checkpoints
from ._parts import Part, Prepare, lacks_barcode, usable

POPULATION, NO_BARCODE, LEFT_OUT = "population", "no barcode", -1


class Found(NamedTuple):
    """Each event's place among the names and the confidence in it, both -1 where it was left out."""

    codes: NDArray[np.integer]
    confidence: NDArray[np.float32]
    remote_share: float = 0.0

    @classmethod
    def among(cls, n_events: int, rows: Any, codes: Any, confidence: Any, remote_share: float = 0.0) -> Self:
        """Leave out all events but some rows."""
        found = cls(np.full(n_events, LEFT_OUT, np.int32), np.full(n_events, LEFT_OUT, np.float32), remote_share)
        found.codes[rows], found.confidence[rows] = codes, confidence
        return found


def by_vote(events: AnnData, labeller: Labeller, n_jobs: int | None) -> Found:
    """Label the usable events from a reference."""
    keep = usable(events, labeller.columns_in(events))
    with computing(n_jobs) as workers:
        labels, confidence, remote_share, _ = labeller.labels(
            events if keep.all() else events[keep], MAX_REMOTENESS, workers
        )
    return Found.among(events.n_obs, keep, labels.codes, confidence, remote_share)


@dataclass(frozen=True)
class Labelling:
    """How events get their labels, and what is written and counted."""

    key: str
    names: list[str]  # the last is "unassigned"
    find: Callable[[AnnData], Found]
    version: str | None = None  # sums up all that `find` goes by, if a rerun is to resume
    populations: dict[str, list[str]] | None = None  # the labels of each. Those of none are discarded.
    gates: list[str] = field(default_factory=list)  # of all parts, so that their numbers agree
    thresholds: dict[str, float] = field(default_factory=dict)  # where each marker turns positive
    n_shown: int = 0  # the events of each file to keep for a plot of the cleaning

    @classmethod
    def by_reference(cls, labeller: Labeller, key: str, n_jobs: int | None, **rest: Any) -> Self:
        """Let the nearest cells of a reference vote."""
        digest = hashlib.sha256(repr((key, labeller.names, labeller.params, rest)).encode())
        for array in (labeller.reference.tiles.points, labeller.reference.centre, *labeller.reference.voters):
            digest.update(array.tobytes())
        return cls(key, labeller.names, partial(by_vote, labeller=labeller, n_jobs=n_jobs), digest.hexdigest(), **rest)

    @property
    def tallied(self) -> tuple[str, list[str]]:
        """The column that the cells are counted by, and its labels."""
        return (self.key, self.names) if self.populations is None else (POPULATION, [*self.populations, UNASSIGNED])

    def channels(self, events: AnnData, found: Found) -> dict[str, Any]:
        """Return what the exported files gain."""
        unassigned = len(self.names) - 1
        labels = pd.Categorical.from_codes(np.where(found.codes < 0, unassigned, found.codes), pd.Index(self.names))
        added: dict[str, Any] = {self.key: labels, f"{self.key}_confidence": found.confidence}
        if "clean" in events.obs:
            added["clean"] = events.obs["clean"].to_numpy()
        if "yields" in (entry := events.uns.get(BARCODE, {})):
            added[BARCODE] = (
                events.obs[BARCODE].cat.set_categories([*entry["yields"][BARCODE].unique(), UNASSIGNED]).array
            )
        if self.gates:
            added["gate"] = pd.Categorical(events.obs["gate"]).set_categories(pd.Index(self.gates))
        if self.populations is not None:
            added[POPULATION] = pd.Categorical.from_codes(self.groups(found), pd.Index(self.tallied[1]))
            added[POPULATION] = added[POPULATION].fillna(UNASSIGNED)
        return added

    def groups(self, found: Found) -> NDArray[np.integer]:
        """Return each event's place among the tallied labels, or -1 where it is left out or discarded."""
        if self.populations is None:
            return found.codes
        members = [*self.populations.values(), [UNASSIGNED]]
        place = {name: number for number, names in enumerate(members) for name in names}
        return np.array([*(place.get(name, LEFT_OUT) for name in self.names), LEFT_OUT], np.int32)[found.codes]


def label_part(part: Part, prepare: Prepare | None, labelling: Labelling, out: Path) -> AnnData:
    """Write the files with a label for each event, and return a row for each label of each unit."""
    events, targets = part.load(prepare), _files_of_exports(out / FCS_FOLDER, part)
    checkpoint = out / CHECKPOINTS / f"{part.exports[0]}.labels.h5ad"
    if labelling.version:
        fingerprint = part.fingerprint(events, labelling.version)
        if (done := checkpoints.recall(checkpoint, fingerprint + _stamps(targets))) is not None:
            return done
    found = labelling.find(events)
    tally = _tally(events, part.unit, labelling, found)
    tally.uns["events"], tally.uns["remote_share"] = _account(part, events, found), found.remote_share
    tally.uns["sizes"] = np.bincount(found.codes + 1, minlength=len(labelling.names) + 1)[1:]
    rows_of = rows_by(events, "file")
    if labelling.n_shown and "clean_measures" in events.obsm:
        tally.uns["shown"] = _shown(events, list(rows_of.values()), labelling.n_shown)

    added = label_channels(pd.DataFrame(labelling.channels(events, found), copy=False))
    (out / FCS_FOLDER).mkdir(parents=True, exist_ok=True)
    with checkpoints.scratch(checkpoint.parent) as folder:
        drafts = {
            Path(folder, target.name): np.concatenate([rows_of[file] for file in files if file in rows_of])
            for target, files in targets.items()
            if any(file in rows_of for file in files)
        }
        write_events(events, drafts, added)
        for draft in drafts:
            draft.replace(out / FCS_FOLDER / draft.name)
    return checkpoints.remember(checkpoint, fingerprint + _stamps(targets), tally) if labelling.version else tally


def _files_of_exports(folder: Path, part: Part) -> dict[Path, list[str]]:
    files: dict[Path, list[str]] = {}
    for export, file in zip(part.exports, part.plan.files["file"], strict=True):
        files.setdefault(folder / export, []).append(file)
    return files


def _stamps(paths: dict[Path, list[str]]) -> str:
    return repr([(path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()])


def _tally(events: AnnData, unit: str, labelling: Labelling, found: Found) -> AnnData:
    (key, names), groups, obs = labelling.tallied, labelling.groups(found), obs_of(events)
    pairs = np.where(groups < 0, LEFT_OUT, obs[unit].cat.codes.to_numpy(np.int64) * len(names) + groups)
    codes, distinct = pd.factorize(pairs, sort=True)
    some_row, sizes = np.empty(len(distinct), np.intp), np.bincount(codes)
    some_row[codes] = np.arange(events.n_obs)
    columns = select_channels(events, None)
    medians = group_medians(events, codes, pd.RangeIndex(len(distinct)), columns, None).to_numpy(np.float32)
    rows = pd.DataFrame(
        {
            "file": obs["file"].array[some_row],
            "sample": obs["sample"].array[some_row],
            key: pd.Categorical.from_codes(groups[some_row], pd.Index(names)),
            SKETCH_WEIGHT: sizes,
            f"{key}_confidence": np.bincount(codes, found.confidence) / sizes,
        }
    )
    counted = distinct != LEFT_OUT
    var = (
        var_of(events)
        .iloc[columns]
        .assign(**{THRESHOLD: lambda own: own.index.map(labelling.thresholds).astype(float)})
    )
    states = group_states(events, codes, len(distinct), columns, var[THRESHOLD].to_numpy())
    layers: Any = {name: each[counted] for name, each in states.items()}
    return AnnData(medians[counted], obs=rows[counted].rename(index=str), var=var, layers=layers)


def _account(part: Part, events: AnnData, found: Found) -> pd.DataFrame:
    """Count what became of each file's events."""
    obs, files = obs_of(events), pd.Index(part.plan.files["file"], name="file")
    counts = {"events": pd.Series([layout.n_events for layout in part.plan.layouts], files)}
    if "gate" in part.plan.files:
        counts["also in a smaller gate"] = counts["events"] - obs["file"].value_counts().reindex(files, fill_value=0)
    for reason in obs["clean_reason"].cat.categories if "clean_reason" in obs else ():
        counts[reason] = obs["file"][obs["clean_reason"] == reason].value_counts()
    if (is_lost := lacks_barcode(events) & is_clean(events)).any():
        counts[NO_BARCODE] = obs["file"][is_lost].value_counts()
    counts["labelled"] = obs["file"][found.codes >= 0].value_counts()
    return pd.DataFrame({name: each.rename(index=str).reindex(files, fill_value=0) for name, each in counts.items()})


def _shown(events: AnnData, files: list[NDArray[np.intp]], n_events: int) -> pd.DataFrame:
    rows = np.concatenate([each[:: -(-len(each) // n_events)] for each in files])
    described = obs_of(events)[["sample", "clean_reason"]].iloc[rows]
    return described.join(cast("pd.DataFrame", events.obsm["clean_measures"]).iloc[rows]).reset_index(drop=True)
