"""The k nearest neighbours, by scanning the tiles around each point, nearest tile first.

A point q whose k-th neighbour so far is at distance r scans the tile with centre c

- in an exact search, if |q - c| - (the tile's radius) < r;
- otherwise, if |q - c|² - ½|q - its own tile's centre|² - ½(the tile's mean square radius) < reach · r².

The left side estimates the squared distance to the tile's nearer points. Points in sparse regions have a large r and
look further, so rare populations keep their recall. ``reach`` is measured on the data, in `calibrate`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph import Ints
from ..grouping import group_by
from ..parallel import Workers, inline, kernel
from ..simd import LANES, bits, load, lowest_bit, shift_in, splat, store, where
from .blocks import Floats, four_to_block, one_to_block, packed
from .tiles import Tiles

Unsigned = NDArray[np.uint32]
Longs = NDArray[np.int64]
EXACT = np.inf
RECALL = 0.993
_CALIBRATION_TILES = 160
# An approximate search ends after this many tiles in a row that no point of the home tile wanted.
_PATIENCE = 64
_ROUNDING = 1.0001
_MOST_NOTES, _BISECTIONS, _TINY = 32, 7, 1e-37


@inline
def enlist(squares: Floats, found: NDArray[np.int32], query: int, square: float, point: int) -> None:
    """Put a point into a query's sorted list, without a branch. A point that is too far changes nothing."""
    width = squares.shape[1]
    new_square, new_point = splat(square), splat(point)
    last_squares, last_points = splat(-1.0), new_point
    for position in range(query * width, (query + 1) * width, LANES):
        old_squares, old_points = load(squares, position), load(found, position)
        below_squares, below_points = shift_in(last_squares, old_squares), shift_in(last_points, old_points)
        stays, shifts = old_squares <= new_square, new_square < below_squares
        # With ``stays`` outermost, LLVM would make these masked stores, which are very slow on AMDs without AVX-512.
        store(squares, position, where(shifts, below_squares, where(stays, old_squares, new_square)))
        store(found, position, where(shifts, below_points, where(stays, old_points, new_point)))
        last_squares, last_points = old_squares, old_points


