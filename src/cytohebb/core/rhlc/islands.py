"""Assemblies of cells that fire together, merged across everything but valleys. Only links count, never shapes.

Two groups may merge while the *doubt* about their border is below 1. In the terms of `borders`, it is the largest of
four: for a dip in density, a loss of synchrony, a neck and a gap.

A group's width is the greatest contact that it has merged across. A short border needs more evidence, because chance
makes shallow dips. So does one between two thin groups, since a few missing cells are enough to interrupt a curve.
"""

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Graph, Ints, directed, strengths
from ..grouping import group_by, renumber
from ..moving import gather
from ..parallel import Workers, inline, kernel
from .borders import CONTACT, Borders, insides, measures
from .constants import (
    ASSEMBLY_SIZE,
    CHANCE_DIP,
    CHANCE_DISCORD,
    DIP_CONTACT,
    DISCORD_MARGIN,
    DOUBT_POWER,
    GAP_CONTACT,
    GAP_STEEPNESS,
    GATHERING_LINKS,
    GATHERING_ROUNDS,
    LEAST_DIP,
    LEAST_INNER_SHARE,
    NARROWING_MARGIN,
    SIZE_LIMIT_GROWTH,
    SMALLEST_ISLAND,
    STEP_SHARE,
    THIN_ALLOWANCE,
    THIN_POWER,
    THIN_WIDTH,
    TOLERANCES,
    USUAL_DISCORD,
    USUAL_NARROWING,
)

Sums = NDArray[np.float64]
_MEAN_SIZE = 40


@inline
def _doubt(contact: float, depth: float, step: float, discord: float, widths: tuple[float, float]) -> float:
    if contact < GAP_CONTACT * np.exp(GAP_STEEPNESS * step):
        return 1.0
    thinness = 1 + THIN_ALLOWANCE / (1 + (max(widths) / THIN_WIDTH) ** THIN_POWER)
    dip = (depth + STEP_SHARE * step) / (thinness * max(LEAST_DIP, CHANCE_DIP / np.sqrt(contact + DIP_CONTACT)))
    loss_of_synchrony = (discord - USUAL_DISCORD) / (DISCORD_MARGIN + CHANCE_DISCORD / np.sqrt(contact))
    neck = (min(widths) / (contact + 1) - USUAL_NARROWING) / NARROWING_MARGIN
    return float(max(0.0, dip, loss_of_synchrony, neck))


@kernel
def _choose_partners(borders: Borders, inside: Sums, sizes: Sums, widths: Sums) -> tuple[Ints, Sums]:
    """Return each group's best neighbour, or itself, and the doubt about that border."""
    indptr, others, learned = borders.graph
    partners, doubts = np.empty(len(sizes), np.int32), np.ones(len(sizes))
    for a in range(len(sizes)):
        partners[a], best_pull = a, 0.0
        for border in range(indptr[a], indptr[a + 1]):
            b = others[border]
            if b == a or learned[border] <= best_pull:
                continue
            pull, doubt = learned[border] / np.sqrt(np.sqrt(sizes[b])), 0.0
            if pull > best_pull and sizes[a] >= SMALLEST_ISLAND and inside[a, 3] >= LEAST_INNER_SHARE * sizes[a]:
                contact, depth, step, discord = measures(borders, inside, a, border)
                doubt = _doubt(contact, depth, step, discord, (widths[a], widths[b]))
                pull *= (1 - doubt) ** DOUBT_POWER
            if pull > best_pull:
                partners[a], doubts[a], best_pull = b, doubt, pull
    return partners, doubts


@kernel
def _partners_of_small(
    start: int, stop: int, learned: Graph, groups: Ints, members: Ints, starts: NDArray[np.int64], discounts: Floats
) -> Ints:
    """Do what `_choose_partners` does for groups that are too small to have doubts, from the links of their cells."""
    partners, pulls = np.empty(stop - start, np.int32), np.zeros(len(discounts), np.float32)
    for a in range(start, stop):
        partners[a - start], best_pull = a, np.float32(0)
        cells = members[starts[a] : starts[a + 1]]
        if len(cells) >= SMALLEST_ISLAND:
            continue
        for cell in cells:
            for link in range(np.uint64(learned.indptr[cell]), np.uint64(learned.indptr[cell + 1])):
                pulls[np.uint32(groups[np.uint32(learned.indices[link])])] += learned.weights[link]
        pulls[a] = 0
        for cell in cells:
            for link in range(np.uint64(learned.indptr[cell]), np.uint64(learned.indptr[cell + 1])):
                b = np.uint32(groups[np.uint32(learned.indices[link])])
                pull, pulls[b] = pulls[b] * discounts[b], 0
                if pull > best_pull:
                    partners[a - start], best_pull = b, pull
    return partners


