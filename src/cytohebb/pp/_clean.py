"""Flagging the events that are not live single cells."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.files import rows_by
from .._store.results import Target
from .._store.versions import read_entry
from .._utils import log
from .._utils.arguments import obs_column
from .._utils.names import storable_keys
from ._change import require_values
from ._cuts import REASONS, find_cuts

# Fewer events say too little about where the cells lie
_MIN_EVENTS = 100
_OUTSIDE = "outside gate"


def clean(
    adata: AnnData,
    *,
    gate: str | None = None,
    by: str | None = "sample",
    key_added: str = "clean",
    copy: bool = False,
) -> AnnData | None:
    """Flag beads, debris, doublets and dead cells. No event is deleted.

    Mass cytometry is cut by the bead channel, DNA, event length and viability stain; flow cytometry by forward scatter,
    pulse width and viability stain. A cut whose channel is absent is skipped. The result is the same before and after
    our compensation and transforms. :func:`cytohebb.pl.clean` draws the cuts, and :doc:`/study` gives their rules.

    Parameters
    ----------
    adata
        Events by channels.
    gate
        Keep the events of this manual gate, and make no cuts: a gate from :func:`cytohebb.io.read_gates`, or a column
        of ``obs`` with True and False.
    by
        The column of ``obs`` with the samples, each of which gets its own cuts. With None, all events share them.
    key_added
        Where to store the result.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. ``obs[key_added]`` is True for live single cells. For the others,
    ``obs[f"{key_added}_reason"]`` is "bead", "debris", "doublet", "dead" or "outside gate". ``uns[key_added]["cuts"]``
    has each sample's thresholds, and ``obsm[f"{key_added}_measures"]`` the values that they apply to.

    Examples
    --------
    >>> import cytohebb as ch
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> dna = np.random.default_rng(0).normal(1_000, 50, (500, 1))
    >>> dna[:20] *= 2  # simulated doublets
    >>> events = AnnData(dna, var={"channel": ["Ir191Di"], "marker": ["DNA1"]})
    >>> ch.pp.clean(events)
    >>> events[events.obs["clean"]].n_obs, set(events.obs["clean_reason"].dropna())
    (480, {'doublet'})
    """
    require_values(adata)
    target = Target(adata, key_added, "clean", copy)
    if by not in (None, "sample"):
        obs_column(adata, by)
    if gate is None:
        reasons, thresholds, measures = _apply_cuts(adata, by)
        params, tables = {"by": by}, {"cuts": thresholds}
    else:
        reasons = pd.Categorical.from_codes(np.where(_members(adata, gate), -1, 0), pd.Index([_OUTSIDE]))
        params, tables, measures = {"gate": gate}, {}, None
    log.info(f"Flagged {np.count_nonzero(reasons.codes >= 0):,} of {adata.n_obs:,} events.")
    return target.write(
        params, {"flags": reasons.isna(), "reasons": reasons, "colors": None, "measures": measures}, **tables
    )


def _apply_cuts(adata: AnnData, by: str | None) -> "tuple[pd.Categorical[str], pd.DataFrame, pd.DataFrame]":
    """Return each event's reason, the table of thresholds, and the measures."""
    samples = rows_by(adata, by)
    cuts = find_cuts(adata, list(samples.values()))
    if not cuts:
        log.warning("No event was flagged: there is no scatter, bead, DNA, event length or viability channel.")
    elif small := [name for name, rows in samples.items() if len(rows) < _MIN_EVENTS]:
        log.warning(f"The samples {small} have under {_MIN_EVENTS} events, too few to place cuts, and are not cleaned.")
    codes = np.full(adata.n_obs, -1, dtype=np.int8)
    records = []
    for sample, rows in samples.items():
        for cut in cuts:
            # Each cut is placed among the events that have passed those before it.
            left = rows[(codes[rows] < 0) & np.isfinite(cut.values[rows])]
            if len(rows) < _MIN_EVENTS or not len(left):
                continue
            values = cut.values[left]
            threshold = cut.place(values)
            flagged = left[values > threshold if cut.side == "above" else values < threshold]
            codes[flagged] = REASONS.index(cut.reason)
            records.append((sample, cut.reason, cut.measure, cut.side, threshold, len(flagged)))
    columns = {"sample": str, "reason": str, "measure": str, "side": str, "threshold": float, "n_flagged": int}
    thresholds = pd.DataFrame(records, columns=list(columns)).astype(columns)
    measures = pd.DataFrame({cut.measure: cut.values for cut in cuts}, index=adata.obs_names, dtype=np.float32)
    return pd.Categorical.from_codes(codes, pd.Index(REASONS)), thresholds, measures


def _members(adata: AnnData, gate: str) -> NDArray[np.bool_]:
    tables: list[Any] = []
    for key, table in adata.obsm.items():
        if key.endswith("_membership") and isinstance(table, pd.DataFrame):
            read_entry(adata, key.removesuffix("_membership"))  # refuses gates from a later release
            tables.append(table)
    flags: dict[Any, Any] = {name: column for table in (*tables, adata.obs) for name, column in table.items()}
    flags = {name: column for name, column in flags.items() if column.dtype.kind == "b"}
    for name in (gate, *storable_keys([gate])):
        if name in flags:
            return flags[name].to_numpy(dtype=bool, na_value=False)
    raise KeyError(f"There is no gate {gate!r}. Read gates with ch.io.read_gates, or choose among {list(flags)}.")
