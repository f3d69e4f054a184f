"""Reading FCS files into an AnnData."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.ranges import look_transformed
from .._store.record import start_record
from .._utils import log
from .._utils.arguments import generator_for
from .._utils.names import make_unique, storable_frame
from ._concatenated import NUMBER, sample_channel, sample_numbers, split_obs, split_table
from ._events import read_events
from ._keywords import DataSet, naming, open_data_set, parameter_values
from ._layout import Layout, find_layout
from ._metadata import write_file_records
from ._obs import build_obs
from ._panel import align_compensated, check_entries, merge_panels, read_panel
from ._panel_table import Entry, read_panel_table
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
    """Data sets that were checked and fit together. ``files`` has the ``obs`` columns of each.

    Where files hold several samples, ``samples`` has those columns for each, with its number in the file.
    """

    data_sets: Sequence[DataSet]
    layouts: list[Layout]
    panels: list[pd.DataFrame]
    files: pd.DataFrame
    var: pd.DataFrame
    scale: bool
    samples: pd.DataFrame | None = None
    picks: Sequence[NDArray[np.int64]] = ()  # the events to read of each file, if not all

    @property
    def table(self) -> pd.DataFrame:
        """The ``obs`` columns of each sample of each file."""
        return self.files if self.samples is None else self.samples.drop(columns=NUMBER)

    def skimming(self, n_events: int, seed: int) -> Plan:
        """Read only the events that `pp.subsample` would keep of each file."""
        sizes = zip(self.files["file"], (layout.n_events for layout in self.layouts), strict=True)
        picks = [np.sort(generator_for(file, seed).choice(n, min(n, n_events), replace=False)) for file, n in sizes]
        return self._replace(picks=picks)

    def some(self, numbers: Sequence[int]) -> Plan:
        """Return the plan for some of the files, with the channels of all, and with paths that hold on a worker."""
        data_sets = [replace(self.data_sets[n], path=self.data_sets[n].path.absolute()) for n in numbers]
        layouts, panels = [self.layouts[n] for n in numbers], [self.panels[n] for n in numbers]
        files = self.files.iloc[list(numbers)]
        samples = None if self.samples is None else self.samples[self.samples["file"].isin(files["file"])]
        return Plan(data_sets, layouts, panels, files, self.var, self.scale, samples)


def read_fcs(
    path: PathLike | Iterable[PathLike],
    *,
    samples: pd.DataFrame | PathLike | None = None,
    panel: pd.DataFrame | PathLike | None = None,
    scale: bool = True,
    dataset: int | None = None,
    channels: Literal["same", "common"] = "same",
    rename: Mapping[str, str] | None = None,
) -> AnnData:
    """Read FCS 2.0 to 3.2 files. Each is one sample, unless a channel numbers several in it.

    Parameters
    ----------
    path
        A file, a folder, a glob pattern or a list of these.
    samples
        A sample sheet with one row per file: a DataFrame, or a CSV, TSV or xlsx file. Its columns join ``obs``.
    panel
        A table of ``channel``, ``marker``, ``class`` and optionally ``cofactor``, such as CATALYST's, which overrules
        our reading of the channels. The class is "type", "state", "none" or a kind such as "viability".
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
    Events by channels as float32, with ``sample``, ``file`` and ``event`` in ``obs``, ``channel``, ``marker``,
    ``kind``, ``is_marker`` and ``marker_class`` in ``var``, the shared keywords in ``uns["meta"]`` and each file's own
    in ``uns["files"]``.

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
    return read_planned(
        plan_samples(path, samples, panel, dataset=dataset, scale=scale, channels=channels, rename=rename)
    )


