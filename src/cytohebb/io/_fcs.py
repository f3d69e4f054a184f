"""Reading FCS files into an AnnData."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.ranges import look_transformed
from .._store.record import start_record
from .._utils import log
from .._utils.names import make_unique, storable_frame
from ._events import read_events
from ._keywords import DataSet, naming, open_data_set, parameter_values
from ._layout import Layout, find_layout
from ._metadata import write_file_records
from ._obs import build_obs
from ._panel import merge_panels, read_panel
from ._paths import PathLike, find_files, name_files, without_suffix
from ._sample_sheet import join_sample_sheet
from ._scaling import find_scalings
from ._spillover import parse_spillover


class FileInfo(NamedTuple):
    """What an FCS file says about itself."""

    path: Path
    n_events: int
    channels: pd.DataFrame
    """The channels, laid out as ``adata.var``."""
    keywords: dict[str, str]
    """The keywords, in lower case and without ``$``."""


class Plan(NamedTuple):
    """Data sets that were checked and fit together. ``files`` has the ``obs`` columns of each."""

    data_sets: Sequence[DataSet]
    layouts: list[Layout]
    panels: list[pd.DataFrame]
    files: pd.DataFrame
    var: pd.DataFrame
    scale: bool

    def some(self, numbers: Sequence[int]) -> "Plan":
        """Return the plan for some of the files, with the channels of all, and with paths that hold on a worker."""
        data_sets = [replace(self.data_sets[n], path=self.data_sets[n].path.absolute()) for n in numbers]
        layouts, panels = [self.layouts[n] for n in numbers], [self.panels[n] for n in numbers]
        return Plan(data_sets, layouts, panels, self.files.iloc[list(numbers)], self.var, self.scale)


def read_fcs(
    path: PathLike | Iterable[PathLike],
    *,
    samples: pd.DataFrame | PathLike | None = None,
    scale: bool = True,
    dataset: int | None = None,
    channels: Literal["same", "common"] = "same",
    rename: Mapping[str, str] | None = None,
) -> AnnData:
    """Read FCS 2.0 to 3.2 files, one sample each.

    Parameters
    ----------
    path
        A file, a folder, a glob pattern or a list of these.
    samples
        A sample sheet with one row per file: a DataFrame, or a CSV, TSV or xlsx file. Its columns join ``obs``.
    scale
        Undo log amplification and gain, and give time in seconds. If False, give the values as stored.
    dataset
        Which data set to read from files that hold several. The default is the first, with a warning.
    channels
        With "same", files whose channels differ are refused. With "common", only the shared channels are read.
    rename
        New names for markers or detectors, applied before the files' channels are matched by name.

    Returns
    -------
    Events by channels as float32, with ``sample``, ``file`` and ``event`` in ``obs``, ``channel``, ``marker``, ``kind``
    and ``is_marker`` in ``var``, the shared keywords in ``uns["meta"]`` and each file's own in ``uns["files"]``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> with TemporaryDirectory() as folder:
    ...     files = ch.io.write_fcs(ch.datasets.marrow_simulated(500), folder, obs=[])
    ...     adata = ch.io.read_fcs(folder, rename={"CD3": "CD3e"})
    >>> adata.shape, adata.var_names[-1]
    ((500, 13), 'CD3e')
    """
    data_sets, files = list_samples(path, samples, dataset)
    return read_planned(plan_reading(data_sets, files, scale=scale, channels=channels, rename=rename or {}))


def list_samples(
    path: PathLike | Iterable[PathLike], samples: pd.DataFrame | PathLike | None, dataset: int | None
) -> tuple[list[DataSet], pd.DataFrame]:
    """Return the keywords of files that hold one sample each, and their ``obs`` columns."""
    data_sets = [open_data_set(file, dataset) for file in find_files(path)]
    whole_folder = isinstance(path, str | os.PathLike) and Path(path).expanduser().is_dir()
    return data_sets, sample_table(data_sets, samples, every_row=whole_folder)


def sample_table(
    data_sets: Sequence[DataSet], sheet: pd.DataFrame | PathLike | None, *, every_row: bool
) -> pd.DataFrame:
    """Return the ``obs`` columns of files that hold one sample each."""
    names = name_files([data_set.path for data_set in data_sets])
    files = pd.DataFrame({"sample": make_unique([without_suffix(name) for name in names]), "file": names})
    return files if sheet is None else join_sample_sheet(files, sheet, by="file", every_row=every_row)


def read_fcs_info(path: PathLike | Iterable[PathLike], *, dataset: int | None = None) -> list[FileInfo]:
    """Read the keywords of FCS files without their events, and check that the events are all there.

    Parameters
    ----------
    path
        A file, a folder, a glob pattern or a list of these.
    dataset
        Which data set to describe in files that hold several. The default is the first, with a warning.

    Returns
    -------
    For each file, its ``path``, ``n_events``, ``channels`` and ``keywords``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> with TemporaryDirectory() as folder:
    ...     files = ch.io.write_fcs(ch.datasets.marrow_simulated(500), folder, obs=[])
    ...     [(info.n_events, len(info.channels)) for info in ch.io.read_fcs_info(folder)]
    [(500, 13)]
    """
    data_sets = [open_data_set(file, dataset) for file in find_files(path)]
    return [
        FileInfo(each.path, find_layout(each).n_events, read_panel(each.keywords, {}), each.keywords)
        for each in data_sets
    ]


def plan_reading(
    data_sets: Sequence[DataSet], files: pd.DataFrame, *, scale: bool, channels: str, rename: Mapping[str, str]
) -> Plan:
    """Check all data sets, and match their channels."""
    layouts = [find_layout(data_set) for data_set in data_sets]
    _check_rename(data_sets, rename)
    panels = [read_panel(data_set.keywords, rename) for data_set in data_sets]
    return Plan(data_sets, layouts, panels, files, merge_panels(panels, list(files["file"]), channels), scale)


def read_planned(plan: Plan) -> AnnData:
    """Read the events into one matrix."""
    data_sets, layouts, panels, files, var, scale = plan
    n_events = [layout.n_events for layout in layouts]
    X = np.empty((sum(n_events), len(var)), dtype=np.float32)
    records = []
    parts = zip(data_sets, layouts, panels, files["file"], np.split(X, np.cumsum(n_events)[:-1]), strict=True)
    for data_set, layout, panel, file, out in log.progress(parts, "Reading", total=len(files), unit="file"):
        with naming(data_set.path):
            scalings = find_scalings(data_set.keywords, file) if scale else None
        read_events(data_set.path, layout, panel.index.get_indexer(var.index).tolist(), scalings, out)
        records.append(_record(data_set, layout, panel, file, scale))
        if not layout.n_events:
            log.warning(f"{file} holds no events.")
    adata = AnnData(X, obs=build_obs(files, n_events), var=var.copy())
    write_file_records(adata, records)
    start_record(adata, read_as_linear=not look_transformed(adata).any())
    log.info(f"Read {adata.n_obs:,} events of {adata.n_vars} channels from {len(files)} file(s).")
    return adata


def _check_rename(data_sets: Sequence[DataSet], rename: Mapping[str, str]) -> None:
    known = {name for each in data_sets for suffix in "ns" for name in parameter_values(each.keywords, suffix) if name}
    if unknown := [name for name in rename if name not in known]:
        raise KeyError(f"rename names {unknown}, which no file has. The files have {sorted(known)}.")


def _record(data_set: DataSet, layout: Layout, panel: pd.DataFrame, file: str, scaled: bool) -> dict[str, Any]:
    record = {
        "file": file,
        "path": str(data_set.path.resolve()),
        "dataset": data_set.number,
        "n_events": layout.n_events,
        "scaled": bool(scaled),
        "var_names": list(panel.index),
        "keywords": data_set.keywords,
    }
    if (spillover := parse_spillover(data_set.keywords, panel)) is not None:
        record["spill"] = storable_frame(spillover)
    return record
