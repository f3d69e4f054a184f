"""Compensation for spillover between detectors."""

import os
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store import ranges, record
from .._store.files import APPLIED_SPILL, NOT_COMPENSATED, file_records
from .._utils import log
from .._utils.arguments import require_cells
from .._utils.layers import editable
from .._utils.names import list_some, storable_frame
from ..io._metadata import write_file_records
from ..io._scaling import Scaling, find_scalings
from ._change import BLOCK_ROWS, refuse_if_transformed, require_values, writable_values
from ._spillover_plans import Plan, plan_compensation


def compensate(
    adata: AnnData,
    *,
    matrix: pd.DataFrame | str | os.PathLike[str] | None = None,
    keep_raw: bool = True,
    force: bool = False,
    copy: bool = False,
) -> AnnData | None:
    """Remove the spillover between detectors. This comes before any transform, and only once.

    A file that is compensated already, by its channels' names or by its values, is left as it is, with a warning.

    Parameters
    ----------
    adata
        Events by channels.
    matrix
        A spillover matrix for all files, as a DataFrame or a CSV file: row i holds the fractions of dye i's signal
        that reach each detector, named by detector or marker. The default is each file's own.
    force
        Compensate even values that look compensated or transformed.
    keep_raw, copy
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
    plans = plan_compensation(adata, adata.X, matrix, check=not force)
    if not force:
        touched = np.unique([column for plan in plans for column in plan.columns]).astype(np.intp)
        refuse_if_transformed(adata, touched, "but compensation has to come before any transform")
    adata = follow_plans(adata, plans, keep_raw=keep_raw, copy=copy)
    for reason, files in left_as_read(adata).items():
        log.warning(f"Did not compensate {list_some(files)}: {reason}. To overrule that, pass matrix= and force=True.")
    return adata if copy else None


def left_as_read(adata: AnnData) -> dict[str, list[str]]:
    """Return the files that compensation has passed over, by the reason."""
    files: dict[str, list[str]] = {}
    for file, entry in file_records(adata).items():
        if NOT_COMPENSATED in entry:
            files.setdefault(entry[NOT_COMPENSATED], []).append(file)
    return files


def follow_plans(adata: AnnData, plans: list[Plan], *, keep_raw: bool = True, copy: bool = False) -> AnnData:
    """Compensate the files that need it, and note in the others' records why they do not."""
    touched = np.isin(np.arange(adata.n_vars), [column for plan in plans for column in plan.columns])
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
    for plan in (plan for plan in plans if not plan.skipped):
        for first in range(0, len(plan.rows), BLOCK_ROWS):
            block = np.ix_(plan.rows[first : first + BLOCK_ROWS], plan.columns)
            values[block] = values[block] @ plan.unmixing
    reasons = {plan.file: {NOT_COMPENSATED: plan.skipped} for plan in plans if plan.skipped}
    if records := file_records(adata):
        entries = [
            {key: entry[key] for key in entry if key not in (NOT_COMPENSATED, APPLIED_SPILL)}
            for entry in records.values()
        ]
        notes = reasons | _given_matrices(adata, plans, records)
        write_file_records(adata, [entry | notes.get(entry["file"], {}) for entry in entries])
    elif reasons:
        log.warning(f"Did not compensate {list_some(list(reasons))}: the values are compensated already.")
    adata.var["compensated"] = record.compensated(adata) | touched
    record.record_step(adata, "compensate")
    log.info(f"Compensated {', '.join(adata.var_names[touched])} in {len(plans) - len(reasons)} file(s).")
    return adata


def _given_matrices(adata: AnnData, plans: list[Plan], records: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Note each matrix that is not the file's own, since exported gates need it."""
    notes = {}
    for plan in (plan for plan in plans if not plan.skipped):
        own, used = records.get(plan.file, {}).get("spill"), np.linalg.inv(plan.unmixing)
        if own is None or own.shape != used.shape or not np.allclose(own, used):
            names = adata.var_names[plan.columns]
            notes[plan.file] = {APPLIED_SPILL: storable_frame(pd.DataFrame(used, names, names))}
    return notes


def _refuse_stored_values(adata: AnnData, channels: set[str]) -> None:
    """Spillover is defined on scale values, which differ from stored ones where there is a gain or a log amplifier."""
    for file, entry in file_records(adata).items():
        if entry["scaled"]:
            continue
        scalings = zip(entry["var_names"], find_scalings(entry["keywords"], file), strict=True)
        if any(name in channels and scaling != Scaling() for name, scaling in scalings):
            raise ValueError(f"{file} was read with scale=False, so its values are not linear. Use scale=True.")
