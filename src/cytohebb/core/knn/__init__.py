"""Nearest neighbours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import reorder_lists
from ..parallel import Workers
from .blocks import Floats
from .search import EXACT, calibrate, search
from .tiles import make_tiles, tile_order

ALWAYS_EXACT = 20_000


class Neighbors(NamedTuple):
    """A kNN graph whose cells are renumbered so that neighbours are near in memory.

    Cell ``i`` here is row ``order[i]`` of the input. Neighbours come nearest first, and exclude the cell.
    """

    order: NDArray[np.int32]
    indices: NDArray[np.int32]
    distances: Floats


def safe_centre(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return what to subtract before a cast to float32, which would round away a small spread around a large offset."""
    if values.dtype == np.float32:
        return np.zeros(values.shape[1], np.float32)
    return np.median(values[:: len(values) // 100 + 1], axis=0)


def in_safe_units(values: NDArray[np.floating]) -> tuple[Floats, float]:
    """Return float32 values near 1 in size, whose squares can neither overflow nor vanish, and their unit."""
    if (centre := safe_centre(values)).any():
        values = values - centre
    # A power of two, so that scaling rounds nothing.
    exponent = int(np.clip(np.frexp(max(values.max(), -values.min()))[1], -1000, 1000))
    factor = 2.0**-exponent if abs(exponent) < 100 else np.float64(2.0**-exponent)
    return np.ascontiguousarray(values * factor, dtype=np.float32), 2.0**exponent


def nearest_neighbors(values: NDArray[np.floating], k: int, *, exact: bool, seed: int, workers: Workers) -> Neighbors:
    """Find each row's k nearest other rows by Euclidean distance. Up to 20,000 rows the search is always exact."""
    scaled, unit = in_safe_units(values)
    order, starts = tile_order(scaled, seed, workers)
    tiles = make_tiles(scaled, order, starts, workers)
    reach = EXACT if exact or len(values) <= ALWAYS_EXACT else calibrate(tiles, k, workers)
    indices, distances = search(tiles, k, reach, workers)
    distances *= np.float32(unit)
    return Neighbors(order, indices, distances)


def from_lists(
    values: NDArray[np.floating], indices: NDArray[np.int32], distances: Floats, seed: int, workers: Workers
) -> Neighbors:
    """Put kNN lists that were found earlier into the order that a search with this seed gives."""
    order, _ = tile_order(in_safe_units(values)[0], seed, workers)
    return Neighbors(order, *reorder_lists(indices, distances, order, workers))


def on_unit_sphere(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Scale rows to length 1, where a distance d is the cosine distance d² / 2.

    Rows of zeros have no direction. They get one of their own, at a right angle to all others.
    """
    lengths = np.linalg.norm(values.astype(np.float64), axis=1, keepdims=True)
    directions = values / np.where(lengths > 0, lengths, 1)
    return directions if lengths.all() else np.hstack([directions, lengths == 0])
