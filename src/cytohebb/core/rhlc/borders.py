"""What the links say about the border between two groups of cells.

*Contact* is the sum over the links of wᵢⱼ (1/sᵢ + 1/sⱼ) / 2, with the initial weights w and their row sums s: the
number of cells that would cross in one step of a random walk.

*Depth* is the dip in density: the mean log radius of the links on the border, less that inside the sparser group. A
link has the larger radius of its two cells, and counts by its contact over that radius. This samples a border as evenly
as an inside; otherwise the sparse flanks of a shape would make every cross-section look like a dip.

*Step* is the mean difference in log radius between the two ends of a link: a cliff in density, and not a slope.

*Discord* is the loss of synchrony: how much more weight learning took from the border than from the insides, as a
multiple of what it took from the seams between the assemblies within the two groups. With many markers all radii are
nearly equal, so a valley shows in the discord and not in the depth.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algebra import one_unless_zero
from ..graph import Floats, Graph, Ints, coarsen, strengths
from ..grouping import group_by
from ..parallel import Workers, inline, kernel
from .constants import LEAST_SEAM_LOSS

# The columns of `Borders.sums`. The seam sums leave out the links inside an assembly.
INITIAL, CONTACT, SAMPLES, LOG_RADIUS, STEP, SEAM_INITIAL, SEAM_LEARNED = range(7)
_N_SUMS = 7
_GROUPS_PER_TASK = 256


class Borders(NamedTuple):
    """A graph of groups with the learned weights, and more sums for each link. A group's self-link is its inside."""

    graph: Graph
    sums: Floats

    def merged(self, names: Ints, n_groups: int, workers: Workers) -> Borders:
        """Rename the groups, and add up the borders that then coincide."""
        merged = _empty_borders(self.graph, names, n_groups, workers)
        workers.over(_add_borders, n_groups, self, names, *group_by(names, n_groups), merged, step=_GROUPS_PER_TASK)
        return merged


def _empty_borders(graph: Graph, groups: Ints, n_groups: int, workers: Workers) -> Borders:
    coarse = coarsen(graph, groups, n_groups, workers)
    return Borders(coarse, np.zeros((len(coarse.indices), _N_SUMS), np.float32))


@inline
def _find_places(graph: Graph, group: int, places: NDArray[np.uint64]) -> None:
    for place in range(graph.indptr[group], graph.indptr[group + 1]):
        places[graph.indices[place]] = place


@kernel
def _add_borders(
    start: int, stop: int, fine: Borders, names: Ints, members: Ints, starts: NDArray[np.int64], merged: Borders
) -> None:
    places, (indptr, indices, _), sums = np.empty(len(starts), np.uint64), fine.graph, merged.sums
    for group in range(start, stop):
        _find_places(merged.graph, group, places)
        for member in members[starts[group] : starts[group + 1]]:
            for link in range(np.uint64(indptr[member]), np.uint64(indptr[member + 1])):
                border = places[np.uint32(names[np.uint32(indices[link])])]
                for column in range(_N_SUMS):
                    sums[border, column] += fine.sums[link, column]


@kernel
def _add_links(
    start: int,
    stop: int,
    initial: Graph,
    learned: Floats,
    per_cell: Floats,
    assemblies: Ints,
    groups: Ints,
    members: Ints,
    starts: NDArray[np.int64],
    borders: Borders,
) -> None:
    places, coarse, sums = np.empty(len(starts), np.uint64), borders.graph, borders.sums
    for group in range(start, stop):
        _find_places(coarse, group, places)
        for cell in members[starts[group] : starts[group + 1]]:
            share, density, log_radius = per_cell[cell, 0], per_cell[cell, 1], per_cell[cell, 2]
            assembly = assemblies[cell]
            for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
                other = np.uint32(initial.indices[link])
                border = places[np.uint32(groups[other])]
                weight, gain, far = initial.weights[link], learned[link], per_cell[other, 2]
                contact, is_seam = weight * (share + per_cell[other, 0]), one_unless_zero(assemblies[other] - assembly)
                samples = contact * min(density, per_cell[other, 1])
                sums[border, INITIAL] += weight
                sums[border, CONTACT] += contact
                sums[border, SAMPLES] += samples
                sums[border, LOG_RADIUS] += samples * max(log_radius, far)
                sums[border, STEP] += samples * abs(log_radius - far)
                sums[border, SEAM_INITIAL] += weight * is_seam
                sums[border, SEAM_LEARNED] += gain * is_seam


def measure_borders(
    initial: Graph, learned: Graph, radii: Floats, assemblies: Ints, groups: Ints, workers: Workers
) -> Borders:
    """Add up the links of all borders and insides of some groups of assemblies."""
    n_groups, radii = int(groups.max()) + 1, radii / radii.mean()
    per_cell = np.stack([0.5 / strengths(initial, workers), 1 / radii, np.log(radii)], axis=1, dtype=np.float32)
    borders = _empty_borders(learned, groups, n_groups, workers)
    workers.over(
        _add_links,
        n_groups,
        initial,
        learned.weights,
        per_cell,
        assemblies,
        groups,
        *group_by(groups, n_groups),
        borders,
        step=_GROUPS_PER_TASK,
    )
    return borders


def insides(borders: Borders) -> NDArray[np.float64]:
    """Return each group's log radius, its log gain in learning, the loss on its seams, and its inner contact.

    A lone cell has no inside and a lone assembly no seams, so nothing can be a valley by their standard.
    """
    rows = borders.graph.rows()
    own = np.flatnonzero(rows == borders.graph.indices)
    sums = borders.sums[own].astype(np.float64).T
    gain, has_seams = np.log(borders.graph.weights[own] / sums[INITIAL]), sums[SEAM_INITIAL] > 0
    seam_loss = np.full(len(own), np.inf)
    seam_loss[has_seams] = gain[has_seams] - np.log(sums[SEAM_LEARNED, has_seams] / sums[SEAM_INITIAL, has_seams])
    table = np.tile([100, 0, np.inf, 0], (borders.graph.n_nodes, 1))
    usual_loss = seam_loss.clip(0) + LEAST_SEAM_LOSS
    table[rows[own]] = np.stack([sums[LOG_RADIUS] / sums[SAMPLES], gain, usual_loss, sums[CONTACT]], axis=1)
    return table


@inline
def measures(borders: Borders, inside: NDArray[np.float64], a: int, border: int) -> tuple[float, float, float, float]:
    """Return the contact, depth, step and discord of one border of group ``a``."""
    b, sums = borders.graph.indices[border], borders.sums
    depth = sums[border, LOG_RADIUS] / sums[border, SAMPLES] - max(inside[a, 0], inside[b, 0])
    loss = min(inside[a, 1], inside[b, 1]) - np.log(borders.graph.weights[border] / sums[border, INITIAL])
    return (
        sums[border, CONTACT],
        depth,
        sums[border, STEP] / sums[border, SAMPLES],
        loss / max(inside[a, 2], inside[b, 2]),
    )
