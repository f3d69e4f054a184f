"""What went wrong while each file was acquired: disturbed stretches of time, and signals off the scale."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.kinds import MEASURED
from .._store import record
from .._store.files import rows_by
from .._utils.layers import dense_rows
from ..core import acquisition
from ..core.cleaning import SATURATED
from ..core.density import Values
from ._measures import Events, Rows


def acquisitions(adata: AnnData) -> dict[str, Rows]:
    """Return the rows of each file, or else of each sample, in the order of their events."""
    files = rows_by(adata, "file" if "file" in adata.obs else "sample")
    if "event" not in adata.obs:
        return files
    numbers = adata.obs["event"].to_numpy()
    return {file: rows[np.argsort(numbers[rows], kind="stable")] for file, rows in files.items()}


def event_times(events: Events) -> Values | None:
    """Return the time channel. Of several, it is the one that counts furthest."""
    if not (columns := events.of_kind("time")):
        return None
    times = events.linear.values(columns)
    return times[:, np.argmax([len(np.unique(each[:: len(each) // 2_000 + 1])) for each in times.T])]


def check_time(
    events: Events, files: dict[str, Rows], least_shift: float
) -> tuple[NDArray[np.bool_], dict[str, pd.DataFrame]]:
    """Return the disturbed events, and the tables of each file's verdict and course."""
    adata, times = events.adata, event_times(events)
    disturbed, columns = np.zeros(adata.n_obs, dtype=bool), events.of_kind(*MEASURED, "scatter", "viability")
    if times is None or not columns:
        return disturbed, {}
    verdicts, courses, stretches = [], [], []
    # Barcoded samples ran together, and others that share a file one after the other.
    samples = pd.factorize(adata.obs["sample"])[0] if "sample" in adata.obs and "barcode" not in adata.obs else None
    # A gate's file holds a part of an acquisition. Checked alone, each gate would lose other stretches.
    gates = adata.obs["gate"].cat.codes.to_numpy() if adata.obs.dtypes.get("gate") == "category" else None
    is_by_gate = gates is not None and gates.max() > 0 and not any(np.ptp(gates[rows]) for rows in files.values())
    for file, rows in files.items():
        is_joined = samples is not None and np.ptp(samples[rows]) > 0
        problem = "one gate" if is_by_gate else "concatenated" if is_joined else acquisition.time_problem(times[rows])
        channel, is_unsteady = "", False
        if not problem:
            values = np.asarray(_block(adata.X, rows), dtype=np.float32)
            course = acquisition.follow(values, columns, times[rows], least_shift, slow_is_sound=events.is_mass)
            disturbed[rows], is_unsteady = course.disturbed, course.is_unsteady
            channel = "" if course.channel < 0 else adata.var_names[columns[course.channel]]
            ends = np.flatnonzero(np.diff(course.disturbed, prepend=False, append=False)).reshape(-1, 2) - np.arange(2)
            stretches += [(file, *pair) for pair in times[rows][ends].tolist()]
            courses.append(pd.DataFrame({"file": file} | course.shown))
        verdicts.append((file, int(disturbed[rows].sum()), len(rows), channel, is_unsteady, problem))
    tables = {
        "files": pd.DataFrame(
            verdicts, columns=["file", "n_disturbed", "n_events", "channel", "unsteady", "left_alone"]
        )
    }
    if stretches:
        tables["stretches"] = pd.DataFrame(stretches, columns=["file", "first", "last"])
    return disturbed, tables | ({"course": pd.concat(courses, ignore_index=True)} if courses else {})


def count_saturated(events: Events, files: dict[str, Rows]) -> pd.DataFrame:
    """Count the events that pile up at the top of each flow detector's scale, in the values as read."""
    adata, raw = events.adata, record.raw_values(events.adata)
    columns = [] if events.is_mass else events.of_kind(*MEASURED, "scatter", "viability")
    records = []
    for file, rows in files.items() if columns else ():
        values = _block(adata.X if raw is None else raw, rows)
        tops = np.fmax.reduce(values, axis=0)
        counts = np.count_nonzero(values >= SATURATED * tops, axis=0)
        piled = [column for column in columns if tops[column] > 0 and 1 < counts[column] < len(rows)]
        records += [(file, adata.var_names[column], counts[column], counts[column] / len(rows)) for column in piled]
    kinds = {"file": str, "channel": str, "n_events": int, "share": float}
    return pd.DataFrame(records, columns=list(kinds)).astype(kinds)


def _block(matrix: Any, rows: Rows) -> Values:
    """Return some rows, without a copy where they are a run."""
    if isinstance(matrix, np.ndarray) and (np.diff(rows) == 1).all():
        return matrix[rows[0] : rows[-1] + 1]
    return dense_rows(matrix, rows)
