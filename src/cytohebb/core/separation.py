"""The depth of the valley between two groups of cells.

The profile is taken along the discriminant of the two groups. Where they form a curved shape, whose shadow would
mislead, it is taken across their border, patch by patch. The depth is 1 - (valley height) / (lower peak).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .graph import Floats, Ints
from .rhlc.cloud import Cloud, cloud_of
from .rhlc.constants import DEEP_VALLEY
from .rhlc.shadows import is_hollow, plane_of, ridge_dips
from .rhlc.valleys import bell_of

N_BINS = 96
# √count has a standard deviation of ½, so this is two of them.
_MARGIN = 1.0
# Two groups touch when this share of the smaller one's links lead to the other, or come from it.
TOUCHING_SHARE = 0.02
_BLUR = 0.3  # of the spread within a group
_N_PATCHES, _PATCH_SHARE, _LEAST_PATCH = 48, 1 / 6, 50
# A line will not do if it mixes the two groups this much more than their links do.
_EXCESS_OVERLAP = 0.1


class Profile(NamedTuple):
    """Cells along the way from one group to the other."""

    depth: float
    depth_low: float
    depth_high: float
    curved: bool
    edges: NDArray[np.float64]
    counts: NDArray[np.int64]  # 3 x bins: the first group, the second, and cells of neither


def adopt(groups: NDArray[np.integer], neighbors: Ints) -> NDArray[np.integer]:
    """Give cells of no group (-1) the group of most of their neighbours, so that they can fill the valleys."""
    groups = groups.copy()
    while True:
        orphans = np.flatnonzero(groups < 0)
        rows, slots = np.nonzero(groups[neighbors[orphans]] >= 0)
        if not len(rows):
            return groups
        votes = sparse.csr_matrix((np.ones(len(rows)), (rows, groups[neighbors[orphans[rows], slots]])))
        voted = np.flatnonzero(np.diff(votes.indptr))
        groups[orphans[voted]] = np.ravel(votes[voted].argmax(axis=1))


def touching_pairs(points: Floats, groups: NDArray[np.integer], neighbors: Ints) -> list[tuple[int, int]]:
    """Return the pairs of groups that touch. A group that touches none is paired with the most linked, or nearest."""
    n_groups, theirs = int(groups.max()) + 1, groups.astype(np.int32)[neighbors]
    cells, slots = np.nonzero((theirs != groups[:, None]) & (theirs >= 0) & (groups[:, None] >= 0))
    links = np.bincount(groups[cells] * n_groups + theirs[cells, slots], minlength=n_groups**2).reshape(n_groups, -1)
    sizes = np.bincount(groups + 1)[1:]
    shares = (links + links.T) / (np.minimum.outer(sizes, sizes) * neighbors.shape[1])
    touching = shares >= TOUCHING_SHARE
    centres = np.stack([np.bincount(groups + 1, values)[1:] / sizes for values in points.T], axis=1)
    for group in np.flatnonzero(~touching.any(axis=1)):
        closeness = shares[group].copy() if shares[group].any() else -np.square(centres - centres[group]).sum(axis=1)
        closeness[group] = -np.inf
        touching[group, closeness.argmax()] = True
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(touching | touching.T, 1))]


def _discriminant(cloud: Cloud, second: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the direction that best tells two groups apart, and the cells' positions along it.

    A cell's own pull on the direction is taken out of its position. Otherwise, with few cells and many markers, any
    two groups would seem to have a valley between them.
    """
    spread, markers = cloud.variances.mean(), cloud.markers[:, : cloud.n_cells]
    precision = np.linalg.inv(cloud.covariance / spread + np.eye(len(markers))).astype(np.float32)
    whitened, contrast = precision @ markers, (second - second.mean()).astype(np.float32)
    direction = whitened @ contrast
    return direction, direction @ markers - contrast * np.einsum("mc,mc->c", whitened, markers)


