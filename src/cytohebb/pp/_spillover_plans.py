"""Which matrix each file is compensated with, and which files are compensated already."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import channel_names, find_channel
from .._panel.rules import uncompensated_name
from .._store.files import file_records, rows_by
from .._utils.errors import with_remedies
from .._utils.layers import dense_rows, var_of
from .._utils.names import storable_keys
from ..core.spillover import is_compensated_already
from ..io._keywords import parameter_values
from ..io._spillover import read_spillover_table

Matrix = pd.DataFrame | str | os.PathLike[str]
_SURVEYED = 20_000


class Plan(NamedTuple):
    """A file's rows, the columns that its matrix covers and the inverse, or why the file is left as it is."""

    file: str
    rows: NDArray[np.intp]
    columns: list[int]
    unmixing: NDArray[np.float64]
    skipped: str = ""


def plan_compensation(adata: AnnData, values: Any, matrix: Matrix | None, *, check: bool = True) -> list[Plan]:
    """Decide for each file. Without ``check``, none is taken for compensated because of its values."""
    records, given = file_records(adata), None if matrix is None else _given_matrix(matrix)
    # Objects from readfcs have one matrix for all cells.
    shared = None if records else adata.uns.get("meta", {}).get("spill")
    of_others = next((record["spill"] for record in records.values() if "spill" in record), None)
    plans, known = [], dict[bytes, tuple[list[int], NDArray[np.float64]]]()
    for file, rows in rows_by(adata, "file").items():
        record, name = records.get(file, {}), file or "adata"
        if given is None and has_compensated_names(adata, record):
            marked = np.flatnonzero(var_of(adata).get("is_marker", np.ones(adata.n_vars))).tolist()
            plans.append(Plan(name, rows, marked, np.empty(0), "the channels' names say that they are compensated"))
            continue
        if given is None and "spill_problem" in record:
            raise unusable(f"The spillover matrix of {name} cannot be read: {record['spill_problem']}")
        own = record.get("spill", shared) if given is None else given
        if not isinstance(spill := of_others if own is None else own, pd.DataFrame):
            raise unusable(f"{name} has no complete spillover matrix")
        if (key := repr(list(spill.index)).encode() + spill.to_numpy(np.float64).tobytes()) not in known:
            known[key] = _unmixing(adata, spill, name if given is None else "your table")
        columns, unmixing = known[key]
        survey = dense_rows(values, rows[:: len(rows) // _SURVEYED + 1])[:, columns]
        if (check or own is None) and is_compensated_already(survey, unmixing):
            reason = "the matrix would push populations from zero to far below it, so they are compensated already"
            plans.append(Plan(name, rows, columns, unmixing, reason))
        elif own is None:
            raise unusable(f"{name} has no complete spillover matrix")
        else:
            plans.append(Plan(name, rows, columns, unmixing))
    return plans


def has_compensated_names(adata: AnnData, record: dict[str, Any]) -> bool:
    """Tell whether a file's channels are marked as compensated."""
    channels = parameter_values(record["keywords"], "n") if record else channel_names(adata)[0]
    return any(uncompensated_name(channel) != channel for channel in channels)


def unusable(problem: str) -> ValueError:
    """Return the error for a matrix that is missing or does not fit."""
    return with_remedies(
        ValueError,
        f"{problem}. Mass cytometry data and files that were exported compensated or unmixed need none. ",
        python="For others, give a matrix that fits with matrix=.",
        option="For those pass --no-compensate, and for others a matrix that fits with --spillover.",
    )


def _given_matrix(matrix: pd.DataFrame | str | os.PathLike[str]) -> pd.DataFrame:
    if isinstance(matrix, str | os.PathLike):
        matrix = read_spillover_table(Path(matrix))
    if not isinstance(matrix, pd.DataFrame) or matrix.shape[0] != matrix.shape[1] or matrix.empty:
        raise ValueError("matrix must be a square DataFrame whose columns name the channels, or a CSV file of one.")
    # A matrix from uns["files"] has the names with slashes in its index only.
    keys = storable_keys(map(str, matrix.index))
    if set(keys) == set(storable_keys(map(str, matrix.columns))):
        return matrix.set_axis(storable_keys(map(str, matrix.columns)), axis="columns")[keys]
    return matrix.set_axis(matrix.columns, axis="index")


def _unmixing(adata: AnnData, spill: pd.DataFrame, source: str) -> tuple[list[int], NDArray[np.float64]]:
    """Return the columns that the matrix covers, and its inverse."""
    values = spill.to_numpy(dtype=np.float64)
    diagonal = np.diag(values)
    if np.allclose(diagonal, 100):
        values = values / 100
    elif not np.allclose(diagonal, 1, atol=0.01):
        raise unusable(
            f"The spillover matrix of {source} has {diagonal.round(3)} on its diagonal, and not 1 or 100%. It may be "
            "the inverse, or have its rows in another order than its columns"
        )
    columns = {}
    for place, name in enumerate(spill.index):
        try:
            columns[place] = find_channel(adata, name)
        except KeyError:
            continue
    present = list(columns)
    # A missing detector does no harm if its dye reaches none of the others.
    lacking = [name for place, name in enumerate(spill.index) if place not in columns and values[place, present].any()]
    if lacking or not present:
        raise unusable(
            f"The spillover matrix of {source} needs the channels {lacking or list(spill.index)}, which the data lack "
            "or have dropped"
        )
    values = values[np.ix_(present, present)]
    if len(set(columns.values())) < len(columns):
        raise unusable(f"The spillover matrix of {source} names a channel twice: {list(spill.index)}")
    if not np.isfinite(values).all() or np.linalg.matrix_rank(values) < len(values):
        raise unusable(f"The spillover matrix of {source} cannot be inverted")
    return list(columns.values()), np.linalg.inv(values)
