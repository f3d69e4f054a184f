"""The default clusters: straight cuts, corrected by the islands, with their fragments and strays rejoined."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..graph import Ints
from ..grouping import members_of
from ..parallel import Workers
from . import constants
from .cloud import some
from .cuts import SAMPLE, Cells, best_cut, cut_between
from .lineages import summarise
from .reclaiming import reclaim

_ENOUGH_TO_COMPARE = 200


class Cluster(NamedTuple):
    """Some rows in rising order, and the resolution at which they broke away from a larger group."""

    rows: Ints
    resolution: float = 0.0


def cut_up(cells: Cells, roots: list[Ints], workers: Workers, title: str = "Cuts") -> list[Cluster]:
    """Cut each group of rows again and again at the default resolution. Return the parts by their first row."""
    parts = []

    def cut(item: tuple[Cluster, float]) -> list[tuple[Cluster, float]]:
        (rows, own), reached = item
        if not (found := best_cut(cells, rows)):
            parts.append(item[0])
            return []
        reached = max(reached, found.resolution)
        smaller, larger = sorted((found.high, found.low), key=len)
        return [(Cluster(larger, own), reached), (Cluster(smaller, reached), reached)]

    for _ in workers.track(workers.grow(cut, [(Cluster(rows), 0.0) for rows in roots]), title):
        pass
    return sorted(parts, key=lambda part: part.rows[0])


def _follow_islands(cells: Cells, parts: list[Cluster], islands: Ints, workers: Workers) -> list[Cluster]:
    """Take out each island that the straight cuts have missed, or have sliced where it has no valley of its own."""
    sizes = np.bincount(islands)
    members = members_of(islands, len(sizes))
    shared = np.array([np.bincount(islands[part.rows], minlength=len(sizes)) for part in parts])
    homes, part_sizes = shared.argmax(axis=1), shared.sum(axis=1)
    f_of_all = (
        2 * np.bincount(homes, shared.max(axis=1), len(sizes)) / (sizes + np.bincount(homes, part_sizes, len(sizes)))
    )
    f_of_best = (2 * shared / np.add.outer(part_sizes, sizes)).max(axis=0)
    # The largest island is what is left once the others are out.
    missed = (f_of_all < constants.F_OF_PARTS) & (sizes < sizes.max())
    in_doubt = np.flatnonzero(~missed & (f_of_best < constants.F_OF_ONE_PART))
    whole = in_doubt[np.array(workers.map(lambda island: not best_cut(cells, members[island]), in_doubt), bool)]
    own = [Cluster(members[island]) for island in whole]
    own += cut_up(cells, [members[island] for island in np.flatnonzero(missed)], workers)
    missed[whole] = True
    kept = [part._replace(rows=part.rows[~missed[islands[part.rows]]]) for part in parts]
    return [part for part in kept if len(part.rows)] + own


def _homes(parts: list[Cluster], islands: Ints) -> Ints:
    return np.array([np.bincount(islands[rows]).argmax() for rows, _ in parts], np.int32)


def _reclaim(cells: Cells, parts: list[Cluster], islands: Ints, workers: Workers) -> list[Cluster]:
    labels = reclaim(cells, [rows for rows, _ in parts], _homes(parts, islands), islands, workers)
    return [
        part._replace(rows=rows) for part, rows in zip(parts, members_of(labels, len(parts)), strict=True) if len(rows)
    ]


def _stand_clear(cells: Cells, few: Ints, many: Ints) -> bool:
    """Tell whether a few cells are a tight group beyond a wide gap, and not strays."""
    ours, theirs = cells.points[few], cells.points[some(many, SAMPLE)]
    line = (ours.mean(axis=0) - theirs.mean(axis=0)).astype(np.float64)
    near, far = theirs @ line, ours @ line
    gap = np.quantile(far, 0.1) - np.quantile(near, 0.999)
    is_tight = ours.var(axis=0).sum() < constants.LOOSEST_CLUMP**2 * theirs.var(axis=0).sum()
    is_clear = gap > constants.CLEAR_GAP * max(near.std(), far.std())
    return len(few) >= constants.SMALLEST_SIDE and bool(is_tight and is_clear)


def _are_saturated_tail(cells: Cells, few: Ints, many: Ints) -> bool:
    """Tell whether some cells are only those of a population that went off a marker's scale.

    Compensation then removes too little of that marker from the others, which can open a valley in them.
    """
    if np.isinf(cells.ceilings).all():
        return False
    saturated = (cells.points.take(some(few, SAMPLE), axis=0) > cells.ceilings).mean(axis=0) > constants.SATURATED_SHARE
    if not saturated.any():
        return False
    theirs = cells.points.take(some(many, SAMPLE), axis=0)
    reaching = (
        np.quantile(theirs[:, saturated], 0.99, axis=0)
        > cells.ceilings[saturated] - constants.THRESHOLD_WINDOW * cells.scale
    )
    return bool((reaching & (np.median(theirs[:, saturated], axis=0) < cells.ceilings[saturated])).any())


def _have_valley(cells: Cells, few: Ints, many: Ints) -> bool:
    """Tell whether a slight valley lies between two parts, or their union would be cut again anyway."""
    step = max(1, min((len(few) + len(many)) // SAMPLE, len(few) // _ENOUGH_TO_COMPARE))
    return bool(
        cut_between(cells, few, many, step, constants.KEEP_APART)
        or best_cut(cells, np.sort(np.concatenate([few, many]), kind="stable"), thorough=False)
    )


def _rejoin(cells: Cells, parts: list[Cluster], islands: Ints, workers: Workers) -> list[Cluster]:
    """Let each part, smallest first, join the nearest if it is strays, has no valley towards it, or is saturated."""
    centres, homes = summarise(cells.points, [rows for rows, _ in parts], workers).centres, _homes(parts, islands)
    left = dict(enumerate(parts))
    hosts: dict[int, int] = {}
    waiting = sorted(left, key=lambda part: len(parts[part].rows))

    def pair_of(part: int) -> tuple[tuple[int, int], ...]:
        """Return the sizes and numbers of a part and its nearest, the smaller first. Parts only grow."""
        others = [other for other in left if other != part]
        hosts[part] = others[np.square(centres[others] - centres[part]).sum(axis=1).argmin()]
        return tuple(sorted((len(left[each].rows), each) for each in (part, hosts[part])))

    @cache
    def judge(pair: tuple[tuple[int, int], ...]) -> tuple[bool, bool]:
        """Tell whether two parts stay apart, and whether the smaller is a saturated tail."""
        (_, smaller), (_, larger) = pair
        few, many = left[smaller].rows, left[larger].rows
        if len(few) < constants.SMALLEST_CLUSTER:
            stays = _stand_clear(cells, few, many)
        else:
            stays = homes[smaller] != homes[larger] or _have_valley(cells, few, many)
        return stays, _are_saturated_tail(cells, few, many)

    # Most pairs are still the same at their turn, so they are judged ahead of it, in threads.
    workers.map(judge, {pair_of(part) for part in waiting if len(left) > 1})
    hosts.clear()
    while waiting and len(left) > 1:
        stays, is_tail = judge(pair := pair_of(part := waiting.pop(0)))
        host, (few, many) = hosts[part], (left[each].rows for _, each in pair)
        if is_tail:
            # A tail may have come apart, and its far pieces have so far been compared with this one only.
            others = (other for other in left if other not in (part, host, *waiting))
            waiting += [other for other in others if hosts.get(other) in (part, host)]
        if is_tail or not stays:
            centres[host] = np.average(centres[[part, host]], 0, [len(left[each].rows) for each in (part, host)])
            left[host] = Cluster(np.concatenate([many, few]), min(left[host].resolution, left.pop(part).resolution))
    return [part._replace(rows=np.sort(part.rows, kind="stable")) for part in left.values()]


def find_clusters(cells: Cells, parts: list[Cluster], islands: Ints, workers: Workers) -> list[Cluster]:
    """Turn the parts of the straight cuts into the clusters of the default resolution."""
    parts = _follow_islands(cells, parts, islands, workers)
    return _rejoin(cells, _reclaim(cells, parts, islands, workers), islands, workers)