@inline
def _enlist_noted(
    squares: Floats, found: Ints, wanting: Unsigned, notes: Longs, noted_squares: Floats, n_notes: int
) -> None:
    """Enlist every point that the notes mark, in one loop, since each loop's end is a mispredicted branch."""
    note, turn = np.uint64(0), 0
    while note < np.uint64(n_notes):
        closer = notes[note, 0]
        # The four queries take turns, so that one insertion need not wait for the one before.
        later = closer & (-1 << turn)
        bit = lowest_bit(later if later else closer)
        query = wanting[np.uint64(notes[note, 1] + bit // LANES)]
        enlist(squares, found, query, noted_squares[note, np.uint64(bit)], notes[note, 2] + bit % LANES)
        notes[note, 0], turn = closer ^ (1 << bit), (bit + LANES) & 3 * LANES
        note += np.uint64(closer == 1 << bit)


@inline
def _scan(
    tiles: Tiles,
    tile: int,
    queries: Floats,
    wanting: Unsigned,
    n_wanting: int,
    k: int,
    squares: Floats,
    found: Ints,
    notes: Longs,
    noted_squares: Floats,
) -> None:
    """Compare some queries with a tile, four at a time. A note has a bit for each point that beats a query's list."""
    wanting[n_wanting] = wanting[n_wanting + 1] = wanting[n_wanting + 2] = wanting[0]
    n_notes, first_block, last_block, kth = (
        np.int64(0),
        tiles.block_starts[tile],
        tiles.block_starts[tile + 1] - 1,
        np.uint64(k),
    )
    blocks, first_point = tiles.blocks, tiles.starts[tile]
    for block in range(first_block, last_block + 1):
        for first in range(0, n_wanting, 4):
            a, b = wanting[np.uint64(first)], wanting[np.uint64(first + 1)]
            c, d = wanting[np.uint64(first + 2)], wanting[np.uint64(first + 3)]
            to_a, to_b, to_c, to_d = four_to_block(queries, a, b, c, d, blocks, block)
            closer = bits(to_a < squares[a, kth]) | bits(to_b < squares[b, kth]) << LANES
            closer |= bits(to_c < squares[c, kth]) << 2 * LANES | bits(to_d < squares[d, kth]) << 3 * LANES
            closer &= -1 if first + 4 <= n_wanting else (1 << (n_wanting - first) * LANES) - 1
            store(noted_squares, 4 * n_notes * LANES, to_a)
            store(noted_squares, (4 * n_notes + 1) * LANES, to_b)
            store(noted_squares, (4 * n_notes + 2) * LANES, to_c)
            store(noted_squares, (4 * n_notes + 3) * LANES, to_d)
            note = np.uint64(n_notes)
            notes[note, 0], notes[note, 1], notes[note, 2] = closer, first, first_point + (block - first_block) * LANES
            n_notes += closer != 0
        if n_notes >= _MOST_NOTES or block == last_block:
            _enlist_noted(squares, found, wanting, notes, noted_squares, n_notes)
            n_notes = np.int64(0)


@kernel
def _first_bounds(points: Floats, query_blocks: Floats, k: int, bounds: Floats) -> None:
    """Find by bisection a square that k + 1 of the points beat, for each query. It spares half of the insertions."""
    last, squares = len(points) - 1, np.empty((len(points) + 3, LANES), np.float32)
    for block in range(len(query_blocks)):
        for a in range(0, len(points), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for place, square in enumerate(four_to_block(points, a, b, c, d, query_blocks, block)):
                store(squares, (a + place) * LANES, square)
        low = high = splat(0.0)
        for point in range(len(points)):
            square = load(squares, point * LANES)
            high = where(high < square, square, high)
        for _ in range(_BISECTIONS):
            middle, count = (low + high) * 0.5, splat(0.0)
            for point in range(len(points)):
                count = count + where(load(squares, point * LANES) <= middle, splat(1.0), splat(0.0))
            is_enough = splat(1.0 * k) < count
            low, high = where(is_enough, low, middle), where(is_enough, middle, high)
        store(bounds, block * LANES, high * _ROUNDING + _TINY)


@inline
def _four_to_all(points: Floats, rows: Ints, blocks: Floats, squares: Floats) -> None:
    """Measure the first four of some rows against each block."""
    last = len(rows) - 1
    a, b, c, d = rows[0], rows[min(1, last)], rows[min(2, last)], rows[min(3, last)]
    for block in range(len(blocks)):
        for place, square in enumerate(four_to_block(points, a, b, c, d, blocks, block)):
            store(squares, (4 * block + place) * LANES, square)


@kernel
def _tiles_by_distance(tiles: Tiles, centre_blocks: Floats, home: int) -> NDArray[np.int32]:
    squares = np.empty(len(centre_blocks) * LANES, np.float32)
    for block in range(len(centre_blocks)):
        store(squares, block * LANES, one_to_block(tiles.centres, home, centre_blocks, block))
    # The leading 12 bits of a float sort it to within 6%, which is all that the scanning order needs.
    patterns = squares.view(np.int32)
    keys = np.empty(len(tiles.centres), np.int32)
    for tile in range(len(keys)):
        keys[tile] = patterns[tile] >> 19
    return group_by(keys, np.int64(1 << 12))[0]


@kernel
def search_around(tiles: Tiles, centre_blocks: Floats, home: int, queries: Floats, k: int, reach: float) -> Any:
    """Return the squared distances and numbers of the k + 1 points nearest to queries that lie in one tile."""
    query_blocks = packed(queries)
    n_queries, n_blocks = len(queries), len(query_blocks)
    squares = np.empty((n_queries, (k // LANES + 1) * LANES), np.float32)
    found = np.zeros(squares.shape, np.int32)
    bounds, line = np.full(n_blocks * LANES, np.inf, np.float32), _tiles_by_distance(tiles, centre_blocks, home)
    first_points = tiles.points[tiles.starts[line[0]] : tiles.starts[line[0] + 1]]
    if len(first_points) > k:
        _first_bounds(first_points, query_blocks, k, bounds)
    # Every query scans the first tile, whose points then take the place of these bounds in its list.
    # Spare lanes get the bound 0, which nothing beats. So do points with k duplicates, which ends their search.
    for query in range(len(bounds)):
        for slot in range(squares.shape[1] * (query < n_queries)):
            squares[query, slot] = bounds[query]
        bounds[query] = np.inf if query < n_queries else 0
    to_home, to_centres = np.empty(n_blocks * LANES, np.float32), np.empty(4 * n_blocks * LANES, np.float32)
    for block in range(n_blocks):
        store(to_home, block * LANES, one_to_block(tiles.centres, home, query_blocks, block))
    wanting = np.empty(n_queries + 3, np.uint32)
    notes = np.empty((_MOST_NOTES + n_queries // 4 + 2, 3), np.int64)
    noted_squares = np.empty((len(notes), 4 * LANES), np.float32)

    unwanted = 0
    for step, tile in enumerate(line):
        if not step % 4:
            _four_to_all(tiles.centres, line[step:], query_blocks, to_centres)
        n_wanting, pending = np.int64(0), 0
        for block in range(n_blocks):
            to_centre = load(to_centres, (4 * block + step % 4) * LANES)
            bound = load(bounds, block * LANES)
            if reach == EXACT:
                # |q - c|² < (r + R)², rearranged to need no square root
                radius = tiles.radii[tile] * _ROUNDING
                excess = to_centre - bound * _ROUNDING - radius * radius
                wants = bits(excess <= 0.0) | bits(excess * (excess / bound) <= 4 * radius * radius)
            else:
                estimate = to_centre - (load(to_home, block * LANES) + tiles.mean_square_radii[tile]) * 0.5
                wants = bits(estimate < bound * reach)
            pending |= (wants & bits(splat(0.0) < bound)) << block % 4 * LANES
            if block % 4 < 3 and block < n_blocks - 1:
                continue
            while pending:
                wanting[np.uint64(n_wanting)] = block // 4 * 4 * LANES + lowest_bit(pending)
                n_wanting += 1
                pending &= pending - 1
        unwanted = 0 if n_wanting else unwanted + 1
        if unwanted > _PATIENCE and reach != EXACT:
            break

        if n_wanting:
            _scan(tiles, tile, queries, wanting, n_wanting, k, squares, found, notes, noted_squares)
            for place in range(n_wanting):
                bounds[wanting[place]] = squares[wanting[place], np.uint64(k)]
    return squares, found


@kernel
def _search_tiles(
    start: int, stop: int, tiles: Tiles, centre_blocks: Floats, reach: float, indices: NDArray[np.int32], out: Floats
) -> None:
    k = indices.shape[1]
    for home in range(start, stop):
        first = tiles.starts[home]
        squares, found = search_around(
            tiles, centre_blocks, home, tiles.points[first : tiles.starts[home + 1]], k, reach
        )
        for query in range(len(found)):
            # Among duplicates a point need not be the first in its own list, or in it at all.
            past_self = 0
            for slot in range(k):
                past_self |= found[query, slot] == first + query
                indices[first + query, slot] = found[query, slot + past_self]
                out[first + query, slot] = np.sqrt(squares[query, slot + past_self])


def calibrate(tiles: Tiles, k: int, workers: Workers, recall: float = RECALL) -> float:
    """Return the reach that finds this share of the true neighbours of a sample of points."""
    centre_blocks = packed(tiles.centres)
    spread_out = np.linspace(0, len(tiles.points) - 1, _CALIBRATION_TILES)
    homes = np.searchsorted(tiles.starts, spread_out, side="right") - 1
    counts = np.minimum(np.diff(tiles.starts)[homes], 4)
    samples = [tiles.points[first:][:n] for first, n in zip(tiles.starts[homes], counts, strict=True)]
    results = workers.map(
        lambda i: search_around(tiles, centre_blocks, homes[i], samples[i], k, EXACT), range(len(homes))
    )
    squares, found = (np.concatenate(part)[:, : k + 1] for part in zip(*results, strict=True))
    queries = np.concatenate(samples)

    holders = np.searchsorted(tiles.starts, found, side="right") - 1
    to_home = np.square(queries - tiles.centres[np.repeat(homes, counts)]).sum(axis=1, keepdims=True)
    to_holder = np.square(queries[:, None] - tiles.centres[holders]).sum(axis=2)
    estimates = to_holder - (to_home + tiles.mean_square_radii[holders]) / 2
    distinct = squares[:, k] > 0
    return (
        max(1.0, float(np.quantile(estimates[distinct] / squares[distinct, k:], recall))) if distinct.any() else EXACT
    )


def search(tiles: Tiles, k: int, reach: float, workers: Workers) -> tuple[NDArray[np.int32], Floats]:
    """Return each point's k nearest other points and their distances, nearest first."""
    indices = np.empty((len(tiles.points), k), np.int32)
    distances = np.empty(indices.shape, np.float32)
    arguments = (tiles, packed(tiles.centres), reach, indices, distances)
    workers.over(_search_tiles, len(tiles.centres), *arguments, step=8, description="Neighbours")
    return indices, distances
