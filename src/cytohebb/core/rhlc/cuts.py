"""Sequential clustering: look again inside a cluster, at its own scale, for a valley along a straight line.

A neighbour graph blurs a valley along one or two markers with the noise of all the others. A projection averages
that noise out. The lines tried are the markers, the main principal axes, and the directions of each marker's bright
tail and of the farthest cells. The best are refined, by taking the discriminant between the two sides of their valley.

A cut with valley ratio v and separation s (the distance between the two sides over their spread) is made from the
resolution  v / min(VALLEY, SEPARATION · s²)  upwards. So a split that explains little of a cluster needs a deep valley.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from .shadows import DEEP_VALLEY, Plane, is_thin_and_curved, plane_of
from .valleys import REACH_IN_SDS, deepest_valleys, histograms

VALLEY = 0.85
SEPARATION = 0.75
SMALLEST_SIDE = 8
# Least blur of a profile: these shares of the cluster's whole spread, and of its spread along the line
BLUR_OF_CLUSTER, BLUR_OF_LINE = 0.07, 0.15

_N_AXES, _N_REFINED, _N_REFINEMENTS = 4, 8, 2
_TAIL_SDS, _N_OUTLIERS = 3.0, 64
_SHRINKAGE = 1.0
_SAMPLE = 20_000


class Cut(NamedTuple):
    """The cells on one side, the resolution from which they are apart from the rest, and the line's direction."""

    side: NDArray[np.bool_]
    resolution: float
    direction: Floats


class Lines(NamedTuple):
    """For each of several lines: its valley ratio, the cells beyond the valley, and its direction."""

    ratios: NDArray[np.float64]
    sides: NDArray[np.bool_]
    directions: Floats


