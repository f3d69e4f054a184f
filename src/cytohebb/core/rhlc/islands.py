"""Assemblies of cells that fire together, merged across everything but valleys. Only links count, never shapes.

For two touching groups:

- the *contact* is the sum over their links of wᵢⱼ (1/sᵢ + 1/sⱼ) / 2, with the initial weights w and their row sums s.
  It is the number of cells that would cross the border in one step of a random walk.
- the *depth* is the mean log radius of the links on the border, less that of the links inside the sparser group. A
  link's radius is the larger neighbourhood radius of its two cells, so a positive depth is a dip in density.

They may merge if  depth < DEPTH + DEPTH_NOISE / √contact  and the contact is not a mere thread.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Graph, Ints, coarsen, strengths
from ..grouping import renumber
from ..moving import gather
from ..parallel import Workers, kernel

ASSEMBLY_SIZE = 50
DEPTH, DEPTH_NOISE = 0.15, 0.4
LEAST_CONTACT = 0.35
# A smaller group is no evidence of a valley, and joins a neighbour. The straight cuts can still set it apart.
SMALLEST_ISLAND = 40
_SIZE_EXPONENT = 0.25


class Borders(NamedTuple):
    """Sums over the links from group ``a`` to group ``b``, where ``a == b`` is a group's inside."""

    a: Ints
    b: Ints
    learned: NDArray[np.floating]
    contact: NDArray[np.floating]
    # Weighting by 1 / radius samples a border as densely as an inside, or a shape's sparse flanks would look like a dip.
    density: NDArray[np.floating]
    density_log_radius: NDArray[np.floating]

    def merged(self, names: Ints, n_groups: int) -> "Borders":
        """Rename the groups, and add up the borders that then coincide."""
        pairs, pair = np.unique(names[self.a].astype(np.int64) * n_groups + names[self.b], return_inverse=True)
        a, b = np.divmod(pairs, n_groups)
        return Borders(a.astype(np.int32), b.astype(np.int32), *(np.bincount(pair, sums) for sums in self[2:]))


@kernel
def _link_terms(
    start: int, stop: int, initial: Graph, sums: Floats, radii: Floats, logs: Floats, term: int, out: Floats
) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
            other = np.uint32(initial.indices[link])
            value = initial.weights[link] * (np.float32(0.5) / sums[cell] + np.float32(0.5) / sums[other])
            if term >= 1:
                value /= max(radii[cell], radii[other])
            out[link] = value * max(logs[cell], logs[other]) if term == 2 else value


def _assembly_borders(
    initial: Graph, learned: Graph, radii: Floats, groups: Ints, n_groups: int, workers: Workers
) -> Borders:
    radii = radii / radii.min()
    logs = np.log(radii) + 1  # all terms stay positive, so all coarse graphs have the same links
    sums, terms = strengths(initial, workers).astype(np.float32), np.empty_like(initial.weights)
    coarse = [coarsen(learned, groups, n_groups, workers)]
    for term in range(3):
        workers.over(_link_terms, initial.n_nodes, initial, sums, radii, logs, term, terms)
        coarse.append(coarsen(initial._replace(weights=terms), groups, n_groups, workers))
    rows = np.repeat(np.arange(n_groups, dtype=np.int32), np.diff(coarse[0].indptr))
    return Borders(rows, coarse[0].indices, *(graph.weights.astype(np.float64) for graph in coarse))


def _choose_partners(borders: Borders, sizes: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return each group's most strongly linked neighbour with no valley between, or itself; and its log radius."""
    a, b = borders.a, borders.b
    log_radii = borders.density_log_radius / borders.density
    inside = np.full(len(sizes), log_radii.max())
    inside[a[a == b]] = log_radii[a == b]
    depth = log_radii - np.maximum(inside[a], inside[b])
    # The greater the step in density, the more contact it takes to show that it is a slope and not a cliff.
    step = np.minimum(np.abs(inside[a] - inside[b]), 3)
    joined = (depth < DEPTH + DEPTH_NOISE / np.sqrt(borders.contact)) & (borders.contact > LEAST_CONTACT * np.exp(step))
    open_borders = np.flatnonzero((a != b) & (joined | (sizes[a] < SMALLEST_ISLAND)))
    a, b = a[open_borders], b[open_borders]
    pull = borders.learned[open_borders] / sizes[b] ** _SIZE_EXPONENT
    strongest = np.zeros(len(sizes))
    np.maximum.at(strongest, a, pull)
    partners = np.arange(len(sizes))
    partners[a[pull == strongest[a]]] = b[pull == strongest[a]]
    return partners, inside


def find_islands(initial: Graph, learned: Graph, radii: Floats, workers: Workers) -> tuple[Ints, Borders]:
    """Return each cell's island, and the borders between the islands."""
    masses = strengths(learned, workers)
    no_fences = np.zeros(learned.n_nodes, np.int32)
    assemblies, n_groups = gather(learned, masses, 1 / (ASSEMBLY_SIZE * masses.mean()), no_fences, 4, workers)
    borders = _assembly_borders(initial, learned, radii, assemblies, n_groups, workers)
    sizes, islands = np.bincount(assemblies).astype(np.float64), np.arange(n_groups, dtype=np.int32)

    # Small groups move first, so that a valley is judged along as much of its length as possible.
    size_limit = 16.0
    while True:
        partners, log_radii = _choose_partners(borders, sizes)
        groups = np.arange(n_groups)
        ready = (sizes[partners] > sizes) | ((sizes[partners] == sizes) & (partners < groups))
        ready |= (partners != groups) & (sizes < SMALLEST_ISLAND) & (partners[partners] != groups)
        if not ready.any():
            return islands[assemblies], borders
        while not (moving := np.flatnonzero(ready & (sizes < size_limit))).size:
            size_limit *= 1.5
        # The sparser joins the denser, one partner a round. So no sparse group can bridge two dense ones.
        rank = np.argsort(np.argsort(np.where(sizes < SMALLEST_ISLAND, 1e3 - sizes, log_radii), kind="stable"))
        pairs = np.stack([moving, partners[moving]])
        sparser, denser = np.where(rank[pairs[0]] > rank[pairs[1]], pairs, pairs[::-1])
        groups[sparser] = denser
        while (groups[groups] != groups).any():
            groups = groups[groups]
        names, n_groups = renumber(groups)
        islands, sizes, borders = names[islands], np.bincount(names, sizes), borders.merged(names, n_groups)
