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

from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Ints
from . import constants
from .cloud import Cloud, Contrasts, widest
from .shadows import is_thin_and_curved, plane_of
from .valleys import Doubles, deepest_valleys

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
    """The cells on the high side, the resolution from which they are apart from the rest, and where the cut runs."""

    side: NDArray[np.bool_]
    resolution: float
    direction: Floats
    threshold: float


class _Lines(NamedTuple):
    ratios: Doubles
    sides: NDArray[np.bool_]
    directions: Floats
    thresholds: Floats


_Table = TypeVar("_Table", _Lines, Contrasts)


def local_scale(variances: Doubles, scale: float) -> float:
    """Return the scale of the data, or a finer one for a cluster that is very tight."""
    return min(scale, constants.LOCAL_SCALE * float(np.sqrt(widest(variances, constants.N_WIDEST))))


def _valleys_along(cells: Cells, cloud: Cloud, scale: float, markers: NDArray[np.intp], directions: Floats) -> _Lines:
    """Keep the deepest few valleys along these markers and directions."""
    directions = np.vstack([np.eye(cloud.n_markers, dtype=np.float32)[markers], directions])
    positions, n_single = np.empty((len(directions), cloud.n_cells), np.float32), len(markers)
    cloud.markers.take(markers, axis=0, out=positions[:n_single], mode="clip")
    np.matmul(directions[n_single:], cloud.markers, out=positions[n_single:])
    centres, thresholds = directions @ cloud.centre, np.full(len(directions), np.nan)
    thresholds[:n_single] = cells.thresholds[markers]
    variances, trust = ((directions @ cloud.covariance) * directions).sum(axis=1), directions**2 @ cells.informative
    ratios, places, _ = deepest_valleys(positions, variances, scale, trust, thresholds - centres)
    best = np.argsort(ratios, kind="stable")[: min(_N_KEPT, (ratios < 1).sum())]
    at = places[best].astype(np.float32)
    return _Lines(ratios[best], positions[best] > at[:, None], directions[best], at + centres[best])


def _stacked(first: _Table, second: _Table) -> _Table:
    return type(first)(*map(np.concatenate, zip(first, second, strict=True)))  # type: ignore[arg-type]


def _prominences(contrasts: Contrasts, informative: NDArray[np.bool_], share: float) -> Doubles:
    squares = contrasts.differences**2 + 1e-60
    square_distances, largest = squares.sum(axis=1), squares.max(axis=1)
    matter = informative | (squares > constants.LEAST_PART**2 * largest[:, None])
    n_widest = matter.sum(axis=1).clip(max=constants.N_WIDEST)
    spreads = np.sort(contrasts.variances * matter, axis=1)[:, -constants.N_WIDEST :].sum(axis=1) / n_widest
    return (
        constants.PROMINENCE
        * (square_distances / spreads) ** constants.SEPARATION_POWER
        * (square_distances / largest)
        * (np.minimum(contrasts.shares, 1 - contrasts.shares) * share) ** constants.SHARE_POWER
    )


def cut_of(cells: Cells, rows: Ints, limit: float, share: float, start: NDArray[np.bool_] | None = None) -> Cut | None:
    """Return the best cut up to a resolution, among some rows that stand for this share of all cells.

    With ``start``, only the line that tells these of the rows from the rest is tried, and its markers.
    """
    if len(rows) < 2 * constants.SMALLEST_SIDE:
        return None
    points = cells.points.take(rows, axis=0)
    cloud = Cloud(points)
    scale = local_scale(cloud.variances[cells.informative | ~cells.informative.any()], cells.scale)
    outstanding = cloud.farthest(_N_FARTHEST) if start is None else start
    first = cloud.discriminants(cloud.contrasts(outstanding[None]), scale)
    if start is None:
        markers, first = (
            np.arange(cloud.n_markers),
            np.vstack([first, cloud.towards(outstanding), cloud.main_axes(_N_AXES)]),
        )
    else:
        markers = np.flatnonzero(first)
    lines = _valleys_along(cells, cloud, scale, markers, first)
    if not len(lines.ratios):
        return None
    contrasts = cloud.contrasts(lines.sides)
    second = cloud.discriminants(contrasts.take(slice(_N_REFINED)), scale)
    refined = _valleys_along(cells, cloud, scale, markers[:0], second[np.count_nonzero(second, axis=1) > 1])
    if len(refined.ratios):
        lines, contrasts = _stacked(lines, refined), _stacked(contrasts, cloud.contrasts(refined.sides))
    ratios, sides, directions, thresholds = lines

    resolutions = ratios / _prominences(contrasts, cells.informative, share).clip(1e-30, constants.VALLEY)
    resolutions[ratios > constants.VALLEY] = np.inf
    # Among the cuts that the default resolution makes, a deep one on few markers comes first.
    costs = (ratios + constants.DEEP_ENOUGH) * np.abs(directions).sum(axis=1)
    curved = cache(lambda: is_thin_and_curved(points, cells.radii[rows], np.sqrt(cloud.variances.sum())))

    def is_shadow(line: int) -> bool:
        if ratios[line] > constants.DEEP_VALLEY and curved():
            return True
        plane = plane_of(cloud.markers, cloud.covariance, directions[line])
        return plane.is_hollow() and not plane.ridge_dips(sides[line])

    for line in np.lexsort((costs, np.maximum(resolutions, 1))):
        if resolutions[line] > limit:
            break
        if sides[line].any() and not sides[line].all() and not is_shadow(line):
            return Cut(sides[line], float(resolutions[line]), directions[line], float(thresholds[line]))
    return None


def best_cut(cells: Cells, rows: Ints, limit: float = 1, *, thorough: bool = True) -> Cut | None:
    """Return the best cut of a cluster, up to a resolution.

    A large cluster is tried on a sample. If ``thorough``, valleys too slight to show there are sought in all cells.
    """
    share = len(rows) / len(cells.points)
    if len(rows) >= 2 * SAMPLE:
        if found := cut_of(cells, rows[:: len(rows) // SAMPLE], limit, share):
            side = cells.points.take(rows, axis=0) @ found.direction > found.threshold
            if side.any() and not side.all():
                return found._replace(side=side)
        if not thorough:
            return None
    return cut_of(cells, rows, limit, share)