class Cloud:
    """The cells of one cluster, centred, with what all projections of them need."""

    def __init__(self, points: Floats) -> None:
        self.n_cells, n_markers = points.shape
        self.markers = points.T.copy()
        self.markers -= self.markers.mean(axis=1, keepdims=True)
        self.covariance = (self.markers @ self.markers.T).astype(np.float64) / self.n_cells
        self.variance = float(np.trace(self.covariance)) or 1.0
        variances, self.axes = np.linalg.eigh(self.covariance)
        shrunk = variances + _SHRINKAGE * self.variance / n_markers
        self.precision = ((self.axes / shrunk) @ self.axes.T).astype(np.float32)
        self.leverage = np.einsum("mc,mc->c", self.precision @ self.markers, self.markers)
        self.square_norms = np.einsum("mc,mc->c", self.markers, self.markers)

    def towards(self, weights: Floats) -> Floats:
        """Return the direction of each weighted set of cells, in the cloud's own metric."""
        return (weights @ self.markers.T) @ self.precision

    def discriminants(self, sides: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Return the direction that best tells each side from the rest, and the cells' positions along it.

        A cell's own pull on the direction is taken out of its position. Otherwise, with few cells and many markers,
        any two sides would seem to have a valley between them.
        """
        contrasts = sides.astype(np.float32)
        contrasts -= contrasts.mean(axis=1, keepdims=True)
        directions = self.towards(contrasts)
        positions = directions @ self.markers
        contrasts *= self.leverage
        positions -= contrasts
        return directions, positions

    def spreads(self, directions: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the standard deviation along each direction, and the least blur in units of it."""
        sds = np.sqrt(np.maximum(((directions @ self.covariance) * directions).sum(axis=1), 1e-60))
        cluster_blur = BLUR_OF_CLUSTER * np.sqrt(self.variance) * np.linalg.norm(directions, axis=1)
        return sds, np.hypot(cluster_blur / sds, BLUR_OF_LINE)

    def best_lines(self, directions: Floats, positions: Floats) -> Lines:
        """Find the valley along each direction, and keep the deepest few."""
        sds, blurs = self.spreads(directions)
        counts, lines = histograms(positions, sds), np.arange(len(sds))
        # A rare population hardly adds to the spread, and may lie beyond the histogram. Then a wider one is added.
        if (far := np.flatnonzero(counts[:, [0, -1]].max(axis=1) >= SMALLEST_SIDE)).size:
            wide = np.abs(positions[far]).max(axis=1).astype(np.float64) / (REACH_IN_SDS - 1)
            counts, lines = np.vstack([counts, histograms(positions[far], wide)]), np.r_[lines, far]
            sds, blurs = np.r_[sds, wide], np.r_[blurs, blurs[far] * sds[far] / wide]
        ratios, places = deepest_valleys(counts, blurs, SMALLEST_SIDE)
        best = np.argsort(ratios, kind="stable")[: min(_N_REFINED, np.isfinite(ratios).sum())]
        sides = positions[lines[best]] > (places * sds)[best, None].astype(np.float32)
        return Lines(ratios[best], sides, directions[lines[best]])

    def plane(self, direction: Floats) -> Plane:
        """Look at the cells along a direction and across it."""
        return plane_of(self.markers, self.covariance, direction)

    def square_separations(self, sides: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return (distance between the means of the two sides)² / (the mean of their two total variances)."""
        member = sides.astype(np.float32)
        share = np.clip(member.mean(axis=1, dtype=np.float64), 1e-9, 1 - 1e-9)
        square_sums = np.square((member @ self.markers.T).astype(np.float64) / self.n_cells).sum(axis=1)
        second_moment = (member @ self.square_norms) / self.n_cells
        inside = second_moment / share - square_sums / share**2
        outside = (self.variance - second_moment) / (1 - share) - square_sums / (1 - share) ** 2
        return square_sums / (share * (1 - share)) ** 2 / np.maximum((inside + outside) / 2, 1e-9 * self.variance)


def best_cut(points: Floats, radii: Floats, max_resolution: float) -> Cut | None:
    """Return the cut that needs the lowest resolution, if there is a valley at all.

    A large cluster is first tried on a sample. Only the valleys too slight to show there need all of its cells.
    """
    if len(points) > 3 * _SAMPLE:
        rows = np.random.default_rng(0).choice(len(points), _SAMPLE, replace=False)
        if found := best_cut(points[rows], radii[rows], min(max_resolution, 1)):
            positions = points @ found.direction
            side = positions > np.quantile(positions[rows], 1 - found.side.mean())
            if side.any():
                return found._replace(side=side)
    if len(points) < 2 * SMALLEST_SIDE:
        return None
    cloud = Cloud(points)
    main_axes = cloud.axes.T[::-1][:_N_AXES].astype(np.float32)
    tails = cloud.markers > _TAIL_SDS * np.sqrt(np.diag(cloud.covariance), dtype=np.float32)[:, None]
    n_outliers = min(_N_OUTLIERS, len(points) // 10)
    outliers = cloud.leverage >= np.partition(cloud.leverage, -n_outliers)[-n_outliers]
    extremes = cloud.towards(np.vstack([tails, outliers], dtype=np.float32))
    first = np.vstack([np.eye(points.shape[1], dtype=np.float32), main_axes, extremes])
    rounds = [cloud.best_lines(first, first @ cloud.markers)]
    for _ in range(_N_REFINEMENTS):
        rounds.append(cloud.best_lines(*cloud.discriminants(rounds[-1].sides)))
    lines = Lines(*(np.concatenate(part) for part in zip(*rounds, strict=True)))
    real = lines.ratios < 1
    ratios, sides, directions = lines.ratios[real], lines.sides[real], lines.directions[real]

    prominence = SEPARATION * cloud.square_separations(sides) + 1e-30
    resolutions = ratios / np.minimum(VALLEY, prominence)
    weights = np.abs(directions, dtype=np.float64)
    n_markers_used = weights.sum(axis=1) ** 2 / np.square(weights).sum(axis=1)
    curved = cache(lambda: is_thin_and_curved(points, radii, np.sqrt(cloud.variance)))
    # Among the cuts that the default resolution makes, a deep and prominent one on few markers comes first.
    for line in np.lexsort((ratios / prominence * n_markers_used**0.25, np.maximum(resolutions, 1))):
        if resolutions[line] > max_resolution:
            break
        if sides[line].all() or not sides[line].any() or (ratios[line] > DEEP_VALLEY and curved()):
            continue
        plane = cloud.plane(directions[line])
        if not plane.is_hollow() or plane.ridge_dips(sides[line]):
            return Cut(sides[line], float(resolutions[line]), directions[line])
    return None
