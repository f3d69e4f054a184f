"""Sequential clustering: look again inside a cluster for a valley along a straight line.

A neighbour graph blurs a valley along one or two markers with the noise of all the others, and a projection does not.
The lines tried are the markers, the main axes, and the direction of the farthest cells, where a rare population would
be. The best are refined, as the discriminant between their two sides.

A cut with the valley ratio v ≤ VALLEY is made from the resolution  v / min(VALLEY, prominence)  upwards, so a split of
little prominence needs a deep valley. The prominence is PROMINENCE times powers of

    its separation   the squared distance between the sides, over their variance in the few widest markers that matter
    its breadth      that squared distance, over its part in one marker
    its share        the smaller side, as a share of all cells

None of these depends on how many other markers there are.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algebra import Doubles, dot, times
from ..graph import Floats, Ints
from ..parallel import inline, kernel
from . import constants
from .cloud import (
    Cloud,
    Contrast,
    cloud_of,
    contrast_of,
    discriminant,
    divide,
    farthest,
    main_axes,
    project,
    side_above,
    towards,
    widest,
)
from .shadows import is_hollow, is_thin_and_curved, plane_of, ridge_dips
from .valleys import deepest_valley

SAMPLE = 8000
_N_AXES, _N_FARTHEST, _N_KEPT, _N_REFINED = 3, 64, 12, 5


class Cells(NamedTuple):
    """All cells, ready to be cut, with what is known from the whole of them."""

    points: Floats
    radii: Floats
    scale: float
    ceilings: Floats  # of each marker, or infinity
    thresholds: Doubles  # of each marker, or NaN
    informative: NDArray[np.bool_]  # the markers that have a threshold, or have to do with other markers


class Cut(NamedTuple):
    """The rows on either side, the resolution from which they are apart, and the direction from low to high."""

    low: Ints
    high: Ints
    resolution: float
    direction: Doubles


@inline
def local_scale(variances: Doubles, scale: float) -> float:
    """Return the scale of the data, or a finer one for a cluster that is very tight."""
    return min(scale, constants.LOCAL_SCALE * np.sqrt(widest(variances, np.int64(constants.N_WIDEST))))


@inline
def _prominence(contrast: Contrast, informative: NDArray[np.bool_], share: float) -> float:
    square_distance, largest, variances = 0.0, 0.0, contrast.variances.copy()
    for difference in contrast.differences:
        square_distance, largest = square_distance + difference**2 + 1e-60, max(largest, difference**2 + 1e-60)
    for marker in range(len(variances)):
        if not (informative[marker] or contrast.differences[marker] ** 2 + 1e-60 > constants.LEAST_PART**2 * largest):
            variances[marker] = np.nan
    return float(
        constants.PROMINENCE
        * (square_distance / widest(variances, np.int64(constants.N_WIDEST))) ** constants.SEPARATION_POWER
        * (square_distance / largest)
        * (min(contrast.share, 1 - contrast.share) * share) ** constants.SHARE_POWER
    )


@kernel
def _first_lines(cells: Cells, cloud: Cloud, n_first: int) -> tuple[Doubles, float]:
    """Return the directions to try, markers first and zeros for none, with room for refined ones; and the scale."""
    n_markers = len(cloud.centre)
    variances, n_informative = cloud.variances.copy(), 0
    for marker in range(n_markers):
        n_informative += cells.informative[marker]
        variances[marker] = variances[marker] if cells.informative[marker] else np.nan
    scale = local_scale(variances if n_informative else cloud.variances, cells.scale)
    lines = np.zeros((n_markers + 2 + _N_AXES + _N_REFINED, n_markers))
    if n_first:
        outstanding, far = np.zeros(cloud.markers.shape[1], np.float32), np.zeros(n_markers)
        for cell in range(n_first):
            outstanding[cell] = 1
    else:
        outstanding = farthest(cloud, min(_N_FARTHEST, cloud.n_cells // 10 + 1))
        far = towards(cloud, outstanding)
        main_axes(cloud, lines[n_markers + 2 : n_markers + 2 + _N_AXES])
    apart = discriminant(cloud, contrast_of(cloud, outstanding), scale)
    for marker in range(n_markers):
        lines[marker, marker] = not n_first or apart[marker] != 0
        lines[n_markers, marker], lines[n_markers + 1, marker] = apart[marker], far[marker]
    return lines, scale


@inline
def _take_least(values: Doubles, below: float) -> int:
    """Return the place of the first of the least values if it is below a limit, or else -1, and strike it out."""
    best = -1
    for place in range(len(values)):
        if values[place] < below:
            best, below = place, values[place]
    if best >= 0:
        values[best] = np.inf
    return best


@kernel
def _valley_along(cells: Cells, cloud: Cloud, lines: Doubles, line: int, scale: float) -> tuple[float, float]:
    """Return the ratio and the place of the deepest valley along one of the lines."""
    direction, trust = lines[line], 0.0
    if not dot(direction, direction):
        return 1.0, 0.0
    for marker in range(len(direction)):
        trust += direction[marker] ** 2 * cells.informative[marker]
    if line < len(direction):
        positions, known = cloud.markers[line], cells.thresholds[line] - cloud.centre[line]
    else:
        positions, known = project(cloud, direction), np.nan
    variance = dot(times(cloud.covariance, direction), direction)
    ratio, place, _ = deepest_valley(positions[: cloud.n_cells], variance, scale, trust, known)
    return ratio, place


@kernel
def _judge(cells: Cells, cloud: Cloud, lines: Doubles, scale: float, share: float) -> Any:
    """Return each line's valley ratio, place, share of cells above and resolution. The best are refined first."""
    n_lines, n_markers = len(lines) - _N_REFINED, lines.shape[1]
    ratios, places, shares = np.ones(len(lines)), np.zeros(len(lines)), np.zeros(len(lines))
    for line in range(n_lines):
        ratios[line], places[line] = _valley_along(cells, cloud, lines, line, scale)
    resolutions, waiting = np.full(len(lines), np.inf), ratios.copy()
    for rank in range(_N_KEPT + _N_REFINED):
        line = _take_least(waiting, 1.0) if rank < _N_KEPT else n_lines + rank - _N_KEPT
        if line < 0 or (ratios[line] > constants.VALLEY and rank >= _N_REFINED):
            continue
        contrast = contrast_of(cloud, side_above(cloud, project(cloud, lines[line]), places[line]))
        shares[line] = contrast.share
        if ratios[line] <= constants.VALLEY and 0.5 < contrast.share * cloud.n_cells < cloud.n_cells - 0.5:
            prominence = _prominence(contrast, cells.informative, share)
            resolutions[line] = ratios[line] / min(max(prominence, 1e-30), constants.VALLEY)
        if rank < _N_REFINED:
            refined, direction, n_used = n_lines + rank, discriminant(cloud, contrast, scale), 0
            for marker in range(n_markers):
                lines[refined, marker] = direction[marker]
                n_used += direction[marker] != 0
            if n_used > 1:
                ratios[refined], places[refined] = _valley_along(cells, cloud, lines, refined, scale)
    return ratios, places, shares, resolutions


