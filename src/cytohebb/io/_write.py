"""Writing cluster numbers and embeddings back into FCS files."""

import csv
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._common import history, log
from .._common.arguments import require_cells
from .._common.labels import UNASSIGNED
from .._common.records import file_records, rows_by
from .._common.stored import FORMAT_VERSION
from ._csv import as_text
from ._export import Channel, Export, restore_events, write_export
from ._keywords import open_data_set
from ._paths import PathLike, without_suffix

LABEL_TABLE = "labels.csv"
_OUR_KEYWORD = "cytohebb_export"
_NO_LABEL = -1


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
    ``labels.csv`` gives the name behind each number of a label channel. Clusters keep their numbers, other labels
    count from 1, and -1 stands for no label.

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
    folder = Path(folder).expanduser()
    as_read = history.values_as_read(adata)
    records = file_records(adata)
    added, label_table = _added_channels(adata, obs, obsm)
    samples = _rows_in_event_order(adata)
    targets = [folder / name for name in file_names(list(samples))]
    table_target = [folder / LABEL_TABLE] if label_table else []
    _check_targets(targets + table_target, records, overwrite)

    folder.mkdir(parents=True, exist_ok=True)
    # Nothing appears under its real name until all is written.
    with TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        work = zip(targets, samples.values(), strict=True)
        for target, rows in log.progress(work, "Writing", total=len(targets), unit="file"):
            export = _sample_export(adata, as_read, rows, records)
            _append(export, added, rows)
            export.keywords |= {
                _OUR_KEYWORD: str(FORMAT_VERSION),
                "cytohebb_version": version("cytohebb"),
                "originality": "DataModified",
            }
            with (Path(staging) / f"{target.name}.part").open("wb") as stream:
                write_export(stream, export)
        _write_label_table(Path(staging) / f"{LABEL_TABLE}.part", label_table)
        for target in targets + table_target:
            (Path(staging) / f"{target.name}.part").replace(target)
    log.info(f"Wrote {len(targets)} FCS file(s) to {folder}, with the added channels {list(added)}.")
    return targets


def _added_channels(
    adata: AnnData, obs: str | Sequence[str] | None, obsm: str | Sequence[str] | None
) -> tuple[dict[str, tuple[NDArray[Any], str]], list[tuple[str, int, str]]]:
    """Return the values and $PnTYPE of each new channel, and the rows of the label table."""
    if obs is None:
        results = [key for key, entry in adata.uns.items() if isinstance(entry, dict) and "params" in entry]
        obs = [key for key in adata.obs.columns if key in ("gate", *results)]
    if obsm is None:
        obsm = [key for key in ("X_umap", "X_tsne") if key in adata.obsm]
    added = {}
    table = []
    for key in _known(obs, list(adata.obs.columns), "obs"):
        # A comma would break the list of channels in $SPILLOVER, so FCS forbids it in a name.
        column, name = adata.obs[key], key.replace(",", " ")
        if pd.api.types.is_numeric_dtype(column):
            added[name] = column.to_numpy(dtype=np.float32, na_value=np.nan), "Calculated"
            continue
        labels = pd.Categorical(column)
        numbers = _label_numbers([str(label) for label in labels.categories])
        added[name] = np.array([*numbers.values(), _NO_LABEL], dtype=np.float32)[labels.codes], "Classification"
        table += [(name, number, label) for label, number in numbers.items()]
        table += [(name, _NO_LABEL, "")] if labels.isna().any() else []
    for key in _known(obsm, list(adata.obsm), "obsm"):
        entry = adata.obsm[key]
        stem = key.removeprefix("X_")
        for place, values in enumerate(np.asarray(entry, dtype=np.float32).reshape(adata.n_obs, -1).T):
            suffix = f" {entry.columns[place]}" if isinstance(entry, pd.DataFrame) else place + 1
            added[f"{stem}{suffix}".replace(",", " ")] = values, "Calculated"
    return added, table


def _known(keys: str | Sequence[str], available: list[str], field: str) -> list[str]:
    keys = [keys] if isinstance(keys, str) else list(keys)
    if unknown := [key for key in keys if key not in available]:
        raise KeyError(f"adata.{field} has no {unknown}. Choose among {available}.")
    return list(dict.fromkeys(keys))


def _label_numbers(labels: list[str]) -> dict[str, int]:
    # float32 holds whole numbers of up to seven digits exactly.
    numbered = all(re.fullmatch(r"0|[1-9][0-9]{0,6}", label) for label in labels if label != UNASSIGNED)
    return {
        label: _NO_LABEL if label == UNASSIGNED else int(label) if numbered else place
        for place, label in enumerate(labels, start=1)
    }


def _rows_in_event_order(adata: AnnData) -> dict[str, NDArray[np.intp]]:
    samples = rows_by(adata, "sample")
    if not {"file", "event"} <= set(adata.obs.columns):
        return samples
    files, events = pd.Categorical(adata.obs["file"]).codes, adata.obs["event"].to_numpy()
    return {name: rows[np.lexsort((events[rows], files[rows]))] for name, rows in samples.items()}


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
        if sorted(own) != sorted(names) or part.keywords.get("spillover") != first.keywords.get("spillover"):
            raise ValueError(
                f"The files {list(files.unique())} of one sample differ in their detectors or spillover, so they "
                "cannot share an FCS file. Give each its own name in adata.obs['sample']."
            )
        blocks.append(part.values if own == names else part.values[:, [own.index(name) for name in names]])
    return Export(np.concatenate(blocks), first.channels, first.keywords)


def _append(export: Export, added: dict[str, tuple[NDArray[Any], str]], rows: NDArray[np.intp]) -> None:
    export.values = np.column_stack([export.values, *(values[rows] for values, _ in added.values())])
    # A file that was exported before has a channel of this name already. The new one gets the name as it is known.
    for channel in export.channels:
        if channel.detector in added:
            channel.detector = channel.marker = f"{channel.detector} (earlier)"
    export.channels += [Channel(name, name, {"type": kind}) for name, (_, kind) in added.items()]


def _write_label_table(path: Path, table: list[tuple[str, int, str]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        rows = [(as_text(channel), number, as_text(name)) for channel, number, name in table]
        csv.writer(stream).writerows([("channel", "number", "name"), *rows])
