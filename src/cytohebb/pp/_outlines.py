"""Each cleaning cut as a gate that other programs can apply: a range of one channel, or a polygon on two."""

import numpy as np
from numpy.typing import NDArray

from ..core.cleaning import at_top
from ..core.density import Values
from ._cuts import Cut
from ._measures import BEAD, DNA, LENGTH, SIZE, STAIN, Events, Rows, width_name

_FAR, _N_STEPS = 1e8, 24  # beyond any detector's scale


def outline(
    events: Events, cut: Cut, threshold: float, columns: list[int], rows: Rows, is_kept: NDArray[np.bool_]
) -> tuple[str, str, Values]:
    """Return the channels and the corners of what a cut keeps of some events. A range has no second channel."""
    names, pulses = list(events.adata.var_names), events.pulse_columns
    if cut.measure not in (BEAD, DNA, LENGTH, SIZE, STAIN):
        angle = next(angle for angle in pulses if width_name(angle) == cut.measure)
        parts, is_area = pulses[angle], "W" not in pulses[angle]
        x, y = parts.get("H", parts.get("A", 0)), parts["A" if is_area else "W"]
        if events.widths[cut.measure][1] is events.pulses[angle].get("W"):  # their names were exchanged
            x, y = y, x
        values = events.linear.values([x, y], rows)
        return names[x], names[y], _envelope(values[:, 0], values[:, 1], is_kept, is_area=is_area)
    size = [pulses["F"][part] for part in "AH" if part in pulses["F"]][:1]
    if cut.measure == BEAD:  # the channel that fewest cells shine in
        columns = [columns[np.count_nonzero(events.linear.values(columns, rows[is_kept]) > threshold, axis=0).argmin()]]
    columns = {DNA: events.of_kind("dna"), LENGTH: events.of_kind("length")[:1], SIZE: size}.get(cut.measure, columns)
    if len(columns) == 2:  # the mean of two isotopes
        far = _FAR if cut.side == "below" else -_FAR
        return (
            names[columns[0]],
            names[columns[1]],
            np.array([[far, 2 * threshold - far], [2 * threshold - far, far], [far, far]]),
        )
    marker = cut.spared[0].marker if cut.spared and (cut.spared[0].marker in names or size) else None
    if marker is None:
        limits = (threshold, np.inf) if cut.side == "below" else (-np.inf, threshold)
        return names[columns[0]], "", np.column_stack([limits, [0, 0]])
    # A staircase, for the lineages that the first marker tells
    corners, level = [(-_FAR, -_FAR), (-_FAR, threshold)], threshold
    for _, above, own in sorted(each for each in cut.spared if each.marker == marker):
        corners += [(above, level), (above, level := max(level, own))]
    return (
        names[size[0]] if marker == SIZE else marker,
        names[columns[0]],
        np.array([*corners, (_FAR, level), (_FAR, -_FAR)]),
    )


def _envelope(x: Values, y: Values, is_kept: NDArray[np.bool_], *, is_area: bool) -> Values:
    """Follow the widest pulses that were kept, in steps of height."""
    usable = (x > 0) & np.isfinite(y) & ~at_top(x)
    if not usable.any():
        return np.array([[-_FAR, -_FAR], [-_FAR, _FAR], [_FAR, _FAR], [_FAR, -_FAR]])
    order = np.flatnonzero(usable)[np.argsort(x[usable])]
    corners = [(-_FAR, -_FAR), (-_FAR, _FAR), (0.0, _FAR)]
    steps = np.array_split(order, np.clip(len(order) // 100, 1, _N_STEPS))
    edges = [0.0, *(float(x[rows[0]]) for rows in steps[1:]), 0.9999 * float(x.max()) if at_top(x).any() else _FAR]
    for rows, left, right in zip(steps, edges, edges[1:], strict=False):
        widths = y[rows] / x[rows] if is_area else y[rows]
        rising = np.argsort(widths)
        best = int(np.argmax(np.cumsum(np.where(is_kept[rows[rising]], 1, -1))))
        limit = np.append(widths[rising], 1.2 * widths.max())[best : best + 2].mean()
        corners += [(edge, float(limit * edge if is_area else limit)) for edge in (left, right)]
    return np.array([*corners, (edges[-1], _FAR), (2 * _FAR, _FAR), (2 * _FAR, -_FAR)])
