"""Compensation for spillover between detectors."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import find_channel
from .._store import ranges, record
from .._store.files import file_records, rows_by
from .._utils import log
from .._utils.arguments import require_cells
from .._utils.errors import with_remedies
from .._utils.layers import editable
from .._utils.names import storable_keys
from ..io._scaling import Scaling, find_scalings
from ..io._spillover import read_spillover_table
from ._change import BLOCK_ROWS, refuse_if_transformed, require_values, writable_values


def compensate(
    adata: AnnData,
    *,
    matrix: pd.DataFrame | str | os.PathLike[str] | None = None,
    keep_raw: bool = True,
    force: bool = False,
    copy: bool = False,
) -> AnnData | None:
    """Remove the spillover between detectors. This comes before any transform, and only once.

    Parameters
    ----------
    adata
        Events by channels.
    matrix
        A spillover matrix for all files, as a DataFrame or a CSV file: row i holds the fractions of dye i's signal
        that reach each detector, named by detector or marker. The default is each file's own.
    keep_raw, force, copy
        As in :func:`~cytohebb.pp.arcsinh`.

    Examples
    --------
    >>> import cytohebb as ch
    >>> import pandas as pd
    >>> from anndata import AnnData
    >>> adata = AnnData(pd.DataFrame({"FITC-A": [1000.0], "PE-A": [250.0]}, index=["cell"]))
    >>> spillover = pd.DataFrame([[1, 0.25], [0, 1]], adata.var_names, adata.var_names)
    >>> ch.pp.compensate(adata, matrix=spillover)
    >>> adata.X.tolist()
    [[1000.0, 0.0]]
    """
    require_values(adata)
    require_cells(adata)
    plans = [(rows, *_unmixing(adata, spill, source)) for source, rows, spill in _matrices(adata, matrix)]
    touched = np.isin(np.arange(adata.n_vars), [column for _, columns, _ in plans for column in columns])
    if not force:
        refuse_if_transformed(adata, np.flatnonzero(touched), "but compensation has to come before any transform")
    _refuse_stored_values(adata, set(adata.var_names[touched]))
    done = record.compensated(adata)
    if record.raw_values(adata) is not None and (
        "compensated" not in adata.var or record.PYTOMETRY_RAW in adata.layers
    ):
        # Linear values that are not those set aside were compensated, by pytometry or before a concatenation.
        done = ~ranges.equals_raw(adata) & ~ranges.are_transformed(adata) | done
    if np.any(done & touched) and not ranges.is_restored(adata):
        raise ValueError("The values are already compensated. To use another matrix, start again from the raw values.")

    adata = editable(adata, copy)
    values = writable_values(adata, keep_raw)
    for rows, columns, unmixing in plans:
        for first in range(0, len(rows), BLOCK_ROWS):
            block = np.ix_(rows[first : first + BLOCK_ROWS], columns)
            values[block] = values[block] @ unmixing
    adata.var["compensated"] = record.compensated(adata) | touched
    record.record_step(adata, "compensate")
    log.info(f"Compensated {', '.join(adata.var_names[touched])}.")
    return adata if copy else None


def _unusable(problem: str) -> ValueError:
    return with_remedies(
        ValueError,
        f"{problem}. Mass cytometry data and files that were exported compensated or unmixed need none. ",
        python="For others, give a matrix that fits with matrix=.",
        option="For those pass --no-compensate, and for others a matrix that fits with --spillover.",
    )


def _refuse_stored_values(adata: AnnData, channels: set[str]) -> None:
    """Spillover is defined on scale values, which differ from stored ones where there is a gain or a log amplifier."""
    for file, entry in file_records(adata).items():
        if entry["scaled"]:
            continue
        scalings = zip(entry["var_names"], find_scalings(entry["keywords"], file), strict=True)
        if any(name in channels and scaling != Scaling() for name, scaling in scalings):
            raise ValueError(f"{file} was read with scale=False, so its values are not linear. Use scale=True.")


def _matrices(
    adata: AnnData, matrix: pd.DataFrame | str | os.PathLike[str] | None
) -> list[tuple[str, NDArray[np.intp], pd.DataFrame]]:
    """List where each matrix comes from, the rows that it applies to, and the matrix with its names in the index."""
    if matrix is not None:
        return [("your table", np.arange(adata.n_obs), _given_matrix(matrix))]
    records = file_records(adata)
    # Objects from readfcs have one matrix for all cells.
    shared = adata.uns.get("meta", {}).get("spill")
    matrices = []
    for file, rows in rows_by(adata, "file").items():
        spill = records[file].get("spill") if file in records else None if records else shared
        if not isinstance(spill, pd.DataFrame):
            raise _unusable(f"{file or 'adata'} has no complete spillover matrix")
        matrices.append((file or "adata.uns['meta']", rows, spill))
    return matrices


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
        raise _unusable(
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
        raise _unusable(
            f"The spillover matrix of {source} needs the channels {lacking or list(spill.index)}, which the data lack "
            "or have dropped"
        )
    values = values[np.ix_(present, present)]
    if len(set(columns.values())) < len(columns):
        raise _unusable(f"The spillover matrix of {source} names a channel twice: {list(spill.index)}")
    if not np.isfinite(values).all() or np.linalg.matrix_rank(values) < len(values):
        raise _unusable(f"The spillover matrix of {source} cannot be inverted")
    return list(columns.values()), np.linalg.inv(values)
