"""Correcting batch effects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import default_markers, find_channel, select_channels
from .._store import ranges, record
from .._store.groups import names_of
from .._store.versions import write_entry
from .._utils import log
from .._utils.arguments import check_seed, obs_column, require_cells
from .._utils.compute import computing
from .._utils.layers import editable
from .._utils.names import list_some
from .._utils.study import for_the_study
from ..core.batches import N_KNOTS, Curves
from ._batch_fitting import Anchors, Correction, Drawn, are_confounded, draw, find_anchors, fit_correction
from ._change import BLOCK_ROWS, require_values, writable_values

BATCHES = "batches"


def correct_batches(
    adata: AnnData,
    batch: str = "batch",
    *,
    anchors: str | Sequence[str] | np.ndarray | None = None,
    protect: str | Sequence[str] | None = None,
    markers: str | Sequence[str] | None = None,
    reference: AnnData | None = None,
    keep_raw: bool = True,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Bring the batches' transformed values onto one scale, by a rising curve for each batch and marker.

    The curves are matched within populations, so the batches may hold different shares of them, and count only as far
    as the batches differ more than their samples do. Fitting takes about a second whatever the number of cells. See
    :doc:`/batches`.

    Parameters
    ----------
    adata
        Events by channels. Those that :func:`cytohebb.pp.clean` flagged are corrected, but not fitted on.
    batch
        The column of ``obs`` with the batches.
    anchors
        The reference sample that ran in each batch, which the curves are then fitted on: the names of those samples,
        or a column of ``obs`` with True and False. By default all samples are used.
    protect
        The columns of ``obs`` whose differences are biology. Only samples that agree in them are compared. The default
        is "condition", if there is one; ``[]`` protects none.
    markers
        The markers that define the populations. The default is the type markers. State markers are corrected too.
    reference
        Earlier cells, corrected or of one batch, onto which these batches are fitted. They stay as they are.
    keep_raw
        As in :func:`~cytohebb.pp.arcsinh`.
    random_state
        The seed.
    n_jobs
        The threads for clustering.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. ``uns["batches"]`` has the curves, which :func:`cytohebb.pl.batches` draws the effect of.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(4_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> adata.obs["batch"] = ["Monday", "Friday"] * 2_000
    >>> adata.X[1::2] *= 0.8
    >>> ch.pp.correct_batches(adata)
    >>> round(float(adata.X[1::2].mean() / adata.X[::2].mean()), 1)
    1.0
    """
    require_values(adata)
    require_cells(adata)
    require_batches(adata, batch)
    seed, protected = check_seed(random_state), _protected(adata, protect, batch)
    defining = select_channels(adata, markers, for_distances=True)
    columns = sorted({*np.flatnonzero(default_markers(adata)).tolist(), *defining.tolist()})
    ranges.require_ready(adata, np.array(columns), None)
    if record.corrected(adata).any() and not ranges.is_restored(adata):
        raise ValueError(
            "The values are already corrected. To correct them otherwise, start again from the raw values."
        )
    if adata.var_names[columns].has_duplicates:
        raise ValueError("Some markers share a name. Run adata.var_names_make_unique() first.")

    def fit() -> Correction:
        names, drawn = (
            list(adata.var_names[columns]),
            draw(adata, columns, batch, protected, find_anchors(adata, anchors), seed),
        )
        if reference is None and anchors is None and are_confounded(drawn.table):
            raise ValueError(
                f"No two batches share a value of {', '.join(protected)}, so nothing tells a batch effect from the "
                "biology. Correct by anchors= if a reference sample ran in each batch, and otherwise not at all."
            )
        onto = None if reference is None else _earlier_cells(reference, names, protected, anchors, seed)
        with computing(n_jobs) as workers:
            return fit_correction(drawn, names, np.searchsorted(columns, defining), onto, seed, workers)

    correction = for_the_study(BATCHES, fit)
    adata = follow_correction(adata, batch, correction, keep_raw=keep_raw, copy=copy)
    if correction.notes:
        log.warning(f"Not every batch got the full correction: {in_words(correction.notes)}.")
    return adata if copy else None


def require_batches(adata: AnnData, batch: str) -> None:
    """Refuse a column that leaves some cells without a batch."""
    if (is_missing := obs_column(adata, batch).isna()).any():
        where = (
            list_some(list(map(str, adata.obs["sample"][is_missing].unique())))
            if "sample" in adata.obs
            else "some cells"
        )
        raise ValueError(f"The column {batch!r} is empty for {where}. Give every sample a batch.")


def in_words(notes: dict[str, str]) -> str:
    """Name the batches of each note."""
    by_note = {note: [batch for batch in notes if notes[batch] == note] for note in notes.values()}
    return "; ".join(f"{list_some(batches)} ({note})" for note, batches in by_note.items())


def _protected(adata: AnnData, protect: str | Sequence[str] | None, batch: str) -> list[str]:
    if protect is None:
        return ["condition"] if "condition" in adata.obs and batch != "condition" else []
    keys = [protect] if isinstance(protect, str) else list(protect)
    for key in keys:
        obs_column(adata, key)
    return keys


def _earlier_cells(reference: AnnData, markers: list[str], protect: list[str], anchors: Anchors, seed: int) -> Drawn:
    require_cells(reference, "reference")
    columns = [find_channel(reference, name) for name in markers]
    ranges.require_ready(reference, np.array(columns), None)
    is_anchor = find_anchors(reference, None if isinstance(anchors, np.ndarray) else anchors, must_exist=False)
    return draw(reference, columns, None, protect if set(protect) <= set(reference.obs) else [], is_anchor, seed)


def follow_correction(
    adata: AnnData, batch: str | None, correction: Correction, *, keep_raw: bool = True, copy: bool = False
) -> AnnData:
    """Take each batch through its curves. Without a column, all cells are of the correction's only batch."""
    columns = adata.var_names.get_indexer(pd.Index(correction.markers))
    batches = pd.Series(names_of(obs_column(adata, batch)) if batch else [*correction.curves][:1] * adata.n_obs)
    adata = editable(adata, copy)
    values = writable_values(adata, keep_raw)
    for name, rows in batches.groupby(batches, observed=True).indices.items():
        if (curves := correction.curves.get(str(name))) is None:
            continue
        for first in range(0, len(rows), BLOCK_ROWS):
            block = values[some := rows[first : first + BLOCK_ROWS]]
            block[:, columns] = curves.corrected(block[:, columns])
            values[some] = block
    adata.var["compensated"] = record.compensated(adata)
    adata.var[record.CORRECTED] = np.isin(np.arange(adata.n_vars), columns)
    record.record_step(adata, "correct_batches")
    stacked = np.reshape(list(correction.curves.values()), (-1, len(Curves._fields), len(columns), N_KNOTS))
    entry = {
        "tool": "correct_batches",
        "params": {"markers": correction.markers} | ({"batch": batch} if batch else {}),
        "batches": np.array(list(correction.curves), dtype=str),
        "before": stacked[:, 0],
        "after": stacked[:, 1],
        "notes": pd.DataFrame(correction.notes.items(), columns=["batch", "note"], dtype=str),
    }
    write_entry(adata, BATCHES, entry)
    return adata
