"""The work on one file. These functions are the same on one machine and on a cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, io, pp
from .._common.channels import select_channels
from .._common.compute import computing
from .._common.groups import SKETCH_WEIGHT
from .._common.labels import UNASSIGNED
from .._common.transfer import MAX_REMOTENESS, Labeller
from ..io._write import LABEL_TABLE
from . import _checkpoints as checkpoints
from ._files import File, Prepare, usable

FCS_FOLDER = "fcs"
_NO_CELLS = "Check the file and its cleaning, or leave it out."


def subsample_file(file: File, prepare: Prepare | None, n: int, seed: int) -> AnnData:
    """Return random events."""
    pp.subsample(events := file.load(prepare), n=n, by="file", random_state=seed)
    return events


def sketch_file(
    file: File,
    prepare: Prepare | None,
    out: Path,
    n: int,
    markers: str | Sequence[str] | None,
    seed: int,
    n_jobs: int | None,
) -> AnnData:
    """Return a sketch of the file's cells."""
    events = file.load(prepare)
    checkpoint = out / checkpoints.FOLDER / f"{file.export}.sketch.h5ad"
    fingerprint = file.fingerprint(events, n, markers, seed)
    if (done := checkpoints.recall(checkpoint, fingerprint)) is not None:
        return done
    if not (keep := usable(events, select_channels(events, markers))).any():
        raise ValueError(f"None of its events is a cell to cluster. {_NO_CELLS}")
    if not keep.all():
        events = events[keep].copy()
    pp.sketch(events, n=n, by="file", markers=markers, random_state=seed, n_jobs=n_jobs)
    return checkpoints.remember(checkpoint, fingerprint, events)


def label_file(
    file: File, prepare: Prepare | None, out: Path, labeller: Labeller, key: str, version: str, n_jobs: int | None
) -> AnnData:
    """Write the file with a label for each event, and return a row for each label: its cells' number and medians."""
    events, target = file.load(prepare), out / FCS_FOLDER / file.export
    checkpoint = out / checkpoints.FOLDER / f"{file.export}.labels.h5ad"
    fingerprint = file.fingerprint(events, key, version)
    if target.exists() and (done := checkpoints.recall(checkpoint, fingerprint + _stamp(target))) is not None:
        return done
    if not (keep := usable(events, labeller.columns_in(events))).any():
        raise ValueError(f"None of its events is a cell to label. {_NO_CELLS}")
    cells = events if keep.all() else events[keep]
    with computing(n_jobs) as workers:
        labels, confidence, remote_share, _ = labeller.labels(cells, MAX_REMOTENESS, workers)
    tally = _tally(cells, labels, key)
    tally.uns["events"], tally.uns["remote_share"] = _account(events, keep), remote_share
    del cells

    codes, certainty = np.full(events.n_obs, labeller.names.index(UNASSIGNED)), np.zeros(events.n_obs, np.float32)
    codes[keep], certainty[keep] = labels.codes, confidence
    events.obs[key] = pd.Categorical.from_codes(codes, pd.Index(labeller.names))
    events.obs[f"{key}_confidence"] = certainty
    added = [name for name in (key, f"{key}_confidence", "clean") if name in events.obs]
    with checkpoints.scratch(checkpoint.parent) as folder:
        (draft,) = io.write_fcs(events, folder, obs=added, obsm=[])
        target.parent.mkdir(exist_ok=True)
        tally.uns[LABEL_TABLE] = Path(folder, LABEL_TABLE).read_bytes().decode()  # the same for every file
        draft.replace(target)
    return checkpoints.remember(checkpoint, fingerprint + _stamp(target), tally)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f" {status.st_size} {status.st_mtime_ns}"


def _tally(cells: AnnData, labels: "pd.Categorical[str]", key: str) -> AnnData:
    var: Any = cells.var
    labelled = AnnData(cells.X, obs=pd.DataFrame({key: labels}, index=cells.obs_names), var=var.copy())
    medians, counts = get.medians(labelled, key), labelled.obs[key].value_counts()
    obs = pd.DataFrame({key: medians.index, SKETCH_WEIGHT: counts[medians.index].to_numpy()})
    return AnnData(medians.to_numpy(np.float32), obs=obs.rename(index=str), var=var.loc[medians.columns].copy())


def _account(events: AnnData, keep: np.ndarray) -> pd.DataFrame:
    """Count what became of the events."""
    flagged = events.obs["clean_reason"].value_counts(sort=False) if "clean_reason" in events.obs else {}
    return pd.DataFrame([{"events": events.n_obs, **dict(flagged), "labelled": int(keep.sum())}])
