"""The neighbours of new points among tiled ones."""

from collections.abc import Callable

import numpy as np

from ..graph import Ints
from ..parallel import Workers
from .blocks import Floats, packed
from .search import search_around
from .tiles import Tiles, in_tiles, make_tiles, near_centres, tile_order

_LEAST_REACH = 1.0


def search_for(
    points: Floats, tiles: Tiles, k: int, reach: float, use: Callable[[Ints, Floats, Ints], None], workers: Workers
) -> None:
    """Hand over groups of rows with their squared distances to k or more of the tiles' points, and their numbers."""
    homes, centre_blocks = near_centres(points, tiles.centres, workers), packed(tiles.centres)
    order, starts = in_tiles(homes, len(tiles.centres))

    def search(first: int, last: int) -> None:
        for group in range(first, last):
            rows = order[starts[group] : starts[group + 1]]
            queries = points.take(rows, axis=0)
            use(rows, *search_around(tiles, centre_blocks, int(homes[rows[0]]), queries, k - 1, reach))

    workers.over(search, len(starts) - 1, step=8)


def near_rows(points: Floats, among: Floats, seed: int, workers: Workers) -> Ints:
    """Return, for each point, the row of the nearest of some others, or of one that is nearly as near."""
    order, starts = tile_order(among, seed, workers)
    nearest = np.empty(len(points), np.int32)

    def note(rows: Ints, _squares: Floats, found: Ints) -> None:
        nearest[rows] = order[found[:, 0]]

    search_for(points, make_tiles(among, order, starts, workers), 1, _LEAST_REACH, note, workers)
    return nearest
