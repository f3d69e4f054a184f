"""A sample that keeps rare populations, and the valleys between all populations.

Sampling against density would keep the rare cells, but it levels the valleys. So all cells are first divided into
strata by RHLC's straight cuts, which need no graph. Each stratum is sampled uniformly, which keeps its shape, and the
small ones at a higher rate.
"""

import numpy as np
from numpy.typing import NDArray

from .graph import Floats, Ints
from .grouping import members_of, renumber
from .knn import nearest_neighbors
from .parallel import Workers, one_library_thread
from .rhlc.clusters import cut_up
from .rhlc.constants import RADIUS_RANK
from .rhlc.learning import cell_radii
from .rhlc.survey import in_frame, prepare
from .rhlc.ties import untie

# A small stratum is raised to this many cells, as long as that takes no more than this share of the sketch.
FLOOR, FLOOR_SHARE = 50, 0.4
_PILOT = 10_000


def find_strata(values: NDArray[np.floating], seed: int, workers: Workers) -> Ints:
    """Cut the cells at their valleys. Each cell gets the first row of its part, whichever thread came first."""
    (points, frame), rows = in_frame(values), np.arange(len(values), dtype=np.int32)
    if len(points) <= RADIUS_RANK:
        return np.zeros_like(rows)
    pilot = nearest_neighbors(
        points[:: len(points) // _PILOT + 1], RADIUS_RANK, exact=False, seed=seed, workers=workers
    )
    radii = np.full(len(points), np.median(cell_radii(pilot.distances)))
    untie(points, radii, frame.scale, workers)
    strata = np.empty_like(rows)
    with one_library_thread():
        for part, _ in cut_up(prepare(points, frame, radii, workers), [rows], workers, "Strata"):
            strata[part] = part[0]
    return strata


def allot(sizes: NDArray[np.integer], n_cells: int) -> NDArray[np.int64]:
    """Share out exactly ``n_cells`` among the strata: in proportion to their size, but with a floor."""
    floors = np.minimum.outer(np.arange(FLOOR + 1), sizes)
    floor = floors[floors.sum(axis=1) <= FLOOR_SHARE * n_cells][-1]
    # The total is piecewise linear in the rate, with a corner wherever a stratum leaves its floor.
    corners = np.unique(np.r_[0, floor / sizes, 1])
    totals = [np.maximum(floor, rate * sizes).sum() for rate in corners]
    shares = np.maximum(floor, np.interp(n_cells, totals, corners) * sizes)
    counts = np.floor(shares).astype(np.int64)
    counts[np.argsort(counts - shares, kind="stable")[: n_cells - counts.sum()]] += 1
    return counts


def draw(strata: Ints, n_cells: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Return the rows of a sketch of cells in these strata, and the number of cells that each stands for."""
    members = members_of(*renumber(strata))
    sizes = np.array([len(rows) for rows in members])
    counts = allot(sizes, n_cells)
    rows = np.concatenate([rng.choice(rows, n, replace=False) for rows, n in zip(members, counts, strict=True)])
    weights = np.repeat(sizes, counts) / np.repeat(counts, counts)
    # A sketch with fewer cells than strata leaves some out.
    return rows, (weights * len(strata) / weights.sum()).astype(np.float32)