def _join_small(learned: Graph, groups: Ints, workers: Workers) -> Ints:
    """Merge small groups until few are left. Their borders would take more memory than the whole graph."""
    while len(sizes := np.bincount(groups)) * _MEAN_SIZE > len(groups):
        arguments = (learned, groups, *group_by(groups, len(sizes)), (sizes**-0.25).astype(np.float32))
        partners = np.concatenate(workers.over(_partners_of_small, len(sizes), *arguments, step=len(sizes) // 32 + 1))
        moving = np.flatnonzero(partners != np.arange(len(sizes)))
        if not len(moving):
            break
        groups = _join(moving, partners[moving], -sizes.astype(np.float64))[0][groups]
    return groups


@kernel
def _widths_after(borders: Borders, widths: Sums, names: Ints, n_groups: int) -> Sums:
    merged = np.zeros(n_groups)
    for a in range(len(names)):
        width = max(merged[names[a]], widths[a])
        for border in range(borders.graph.indptr[a], borders.graph.indptr[a + 1]):
            b = borders.graph.indices[border]
            if b != a and names[b] == names[a]:
                width = max(width, borders.sums[border, CONTACT])
        merged[names[a]] = width
    return merged


def _join(first: NDArray[np.intp], second: Ints, sparseness: Sums) -> tuple[Ints, int]:
    """Let the sparser of each pair join the denser, one partner a round, so that it cannot bridge two dense ones."""
    rank = np.argsort(np.argsort(sparseness, kind="stable"))
    sparser, denser = np.where(rank[first] > rank[second], (first, second), (second, first))
    groups = np.arange(len(rank))
    groups[sparser] = denser
    while (groups[groups] != groups).any():
        groups = groups[groups]
    return renumber(groups)


def find_assemblies(lists: Graph, workers: Workers) -> tuple[Ints, Ints]:
    """Gather cells along the learned links to their nearest. Return those assemblies, and with small ones joined."""
    shape, nearest = (lists.n_nodes, -1), np.s_[:, :GATHERING_LINKS]
    near = directed(lists.indices.reshape(shape)[nearest], lists.weights.reshape(shape)[nearest])
    masses, no_fences = strengths(near, workers), np.zeros(near.n_nodes, np.int32)
    assemblies, _ = gather(near, masses, 1 / (ASSEMBLY_SIZE * masses.mean()), no_fences, GATHERING_ROUNDS, workers)
    return assemblies, _join_small(near, assemblies, workers)


def find_islands(borders: Borders, groups: Ints, workers: Workers) -> Ints:
    """Return each cell's island, from its group and the borders between those."""
    sizes = np.bincount(groups) * 1.0
    islands, widths, inside = np.arange(len(sizes), dtype=np.int32), np.zeros(len(sizes)), insides(borders)
    partners, doubts = _choose_partners(borders, inside, sizes, widths)
    for tolerance in TOLERANCES:
        size_limit = float(SMALLEST_ISLAND)  # small groups move first
        while True:
            # A group waits for its best border, and does not settle for a lesser one.
            small = sizes < SMALLEST_ISLAND
            ready = (doubts < tolerance) & (small | (sizes[partners] >= sizes))
            if not ready.any():
                break
            moving = np.flatnonzero(ready & (sizes < size_limit))
            size_limit *= SIZE_LIMIT_GROWTH
            if len(moving):
                names, n_groups = _join(moving, partners[moving], np.where(small, 1e3 - sizes, inside[:, 0]))
                widths, sizes = _widths_after(borders, widths, names, n_groups), np.bincount(names, sizes)
                islands, borders = names[islands], borders.merged(names, n_groups, workers)
                inside = insides(borders)
                partners, doubts = _choose_partners(borders, inside, sizes, widths)
    return islands[groups]
