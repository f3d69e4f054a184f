"""Assemblies of cells that fire together, merged across everything but valleys. Only links count, never shapes.

Two groups may merge while the *doubt* about their border is below 1. With the measures of `borders`, it is the largest of

    a dip in density:     (depth + step / 2) / max(0.34, 2.1 / √(contact + 6))
    a loss of synchrony:  (discord - 2) / (0.5 + 10 / √contact)
    a neck:               (width / (contact + 1) - 3) / 2
    a gap:                1 if contact < 0.05 · exp(3 step)

A group's width is the greatest contact that it has merged across; the narrower group counts. A short border needs more
evidence, because chance makes shallow dips.
"""

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Graph, Ints, strengths
from ..grouping import renumber
from ..moving import gather
from ..parallel import Workers
from .borders import Borders, Sums, measure_borders

ASSEMBLY_SIZE = 50
# A smaller group is no evidence of a valley, and joins a neighbour. The straight cuts can still set it apart.
SMALLEST_ISLAND = 40
# Plain merges come first, so that a valley is judged along as much of its length as possible.
_TOLERANCES = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)


def _maxima(groups: Ints, values: Sums, n_groups: int) -> Sums:
    maxima = np.zeros(n_groups)
    np.maximum.at(maxima, groups, values)
    return maxima


def _doubt(borders: Borders, widths: Sums) -> tuple[Sums, Sums]:
    """Return the doubt about each border, and the log radius of each group."""
    (depth, log_radii), contact = borders.depth(), borders.contact
    step = borders.step()
    by_density = (depth + step / 2) / np.maximum(0.34, 2.1 / np.sqrt(contact + 6))
    by_synchrony = (borders.discord() - 2) / (0.5 + 10 / np.sqrt(contact))
    by_neck = (np.minimum(widths[borders.a], widths[borders.b]) / (contact + 1) - 3) / 2
    doubt = np.maximum.reduce([by_density, by_synchrony, by_neck, contact < 0.05 * np.exp(3 * step)])
    return doubt.clip(0, 1), log_radii


def _choose_partners(borders: Borders, doubt: Sums, sizes: Sums, tolerance: float) -> NDArray[np.intp]:
    """Return each group's best neighbour, or itself. A group waits for its best border, and takes no lesser one."""
    a, b = borders.a, borders.b
    doubt = doubt * (sizes[a] >= SMALLEST_ISLAND)
    pull = (a != b) * borders.learned / sizes[b] ** 0.25 * (1 - doubt) ** 3
    chosen = (a != b) & (pull == _maxima(a, pull, len(sizes))[a]) & (doubt < tolerance)
    partners = np.arange(len(sizes))
    partners[a[chosen]] = b[chosen]
    return partners


def _join(first: NDArray[np.intp], second: NDArray[np.intp], sparseness: Sums) -> tuple[Ints, int]:
    """Let the sparser of each pair join the denser, one partner a round, so that it cannot bridge two dense ones."""
    rank = np.argsort(np.argsort(sparseness, kind="stable"))
    sparser, denser = np.where(rank[first] > rank[second], (first, second), (second, first))
    groups = np.arange(len(rank))
    groups[sparser] = denser
    while (groups[groups] != groups).any():
        groups = groups[groups]
    return renumber(groups)


def find_islands(initial: Graph, learned: Graph, radii: Floats, workers: Workers) -> tuple[Ints, Borders]:
    """Return each cell's island, and the borders between the islands."""
    masses, no_fences = strengths(learned, workers), np.zeros(learned.n_nodes, np.int32)
    assemblies, n_groups = gather(learned, masses, 1 / (ASSEMBLY_SIZE * masses.mean()), no_fences, 4, workers)
    borders = measure_borders(initial, learned, radii, assemblies, workers)
    sizes, islands = np.bincount(assemblies).astype(np.float64), np.arange(n_groups, dtype=np.int32)
    widths = np.zeros(n_groups)
    for tolerance in _TOLERANCES:
        size_limit = 16.0  # small groups move first
        while True:
            doubt, log_radii = _doubt(borders, widths)
            partners, small = _choose_partners(borders, doubt, sizes, tolerance), sizes < SMALLEST_ISLAND
            ready = (partners != np.arange(n_groups)) & (small | (sizes[partners] >= sizes))
            if not ready.any():
                break
            while not (moving := np.flatnonzero(ready & (sizes < size_limit))).size:
                size_limit *= 1.5
            names, n_groups = _join(moving, partners[moving], np.where(small, 1e3 - sizes, log_radii))
            closed = (borders.a != borders.b) & (names[borders.a] == names[borders.b])
            widths = _maxima(names, widths, n_groups)
            np.maximum.at(widths, names[borders.a[closed]], borders.contact[closed])
            islands, sizes, borders = names[islands], np.bincount(names, sizes), borders.merged(names, n_groups)
    return islands[assemblies], borders
