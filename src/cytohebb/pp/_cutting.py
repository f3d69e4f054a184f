"""Making a study's cuts in each of its samples."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core import cleaning
from ..core.density import Values, settle
from ._cuts import MIN_EVENTS, Cut, is_dead, is_spared, level_of, thinned
from ._measures import DNA, SIZE, Events, Rows
from ._outlines import outline

REASONS = ("time", "bead", "debris", "doublet", "dead")
_COLUMNS = {
    **dict.fromkeys(("sample", "reason", "measure", "side"), str),
    **{"threshold": float, "n_flagged": int, "study_threshold": float, "fits": bool, "n_spared": int},
}
_OUTLINES = dict.fromkeys(("sample", "cut", "x_channel", "y_channel"), str) | {"x": float, "y": float}
# How far a sample may move a cut, or its level may lie from the study's, as factors
_SIZE_REACH, _STAIN_REACH, _DNA_REACH, _LENGTH_REACH = 1.3, 3.0, 8.0, 2.0
_SURVEYED = 10_000


def make_cuts(
    events: Events, cuts: list[Cut], samples: dict[str, Rows], reasons: NDArray[np.int8]
) -> tuple[dict[str, pd.DataFrame], dict[str, Values]]:
    """Give the events that have no reason yet theirs. Return the thresholds and outlines, and the measures."""
    names = list(events.adata.var_names)
    columns = {cut.measure: [names.index(channel) for channel in cut.channels] for cut in cuts}
    found = {name: events.measure(name, each, list(samples.values())) for name, each in columns.items()}
    measures = {name: values for name, values in found.items() if values is not None}
    dead = next((cut for cut in cuts if cut.name == "dead"), None)
    records: list[tuple[Any, ...]] = []
    outlines: list[tuple[Any, ...]] = []
    for sample, rows in samples.items():
        for cut in (cut for cut in cuts if cut.measure in measures):
            # Each cut is placed among the events that have passed those before it.
            left = rows[(reasons[rows] < 0) & np.isfinite(measures[cut.measure][rows])]
            some = thinned(left, _SURVEYED)
            if cut.measure == SIZE and dead is not None:
                some = some[~is_dead(events, dead, columns[dead.measure], some)]
            threshold, fits = _adjusted(events, cut, some, measures[cut.measure][some])
            values = measures[cut.measure][left]
            beyond = values > threshold if cut.side == "above" else values < threshold
            at_study_level = values[beyond] * (cut.threshold / threshold if cut.follows == "level" else 1)
            flagged = left[beyond][~is_spared(events, cut, left[beyond], at_study_level)]
            reasons[flagged] = REASONS.index(cut.reason)
            if len(left) and np.isfinite(threshold):
                shown = thinned(left, _SURVEYED)
                x, y, corners = outline(events, cut, threshold, columns[cut.measure], shown, reasons[shown] < 0)
                outlines += [(sample, f"{cut.reason}: {cut.measure}", x, y, *corner) for corner in corners.tolist()]
            described = sample, cut.reason, cut.measure, cut.side
            records.append((*described, threshold, len(flagged), cut.threshold, fits, beyond.sum() - len(flagged)))
    tables: dict[str, Any] = {"cuts": (records, _COLUMNS), "outlines": (outlines, _OUTLINES)}
    return {
        name: pd.DataFrame(rows, columns=list(kinds)).astype(kinds) for name, (rows, kinds) in tables.items()
    }, measures


def _adjusted(events: Events, cut: Cut, rows: Rows, values: Values) -> tuple[float, bool]:
    """Return a sample's threshold, and whether the study's suits it. If not, the cut errs towards keeping cells."""
    if cut.follows == "nothing" or len(rows) < MIN_EVENTS:
        return cut.threshold, True
    if cut.follows == "level":
        factor = max(level_of(cut.measure, values), 1e-3) / cut.scale
        fits = bool(abs(np.log(factor)) < np.log(_DNA_REACH if cut.measure == DNA else _LENGTH_REACH))
        return cut.threshold * (factor if fits else (max if cut.side == "above" else min)(factor, 1)), fits

    # With the sign turned for debris, the cells always lie below the cut.
    sign, reach = (-1, _SIZE_REACH) if cut.measure == SIZE else (1, _STAIN_REACH)
    logs = sign * np.arcsinh(values / cut.scale)
    place, crowding = settle(logs, sign * np.arcsinh(cut.threshold / cut.scale), np.log(reach))
    threshold, is_in_gap = float(np.sinh(sign * place) * cut.scale), crowding < 0.8 and np.mean(logs < place) > 0.03
    if cut.measure == SIZE:
        markers = events.lineage_markers(rows)
        own = (
            cleaning.below_stained_cells(values, markers, threshold)
            if is_in_gap
            else cleaning.debris_cut(values, markers)
        )
        fits = bool(is_in_gap and np.mean((own <= values) & (values < threshold)) < 0.05)
        return (threshold, True) if fits else (min(threshold, own), False)
    if is_in_gap:
        return threshold, True
    return max(threshold, cleaning.dead_cut(values, cleaning.unstained_cofactor(values, cut.scale))), False
