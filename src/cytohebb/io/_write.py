"""Writing cluster numbers and embeddings back into FCS files."""

import csv
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.files import file_records, rows_by
from .._store.groups import require_single_cells
from .._store.labels import UNASSIGNED
from .._store.ranges import values_as_read
from .._utils import log
from .._utils.arguments import require_cells
from .._utils.layers import obs_of
from ._csv import as_text
from ._export import Channel, Export, restore_events, write_export, written_name
from ._keywords import open_data_set
from ._paths import PathLike, without_suffix

LABEL_TABLE = "labels.csv"
_OUR_KEYWORD = "cytohebb_export"
_EXPORT_FORMAT = 1
_NO_LABEL = -1
# The values and the $PnTYPE of each new channel
Added = dict[str, tuple[NDArray[Any], str]]
# A channel, a number in it, and its name and description
LabelRow = tuple[str, int, str, str]


def write_fcs(
    adata: AnnData,
    folder: PathLike,
    *,
    obs: str | Sequence[str] | None = None,
    obsm: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write one FCS file per sample, with labels and embeddings as further channels.

    The files hold the values as read, neither compensated nor transformed, in the order of their events.
    ``labels.csv`` gives the name and description of each number of a label channel. Clusters keep their numbers,
    other labels count from 1, and -1 stands for no label.

    Parameters
    ----------
    adata
        Events by channels.
    folder
        Where to write. It is created if need be.
    obs
        The columns of ``obs`` to add. The default is every clustering, and "gate".
    obsm
        The entries of ``obsm`` to add. The default is "X_umap" and "X_tsne", where they exist.
    overwrite
        Replace the files of an earlier export. No other FCS file is ever replaced, nor one that ``adata`` came from.

    Returns
    -------
    The FCS files that were written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> adata = ch.datasets.shapes(500)
    >>> with TemporaryDirectory() as folder:
    ...     files = ch.io.write_fcs(adata, folder, obs="gate", obsm="X_plane")
    ...     list(ch.io.read_fcs(files).var_names)
    ['x', 'y', 'gate', 'plane1', 'plane2']
    """
    require_cells(adata)
    require_single_cells(adata)
    folder = Path(folder).expanduser()
    values_as_read(adata)
    added, label_table = _added_channels(adata, obs, obsm)
    samples = _rows_in_event_order(adata)
    targets = [folder / name for name in file_names(list(samples))]
    table_target = [folder / LABEL_TABLE] if label_table else []
    _check_targets(targets + table_target, file_records(adata), overwrite)

    folder.mkdir(parents=True, exist_ok=True)
    # Nothing appears under its real name until all is written.
    with TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        drafts = [Path(staging, f"{target.name}.part") for target in targets]
        write_events(adata, dict(zip(drafts, samples.values(), strict=True)), added)
        write_label_table(Path(staging) / f"{LABEL_TABLE}.part", label_table)
        for target in targets + table_target:
            (Path(staging) / f"{target.name}.part").replace(target)
    log.info(f"Wrote {len(targets)} FCS file(s) to {folder}, with the added channels {list(added)}.")
    return targets


def write_events(adata: AnnData, files: dict[Path, NDArray[np.intp]], added: Added) -> None:
    """Write some rows to each of these files, as read and with the added channels."""
    as_read, records = values_as_read(adata), file_records(adata)
    ours = {_OUR_KEYWORD: str(_EXPORT_FORMAT), "cytohebb_version": version("cytohebb"), "originality": "DataModified"}
    for path, rows in log.progress(files.items(), "Writing", unit="file"):
        export = _sample_export(adata, as_read, rows, records)
        _append(export, added, rows)
        export.keywords |= ours
        with path.open("wb") as stream:
            write_export(stream, export)


def label_channels(table: pd.DataFrame) -> Added:
    """Make a channel of each column."""
    added: Added = {}
    for key, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            added[written_name(key)] = column.to_numpy(dtype=np.float32, na_value=np.nan), "Calculated"
        else:
            labels = pd.Categorical(column)
            numbers = [number for _, number, *_ in label_rows("", [*map(str, labels.categories), None], {})]
            added[written_name(key)] = np.array(numbers, dtype=np.float32)[labels.codes], "Classification"
    return added


def label_rows(key: str, labels: Sequence[str | None], descriptions: Mapping[Any, str]) -> list[LabelRow]:
    """Give the labels of a channel their numbers. None stands for the cells that have none."""
    # float32 holds whole numbers of up to seven digits exactly.
    numbered = all(
        re.fullmatch(r"0|[1-9][0-9]{0,6}", label or "") for label in labels if label not in (UNASSIGNED, None)
    )
    return [
        (written_name(key), number, label or "", descriptions.get(label, ""))
        for place, label in enumerate(labels, start=1)
        for number in [_NO_LABEL if label is None or label == UNASSIGNED else int(label) if numbered else place]
    ]


def _descriptions(adata: AnnData, key: str) -> dict[str, str]:
    """Return what `tl.annotate` has said of the clusters in a column."""
    entries = [entry for entry in adata.uns.values() if isinstance(entry, dict) and entry.get("tool") == "annotate"]
    return next((dict(each["clusters"]["description"]) for each in entries if each["params"]["clusters"] == key), {})


def _added_channels(
    adata: AnnData, obs: str | Sequence[str] | None, obsm: str | Sequence[str] | None
) -> tuple[Added, list[LabelRow]]:
    """Return the new channels, and the rows of the label table."""
    if obs is None:
        results = [key for key, entry in adata.uns.items() if isinstance(entry, dict) and "params" in entry]
        obs = [key for key in adata.obs.columns if key in ("gate", *results)]
    if obsm is None:
        obsm = [key for key in ("X_umap", "X_tsne") if key in adata.obsm]
    columns = obs_of(adata)[_known(obs, list(adata.obs.columns), "obs")]
    added, table = label_channels(columns), []
    for key, column in columns.select_dtypes(exclude=["number", "bool"]).items():
        labels = [*map(str, pd.Categorical(column).categories), *[None] * column.hasnans]
        table += label_rows(str(key), labels, _descriptions(adata, str(key)))
    for key in _known(obsm, list(adata.obsm), "obsm"):
        entry = adata.obsm[key]
        stem = key.removeprefix("X_")
        for place, values in enumerate(np.asarray(entry, dtype=np.float32).reshape(adata.n_obs, -1).T):
            suffix = f" {entry.columns[place]}" if isinstance(entry, pd.DataFrame) else place + 1
            added[written_name(f"{stem}{suffix}")] = values, "Calculated"
    return added, table


def _known(keys: str | Sequence[str], available: list[str], field: str) -> list[str]:
    keys = [keys] if isinstance(keys, str) else list(keys)
    if unknown := [key for key in keys if key not in available]:
        raise KeyError(f"adata.{field} has no {unknown}. Choose among {available}.")
    return list(dict.fromkeys(keys))


def _rows_in_event_order(adata: AnnData) -> dict[str, NDArray[np.intp]]:
    samples = rows_by(adata, "sample")
    if not {"file", "event"} <= set(adata.obs.columns):
        return samples
    files, events = pd.Categorical(adata.obs["file"]).codes, adata.obs["event"].to_numpy()
    return {name: rows[np.lexsort((events[rows], files[rows]))] for name, rows in samples.items()}


def export_names(files: pd.DataFrame) -> list[str]:
    """Name the export of each file after its sample. Files that share one keep their names, unless they are gates."""
    keeps_own = files["sample"].duplicated(keep=False) & ("gate" not in files)
    owners = list(zip(keeps_own, files["file"].where(keeps_own, files["sample"]), strict=True))
    distinct = list(dict.fromkeys(owners))
    return list(map(dict(zip(distinct, file_names([name for _, name in distinct]), strict=True)).__getitem__, owners))


def file_names(samples: list[str]) -> list[str]:
    """Name a file after each sample, such that every file system takes the names and tells them apart."""
    names: dict[str, str] = {}
    for sample in samples:
        stem = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", without_suffix(sample)) or "events"
        stem = name = re.sub(r"(?i)^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", "_", stem)  # devices, on Windows
        repeats = 0
        while name.casefold() in names:
            repeats += 1
            name = f"{stem}-{repeats}"
        names[name.casefold()] = f"{name}.fcs"
    return list(names.values())


def _check_targets(targets: list[Path], records: dict[str, dict[str, Any]], overwrite: bool) -> None:
    sources = [path for record in records.values() if (path := Path(record["path"])).exists()]
    for target in (target for target in targets if target.exists()):
        if any(map(target.samefile, sources)) or (target.name != LABEL_TABLE and not _is_our_export(target)):
            raise ValueError(f"Writing would overwrite the source file {target}. Choose another folder.")
        if not overwrite:
            raise ValueError(f"{target} exists already. Choose another folder, or pass overwrite=True.")


def _is_our_export(path: Path) -> bool:
    try:
        return _OUR_KEYWORD in open_data_set(path, 0).keywords
    except ValueError:
        return False


def _sample_export(adata: AnnData, as_read: Any, rows: NDArray[np.intp], records: dict[str, dict[str, Any]]) -> Export:
    """Join the files of a sample, which are several for per-gate exports."""
    if "file" not in adata.obs:
        return restore_events(adata, as_read, rows, None)
    files = adata.obs["file"].iloc[rows]
    parts = [
        restore_events(adata, as_read, rows[places], records.get(str(file)))
        for file, places in sorted(files.groupby(files.array, observed=True).indices.items(), key=lambda p: p[1][0])
    ]
    first, *others = parts
    if not others:
        return first
    names = [(channel.detector, channel.marker) for channel in first.channels]
    blocks = [first.values]
    for part in others:
        own = [(channel.detector, channel.marker) for channel in part.channels]
        is_alike = _as_rows(part.spillover) == _as_rows(first.spillover)
        if sorted(own) != sorted(names) or not is_alike:
            raise ValueError(
                f"The files {list(files.unique())} of one sample differ in their detectors or spillover, so they "
                "cannot share an FCS file. Give each its own name in adata.obs['sample']."
            )
        blocks.append(part.values if own == names else part.values[:, [own.index(name) for name in names]])
    return Export(np.concatenate(blocks), first.channels, first.keywords, first.spillover)


def _as_rows(matrix: pd.DataFrame | None) -> object:
    return None if matrix is None else matrix.to_dict("split")


def _append(export: Export, added: Added, rows: NDArray[np.intp]) -> None:
    export.values = np.column_stack([export.values, *(values[rows] for values, _ in added.values())])
    # A file that was exported before has a channel of this name already. The new one gets the name as it is known.
    for channel in export.channels:
        if channel.detector in added:
            channel.detector = channel.marker = f"{channel.detector} (earlier)"
    export.channels += [Channel(name, name, {"type": kind}) for name, (_, kind) in added.items()]


def write_label_table(path: Path, table: list[LabelRow]) -> None:
    """Write what the numbers of the label channels stand for."""
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream).writerows(
            [("channel", "number", "name", "description"), *(map(as_text, row) for row in table)]
        )
