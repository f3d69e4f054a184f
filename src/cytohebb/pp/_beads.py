"""Normalising mass cytometry data by beads."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import channel_masses, find_channel
from .._panel.kinds import MEASURED
from .._store import ranges, record
from .._store.versions import write_entry
from .._utils import log
from .._utils.arguments import require_cells
from .._utils.layers import editable
from .._utils.names import list_some
from .._utils.study import for_the_study
from ..core import beads
from ..core.acquisition import is_shuffled
from ..core.density import Values
from ._acquisition import acquisitions, event_times
from ._change import BLOCK_ROWS, refuse_if_transformed, require_values, writable_values
from ._cuts import thinned
from ._measures import Events, Rows

BEADS = "beads"
_SURVEYED = 200_000


def normalize_beads(
    adata: AnnData,
    *,
    baseline: Mapping[str, float] | None = None,
    keep_raw: bool = True,
    force: bool = False,
    copy: bool = False,
) -> AnnData | None:
    """Correct a mass cytometer's drift, within and between files, by the beads that ran with the cells.

    Each event's ion counts are divided by the beads' signal at its time, as a multiple of one baseline (Finck et al.
    2013). A file whose beads are steady gets a single factor, and one without beads is left as it is and named. This
    comes before any transform. The beads stay, for :func:`cytohebb.pp.clean` to flag.

    Parameters
    ----------
    adata
        Events by channels.
    baseline
        The counts that beads are to have in each of their channels, such as an earlier ``uns["beads"]["baseline"]``
        as ``dict(zip(channel, counts))``. By default the channels are found, and the counts are their medians.
    keep_raw, force, copy
        As in :func:`~cytohebb.pp.arcsinh`.

    Returns
    -------
    The copy if ``copy=True``. ``uns["beads"]["files"]`` has each file's number of beads and its lowest and highest
    factor.

    Examples
    --------
    >>> import cytohebb as ch
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> counts = np.tile([[1_000.0, 0], [0, 200]], (100, 1))  # simulated beads and cells
    >>> counts[100:] *= 0.8
    >>> events = AnnData(counts, {"file": np.repeat(["a", "b"], 100)}, {"channel": ["Ce140Di", "Nd142Di"]})
    >>> events.var["marker"] = events.var_names = ["Beads", "CD19"]
    >>> ch.pp.normalize_beads(events, baseline={"Beads": 1_000})
    >>> events.X[[1, -1], 1].round().tolist()
    [200.0, 200.0]
    """
    require_values(adata)
    require_cells(adata)
    if not (events := Events(adata)).is_mass:
        raise ValueError("Beads normalise mass cytometry data, and these channels have no metals. Leave this step out.")
    if not force:
        refuse_if_transformed(adata, np.array(_ion_columns(events)), "but normalisation has to come before that")
    if record.normalized(adata).any() and not ranges.is_restored(adata):
        raise ValueError("The values are already normalised. To use another baseline, start again from the raw values.")
    levels = for_the_study(BEADS, lambda: find_baseline(events)) if baseline is None else baseline
    if baseline is None and not levels:
        raise ValueError(
            f"Found under {beads.LEAST_BEADS} beads: events without DNA that are bright in Ce140, or in the other "
            "metals of EQ beads. Files that were normalised have often lost theirs, and need nothing. For other "
            "beads, give their channels the class 'bead' in a panel."
        )
    if (
        not isinstance(levels, Mapping)
        or not levels
        or not all(np.isreal(x) and 0 < x < np.inf for x in levels.values())
    ):
        raise ValueError("baseline must give counts above 0 for the beads' channels, as {'Ce140Di': 2000} does.")
    adata = follow_baseline(adata, dict(levels), keep_raw=keep_raw, copy=copy)
    if files := without_beads(adata):
        log.warning(f"Did not normalise {list_some(files)}: they have under {beads.LEAST_BEADS} beads.")
    return adata if copy else None


def without_beads(adata: AnnData) -> list[str]:
    """Return the files that normalisation has passed over."""
    files = adata.uns[BEADS]["files"]
    return list(files["file"][files["n_beads"] < beads.LEAST_BEADS])


def find_baseline(events: Events) -> dict[str, float]:
    """Return the median counts of the beads in their channels, or nothing if there are none."""
    rows = thinned(np.arange(events.adata.n_obs), _SURVEYED)
    if not (events.is_mass and (columns := events.bead_columns(rows))):
        return {}
    _, counts = _beads(events, columns, rows)
    if len(counts) < beads.LEAST_BEADS:
        return {}
    medians, one_time = np.median(counts, axis=0), np.zeros(len(counts))
    levels = medians * beads.sensitivity(
        counts, medians, one_time, one_time[:1]
    )  # so that a steady file stays as it is
    return dict(zip(events.adata.var_names[columns], levels.round().tolist(), strict=True))


def follow_baseline(
    adata: AnnData, baseline: dict[str, float], *, keep_raw: bool = True, copy: bool = False
) -> AnnData:
    """Normalise each file that has beads."""
    events, columns = Events(adata), [find_channel(adata, name) for name in baseline]
    times, factors, files = event_times(events), np.ones(adata.n_obs, np.float32), []
    for file, rows in acquisitions(adata).items():
        found, counts = _beads(events, columns, rows)
        if len(found) >= beads.LEAST_BEADS:
            clock = _clock(None if times is None else times[rows], len(rows))
            factors[rows] = 1 / beads.sensitivity(counts, np.array([*baseline.values()]), clock[found], clock)
        files.append((file, len(found), factors[rows].min(), factors[rows].max()))

    counts_ions = np.isin(np.arange(adata.n_vars), _ion_columns(events))
    adata = editable(adata, copy)
    values = writable_values(adata, keep_raw)
    for first in range(0, adata.n_obs, BLOCK_ROWS):
        block = slice(first, first + BLOCK_ROWS)
        values[block] *= np.where(counts_ions, factors[block, None], np.float32(1))
    adata.var["compensated"], adata.var[record.NORMALIZED] = record.compensated(adata), counts_ions
    record.record_step(adata, "normalize_beads")
    tables = {
        "baseline": pd.DataFrame({"channel": list(baseline), "counts": np.array([*baseline.values()], float)}),
        "files": pd.DataFrame(files, columns=["file", "n_beads", "lowest_factor", "highest_factor"]),
    }
    write_entry(adata, BEADS, {"tool": "normalize_beads"} | tables)
    return adata


def _ion_columns(events: Events) -> list[int]:
    by_kind = events.of_kind(*MEASURED, "dna", "viability", "bead")
    return sorted({*by_kind, *(column for column, mass in enumerate(channel_masses(events.adata)) if mass)})


def _beads(events: Events, columns: list[int], rows: Rows) -> tuple[Rows, Values]:
    """Return the places of single beads among some rows, and their counts. A bead that ran with a cell is none."""
    found = np.flatnonzero(events.lacks_dna(rows))
    counts = events.linear.values(columns, rows[found])
    is_lit = ((counts > beads.BEAD_COUNTS) & np.isfinite(counts)).all(axis=1)
    if not is_lit.any():
        return found[is_lit], counts[is_lit]
    is_single = beads.single_beads(counts[is_lit])
    return found[is_lit][is_single], counts[is_lit][is_single]


def _clock(times: Values | None, n_events: int) -> Values:
    """Go by the order of the events where time is absent, or starts again as in a concatenated file."""
    if times is None or not np.isfinite(times).all() or not np.ptp(times):
        return np.arange(n_events, dtype=float)
    restarts = np.diff(times).min(initial=0) < -0.01 * np.ptp(times) and not is_shuffled(times)
    return np.arange(n_events, dtype=float) if restarts else times