def _across_border(points: Floats, second: NDArray[np.bool_], anchors: Floats) -> Floats:
    """Return each cell's signed distance from the nearest patch of border, or NaN if none is near."""
    anchors = anchors[:: len(anchors) // _N_PATCHES + 1]
    positions, nearest, reaches = np.zeros(len(points), np.float32), np.full(len(points), np.inf), []
    for anchor in anchors:
        squares = np.square(points - anchor).sum(axis=1)
        patches = []
        for side in (np.flatnonzero(~second), np.flatnonzero(second)):
            size = min(len(side), max(_LEAST_PATCH, int(_PATCH_SHARE * len(side))))
            patches.append(side[np.argpartition(squares[side], size - 1)[:size]])
        normal = points[patches[1]].mean(axis=0) - points[patches[0]].mean(axis=0)
        along = (points - anchor) @ (normal / (np.linalg.norm(normal) or 1))
        reaches.append(max(np.abs(along[patch]).max() for patch in patches))
        # A cylinder, since the cross-section of a ball would put a peak on the border.
        inside = squares - along**2 <= max(squares[patch].max() for patch in patches)
        positions = np.where(squares < nearest, np.where(inside, along, np.nan), positions)
        nearest = np.minimum(nearest, squares)
    return np.where(np.abs(positions) <= np.median(reaches), positions, np.nan)


def _measure(positions: Floats, kinds: NDArray[np.integer], blur_share: float, *, curved: bool) -> Profile:
    own = [positions[kinds == kind] for kind in (0, 1)]
    (first_low, first, first_high), (second_low, second, second_high) = (
        np.quantile(values, [0.16, 0.5, 0.84]) if len(values) else np.zeros(3) for values in own
    )
    spreads = np.array([first_high - first_low, second_high - second_low]) / 2
    low, high = min(first - 3 * spreads[0], second), max(second + 3 * spreads[1], first)
    edges = np.linspace(low, high if high > low else low + 1, N_BINS + 1)
    counts = np.array([np.histogram(positions[kinds == kind], edges)[0] for kind in range(3)])
    width = edges[1] - edges[0]
    bell = bell_of(float(np.clip(blur_share * spreads.mean() / width, 1, N_BINS)))
    roots = np.sqrt(np.convolve(counts.sum(axis=0), bell)[len(bell) // 2 :][:N_BINS])
    peaks = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
    between = (edges[1:] >= min(first, second)) & (edges[:-1] <= max(first, second))

    def depth(margin: float) -> float:
        ratios = np.maximum(roots[between] + margin, 0) / np.maximum(peaks[between] - margin, 1e-9)
        return float(1 - min(ratios.min(initial=1), 1) ** 2)

    return Profile(depth(0), depth(_MARGIN), depth(-_MARGIN), curved, edges, counts)


def pair_profile(
    points: Floats,
    neighbors: Ints,
    groups: NDArray[np.integer],
    labelled: NDArray[np.bool_],
    pair: tuple[int, int],
) -> Profile:
    """Measure the valley between two groups, counting the cells that they have adopted."""
    cells = np.flatnonzero((groups == pair[0]) | (groups == pair[1]))
    second = groups[cells] == pair[1]
    kinds, members = np.where(labelled[cells], second, 2), points[cells]
    cloud = cloud_of(points, cells.astype(np.int32))
    direction, positions = _discriminant(cloud, second)
    straight = _measure(positions / (np.linalg.norm(direction) or 1), kinds, _BLUR, curved=False)
    rows, slots = np.nonzero(groups[neighbors[cells]] == np.where(second, *pair)[:, None])
    mixed_by_links = np.bincount(second[rows], minlength=2) / (np.bincount(second) * neighbors.shape[1])
    shares = straight.counts[:2] / np.maximum(straight.counts[:2].sum(axis=1, keepdims=True), 1)
    plane = plane_of(cloud, direction.astype(np.float64))
    tells_apart = shares.min(axis=0).sum() / 2 <= mixed_by_links.mean() + _EXCESS_OVERLAP
    if tells_apart and (
        straight.depth >= 1 - DEEP_VALLEY or not is_hollow(plane) or ridge_dips(plane, int((~second).sum()))
    ):
        return straight
    if not len(rows):
        return straight._replace(depth=1.0, depth_low=1.0, depth_high=1.0, curved=True)  # no link crosses the gap
    anchors = (members[rows] + points[neighbors[cells[rows], slots]]) / 2
    across = _across_border(members, second, anchors)
    near = np.isfinite(across)
    return _measure(across[near], kinds[near], _BLUR * 2 / 3, curved=True)
