"""Gates that come as a value for each event: in a channel, or in a table."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import find_channel
from .._store import ranges, record
from .._store.files import file_records, rows_by
from .._utils.layers import dense_rows
from ._delimited import HEAD_LINES, MISSING, read_cells
from ._gating.shapes import GatePath
from ._keywords import naming

_UNGATED = {*(text.casefold() for text in MISSING), "ungated", "unlabeled", "unlabelled", "unassigned"}
_KEYS = ["file", "event"]
_LABEL_HEADING = re.compile(r"(gate|label|population|cell.?type)s?", re.IGNORECASE)
_EXTRA_HEADING = re.compile(
    r"(sample|donor|patient|condition|batch|cell|row)(.?(id|name))?|time|notes?|comments?", re.IGNORECASE
)
_FLAGS = {"1": True, "true": True, "0": False, "false": False}


def gates_from_channel(
    adata: AnnData, channel: str, names: Mapping[Any, str] | None
) -> dict[GatePath, NDArray[np.bool_]]:
    """Return the cells with each number of a label channel. NaN and negative numbers mean no gate."""
    column = find_channel(adata, channel)
    untouched = record.raw_values(adata) is None and not ranges.changed_since_read(adata)[column]
    values: Any = adata.X if untouched else ranges.values_as_read(adata)
    numbers = dense_rows(values[:, [column]], np.arange(adata.n_obs)).ravel()
    if (numbers[numbers >= 0] % 1 != 0).any():
        raise ValueError(f"The channel {channel!r} holds fractions, so it is no label channel.")
    return _by_label(pd.Series(numbers).where(numbers >= 0), names)


def gates_from_table(
    adata: AnnData, source: pd.DataFrame | pd.Series | Path, names: Mapping[Any, str] | None
) -> dict[GatePath, NDArray[np.bool_]]:
    """Return the cells in each gate of a table with one column of labels, or one column of 0 and 1 for each gate."""
    if isinstance(source, Path):
        with naming(source):
            table = _with_header(read_cells(source), adata)
    else:
        table = pd.DataFrame(source)
    table = _align(table, adata).drop(columns=_KEYS, errors="ignore")
    if table.columns.has_duplicates:
        raise ValueError(f"The table of gates has a column twice: {list(table.columns)}. Rename one.")
    labels = [name for name in table.columns if _LABEL_HEADING.fullmatch(str(name))]
    if len(labels) == 1 and not all(_is_flag(column) for _, column in table.items()):
        table = table[labels]  # the others are such as the sample or a marker
    elif flags := [name for name, column in table.items() if _is_flag(column)]:
        table = table[[name for name in table.columns if name in flags or not _EXTRA_HEADING.fullmatch(str(name))]]
    elif table.shape[1] > 1:
        table = table[[name for name in table.columns if not _EXTRA_HEADING.fullmatch(str(name))]]
    if table.shape[1] == 1 and (names is not None or not _is_flag(table.iloc[:, 0])):
        return _by_label(table.iloc[:, 0], names)
    if table.empty or not all(_is_flag(column) for _, column in table.items()):
        raise ValueError(
            "A table of gates has one column of labels, or one column of 0 and 1 for each gate, "
            f"and may have the columns 'file' and 'event'. This one has {list(table.columns)}, of which "
            f"{[name for name, column in table.items() if not _is_flag(column)]} hold more than 0 and 1."
        )
    return {(str(name),): _flags(column).to_numpy(dtype=bool) for name, column in table.items()}


def _as_label(value: object) -> str:
    """Spell 3, 3.0 and "3.0" alike."""
    text = " ".join(str(value).split())
    return text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text


def _flags(column: pd.Series) -> pd.Series:
    return column.astype(object).map({value: _FLAGS.get(_as_label(value).casefold()) for value in column.unique()})


def _is_flag(column: pd.Series) -> bool:
    return bool(_flags(column).notna().all())


def _by_label(labels: pd.Series, names: Mapping[Any, str] | None) -> dict[GatePath, NDArray[np.bool_]]:
    codes, values = pd.factorize(labels)
    name_of = None if names is None else {_as_label(value): name for value, name in names.items()}
    membership: dict[GatePath, NDArray[np.bool_]] = {}
    for code, label in sorted(enumerate(map(_as_label, values)), key=lambda entry: entry[1].zfill(20)):
        if name_of is not None and label in name_of:
            label = name_of[label]
        elif label.casefold() in _UNGATED or (name_of is not None and label == "0"):
            continue
        elif name_of is not None:
            raise ValueError(f"names has no name for the label {label}. It names {list(name_of)}.")
        membership[label,] = membership.get((label,), np.False_) | (codes == code)
    return membership


def _events_as_read(adata: AnnData) -> dict[str, int]:
    """Return the size of each file, or nothing if the cells cannot all be traced to one."""
    records = file_records(adata)
    if "event" not in adata.obs or not set(rows_by(adata, "file")) <= set(records):
        return {}
    # uns comes back from disk in another order, which the categories do not.
    present = [str(file) for file in pd.Categorical(adata.obs["file"]).categories]
    return {file: int(records[file]["n_events"]) for file in present if file in records}


def _with_header(cells: pd.DataFrame, adata: AnnData) -> pd.DataFrame:
    """Find the header, which only a single column can do without."""
    if cells.empty:
        return cells
    if cells.shape[1] == 1:
        return _one_column(cells, {adata.n_obs, sum(_events_as_read(adata).values())} - {0})
    headings = cells.head(HEAD_LINES).map(str.casefold)
    # Titles can stand above a header that names the events.
    header = int((headings == "event").any(axis=1).to_numpy().argmax())
    names = [name.casefold() if name.casefold() in _KEYS else name for name in cells.iloc[header]]
    table = cells.iloc[header + 1 :].set_axis(names, axis="columns")
    table = table[(table != "").any(axis=1)]
    return table.drop(columns="", errors="ignore")  # the row numbers of R and pandas


def _one_column(cells: pd.DataFrame, sizes: set[int]) -> pd.DataFrame:
    """Drop the heading, if there is one. An empty line is a cell in no gate, unless all cells have had their line."""

    def trimmed(rows: pd.DataFrame) -> pd.DataFrame:
        fitting = [size for size in sizes if size <= len(rows) and (rows.iloc[size:, 0] == "").all()]
        return rows.iloc[: max(fitting, default=len(rows))]

    first, *others = cells.iloc[:, 0]
    is_label = len(cells) in sizes or (first in ("", *others) and len(trimmed(cells)) in sizes)
    if is_label and not _LABEL_HEADING.fullmatch(first):
        return trimmed(cells)
    return trimmed(cells.iloc[1:]).set_axis([first or "gate"], axis="columns")


def _event_numbers(column: pd.Series) -> NDArray[np.int64]:
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64)
    if (bad := ~np.isfinite(numbers) | (np.floor(numbers) != numbers)).any():
        raise ValueError(
            f"Row {column.index[bad][0]} of the table of gates has the event {column[bad].iloc[0]!r}. "
            "Events are whole numbers, counting from 0."
        )
    return numbers.astype(np.int64)


def _align(table: pd.DataFrame, adata: AnnData) -> pd.DataFrame:
    """Return the table's row for each cell."""
    if "event" not in table and table.index.equals(adata.obs_names):
        return table
    if "event" in table:
        keys = _KEYS if "file" in table else ["event"]
        if missing := [key for key in keys if key not in adata.obs]:
            raise KeyError(f"The table of gates is matched by {keys}, but adata.obs has no {missing}.")
        if "file" not in table and len(rows_by(adata, "file")) > 1:
            raise ValueError("adata has several files, so the table of gates needs a 'file' column beside 'event'.")
        if table.columns[table.columns.isin(keys)].has_duplicates:
            raise ValueError(f"The table of gates has a column twice: {list(table.columns)}. Rename one.")
        table = table.assign(event=_event_numbers(table["event"]))
        types = {key: np.int64 if key == "event" else str for key in keys}
        listed, cells = (
            pd.MultiIndex.from_frame(pd.DataFrame({key: frame[key] for key in keys}).astype(types))
            for frame in (table, adata.obs)
        )
        if listed.has_duplicates:
            raise ValueError(f"The table of gates lists the event {listed[listed.duplicated()][0]} twice.")
        rows = listed.get_indexer(cells)
        if (rows < 0).any():
            raise ValueError(
                f"The table of gates has no row for {(rows < 0).sum()} cells, such as the event "
                f"{' of '.join(map(str, cells[rows < 0][0][::-1]))}. "
                "List every event, counting from 0, with an empty label where it is in no gate."
            )
        return table.iloc[rows]
    if (
        not pd.api.types.is_numeric_dtype(table.index)
        and table.index.is_unique
        and adata.obs_names.isin(table.index).all()
    ):
        return table.loc[adata.obs_names]
    sizes = _events_as_read(adata)
    if sizes and len(table) == sum(sizes.values()):
        first_row = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
        return table.iloc[adata.obs["file"].astype(object).map(first_row).to_numpy(int) + adata.obs["event"].to_numpy()]
    if len(table) != adata.n_obs:
        raise ValueError(
            f"The table of gates has {len(table)} rows, but there are {adata.n_obs} cells"
            + (f" from files of {sum(sizes.values())} events" if sizes else "")
            + ". Give one row for each, with nothing above the header, or add the columns 'file' and 'event'."
        )
    return table