@kernel
def _search(cells: Cells, rows: Ints, limit: float, share: float, n_first: int) -> tuple[float, Doubles, float]:
    """Return the resolution, direction and threshold of the best cut. The resolution is infinite if there is none."""
    cloud = cloud_of(cells.points, rows)
    lines, scale = _first_lines(cells, cloud, n_first)
    ratios, places, shares, resolutions = _judge(cells, cloud, lines, scale, share)
    # Among the cuts that the default resolution makes, a deep one on few markers comes first. Theirs are negative.
    ranks = np.full(len(lines), np.inf)
    for line in range(len(lines)):
        if resolutions[line] <= limit:
            spread = 0.0
            for weight in lines[line]:
                spread += abs(weight)
            cost = (ratios[line] + constants.DEEP_ENOUGH) * spread
            ranks[line] = resolutions[line] if resolutions[line] > 1 else -1 / cost
    is_tested = is_curved = False
    while True:
        line = _take_least(ranks, np.inf)
        if line < 0:
            return np.inf, lines[0], 0.0
        if ratios[line] > constants.DEEP_VALLEY:
            if not is_tested:
                is_tested, is_curved = True, is_thin_and_curved(cloud, cells.radii, rows)
            if is_curved:
                continue
        plane = plane_of(cloud, lines[line])
        if not is_hollow(plane) or ridge_dips(plane, int((1 - shares[line]) * cloud.n_cells + 0.5)):
            return resolutions[line], lines[line], places[line] + dot(lines[line], cloud.centre)


def _cut(cells: Cells, rows: Ints, step: int, limit: float, n_first: int = 0) -> Cut | None:
    """Search at every so many rows, and divide them all."""
    if len(sample := np.ascontiguousarray(rows[::step])) < 2 * constants.SMALLEST_SIDE:
        return None
    resolution, direction, threshold = _search(
        cells, sample, float(limit), len(rows) / len(cells.points), -(-n_first // step)
    )
    if resolution > limit:
        return None
    low, high = divide(cells.points, rows, direction, threshold)
    return Cut(low, high, resolution, direction) if len(low) and len(high) else None


def cut_between(cells: Cells, few: Ints, many: Ints, step: int, limit: float) -> Cut | None:
    """Return the best cut up to a resolution along the line that tells two groups apart, or along its markers."""
    return _cut(cells, np.concatenate([few, many]), step, limit, len(few))


def best_cut(cells: Cells, rows: Ints, limit: float = 1, *, thorough: bool = True) -> Cut | None:
    """Return the best cut of a cluster, up to a resolution.

    A large cluster is tried on a sample. If ``thorough``, valleys too slight to show there are sought in all cells.
    """
    step = max(1, len(rows) // SAMPLE)
    found = _cut(cells, rows, step, limit)
    return _cut(cells, rows, 1, limit) if found is None and thorough and step > 1 else found