def plan_samples(
    path: PathLike | Iterable[PathLike],
    sheet: pd.DataFrame | PathLike | None,
    panel: pd.DataFrame | PathLike | None,
    *,
    dataset: int | None,
    scale: bool,
    channels: str,
    rename: Mapping[str, str] | None,
) -> Plan:
    """Plan to read files of samples."""
    data_sets = [open_data_set(file, dataset) for file in find_files(path)]
    check_entries(data_sets, entries := read_panel_table(panel))
    files = sample_table(data_sets, None, every_row=False)
    plan = plan_reading(data_sets, files, scale=scale, channels=channels, rename=rename or {}, entries=entries)
    return with_samples(plan, sheet, every_row=isinstance(path, str | os.PathLike) and Path(path).expanduser().is_dir())


def with_samples(plan: Plan, sheet: pd.DataFrame | PathLike | None, *, every_row: bool) -> Plan:
    """Find the samples within concatenated files, and join the sheet."""
    if (column := sample_channel(plan.var)) is not None:
        numbers = []
        for number, layout in enumerate(plan.layouts):
            _read_file(plan, number, [plan.var.index[column]], values := np.empty((layout.n_events, 1), np.float32))
            numbers.append(sample_numbers(values[:, 0]))
        if (samples := split_table(plan.files, numbers, str(plan.var.index[column]), sheet)) is not None:
            return plan._replace(samples=samples)
    return plan._replace(files=sample_table(plan.data_sets, sheet, every_row=every_row))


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
    data_sets: Sequence[DataSet],
    files: pd.DataFrame,
    *,
    scale: bool,
    channels: str,
    rename: Mapping[str, str],
    entries: Sequence[Entry],
) -> Plan:
    """Check all data sets, and match their channels."""
    layouts = [find_layout(data_set) for data_set in data_sets]
    _check_rename(data_sets, rename)
    # The naming rules take a few milliseconds, and most files of a study have the same names.
    names = [tuple(tuple(parameter_values(each.keywords, part)) for part in ("n", "s", "type")) for each in data_sets]
    read = {
        key: read_panel(each.keywords, rename, entries)
        for key, each in dict(zip(names, data_sets, strict=True)).items()
    }
    panels = list(map(dict(zip(read, align_compensated(list(read.values())), strict=True)).__getitem__, names))
    return Plan(data_sets, layouts, panels, files, merge_panels(panels, list(files["file"]), channels), scale)


def _read_file(plan: Plan, number: int, names: Sequence[str], out: NDArray[np.float32]) -> None:
    data_set, columns = plan.data_sets[number], plan.panels[number].index.get_indexer(pd.Index(names)).tolist()
    with naming(data_set.path):
        scalings = find_scalings(data_set.keywords, plan.files["file"].iloc[number]) if plan.scale else None
    read_events(data_set.path, plan.layouts[number], columns, scalings, out, plan.picks[number] if plan.picks else None)


def read_planned(plan: Plan) -> AnnData:
    """Read the events into one matrix."""
    files, n_events = plan.files, [len(each) for each in plan.picks] or [each.n_events for each in plan.layouts]
    X = np.empty((sum(n_events), len(plan.var)), dtype=np.float32)
    blocks, records = np.split(X, np.cumsum(n_events)[:-1]), []
    for number, file in log.progress(enumerate(files["file"]), "Reading", total=len(files), unit="file"):
        _read_file(plan, number, list(plan.var.index), blocks[number])
        records.append(_record(plan.data_sets[number], plan.layouts[number], plan.panels[number], file, plan.scale))
        if not n_events[number]:
            log.warning(f"{file} holds no events.")
    obs = build_obs(files, n_events)
    if plan.picks:
        obs["event"] = np.concatenate(plan.picks).astype(obs["event"].to_numpy().dtype)
    if plan.samples is not None:
        obs = split_obs(obs, plan.samples, [block[:, sample_channel(plan.var)] for block in blocks])
    adata = AnnData(X, obs=obs, var=plan.var.copy())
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
    try:
        if (spillover := parse_spillover(data_set.keywords, panel)) is not None:
            record["spill"] = storable_frame(spillover)
    except ValueError as error:  # which stops only those who compensate
        record["spill_problem"] = str(error)
        log.warning(f"The spillover matrix of {file} cannot be read: {error}.")
    return record
