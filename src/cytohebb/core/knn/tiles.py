"""Cut the data into k-means tiles, and order the points so that near ones are near in memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..grouping import group_by, inverse, members_of, renumber
from ..parallel import Workers, inline, kernel
from ..simd import LANES, aligned_zeros, bits, least, lowest_bit, splat, store, where
from .blocks import Floats, four_to_block, pack, packed

TILE_SIZE = 160
# k-means cannot cut a heap of identical points, so larger tiles are simply sliced.
LARGEST_TILE = 640
_ITERATIONS = 4
_TILES_PER_LEADER, _AROUND_A_LEADER = 12, 256


class Tiles(NamedTuple):
    """Points in tile order. Tile ``t`` holds ``points[starts[t]:starts[t + 1]]``."""

    points: Floats
    starts: NDArray[np.int64]
    blocks: Floats
    block_starts: NDArray[np.int64]
    centres: Floats
    mean_square_radii: Floats
    radii: Floats


@inline
def _nearer(best: Any, squares: Any, block: int) -> Any:
    is_nearer = squares < best[0]
    return where(is_nearer, squares, best[0]), where(is_nearer, splat(block), best[1])


@inline
def _centre_of(best: Any, blocks: NDArray[np.int32]) -> int:
    lane = lowest_bit(bits(best[0] <= least(best[0])))
    store(blocks, 0, best[1])
    return int(blocks[lane] * LANES + lane)


@kernel
def _assign(start: int, stop: int, points: Floats, centre_blocks: Floats, nearest: NDArray[np.int32]) -> None:
    """Note each point's nearest centre. Each lane keeps its own best block, so that no step is a branch."""
    blocks = np.empty(LANES, np.int32)
    for a in range(start, stop, 4):
        b, c, d = min(a + 1, stop - 1), min(a + 2, stop - 1), min(a + 3, stop - 1)
        best_a = best_b = best_c = best_d = splat(np.inf), splat(0)
        for block in range(len(centre_blocks)):
            to_a, to_b, to_c, to_d = four_to_block(points, a, b, c, d, centre_blocks, block)
            best_a, best_b = _nearer(best_a, to_a, block), _nearer(best_b, to_b, block)
            best_c, best_d = _nearer(best_c, to_c, block), _nearer(best_d, to_d, block)
        nearest[a], nearest[b] = _centre_of(best_a, blocks), _centre_of(best_b, blocks)
        nearest[c], nearest[d] = _centre_of(best_c, blocks), _centre_of(best_d, blocks)


@kernel
def _kmeans(points: Floats, n_centres: int) -> tuple[Floats, NDArray[np.int32]]:
    """Run a few Lloyd iterations from the first points, which must come in random order."""
    centres = points[:n_centres].copy()
    nearest = np.zeros(len(points), np.int32)
    for iteration in range(_ITERATIONS):
        _assign(np.int64(0), len(points), points, packed(centres), nearest)
        if iteration < _ITERATIONS - 1:
            counts = np.zeros(n_centres, np.float32)
            for point in range(len(points)):
                centre = nearest[point]
                counts[centre] += 1
                share = np.float32(1) / counts[centre]
                for marker in range(points.shape[1]):
                    centres[centre, marker] += share * (points[point, marker] - centres[centre, marker])
    return centres, nearest


@kernel
def _describe(start: int, stop: int, values: Floats, order: NDArray[np.int32], tiles: Tiles) -> None:
    """Fill in the points, blocks, centres and radii of a run of tiles."""
    for tile in range(start, stop):
        first = tiles.starts[tile]
        points, centre = tiles.points[first : tiles.starts[tile + 1]], tiles.centres[tile]
        for point in range(len(points)):
            share = np.float32(1 / (point + 1))
            for marker in range(len(centre)):
                points[point, marker] = values[order[first + point], marker]
                centre[marker] += share * (points[point, marker] - centre[marker])
        pack(points, tiles.blocks, tiles.block_starts[tile])
        for point in range(len(points)):
            square = np.float32(0)
            for marker in range(len(centre)):
                gap = points[point, marker] - centre[marker]
                square += gap * gap
            tiles.mean_square_radii[tile] += square / len(points)
            tiles.radii[tile] = max(tiles.radii[tile], np.sqrt(square))


def nearest_centres(points: Floats, centres: Floats, workers: Workers) -> NDArray[np.int32]:
    """Return the number of each point's nearest centre."""
    nearest = np.zeros(len(points), np.int32)
    workers.over(_assign, len(points), points, packed(centres), nearest)
    return nearest


def near_centres(points: Floats, centres: Floats, workers: Workers) -> NDArray[np.int32]:
    """Do the same for tiles in their line, but try only those around the nearest of a few leading ones."""
    if len(centres) <= 2 * _AROUND_A_LEADER:
        return nearest_centres(points, centres, workers)
    leaders, nearest = centres[::_TILES_PER_LEADER].copy(), np.empty(len(points), np.int32)
    members = members_of(nearest_centres(points, leaders, workers), len(leaders))

    def assign(leader: int) -> None:
        offsets, rows = centres - leaders[leader], members[leader]
        around = np.argpartition(np.einsum("tm,tm->t", offsets, offsets), _AROUND_A_LEADER)[:_AROUND_A_LEADER]
        own = np.zeros(len(rows), np.int32)
        _assign(0, len(rows), points.take(rows, axis=0), packed(centres[around]), own)
        nearest[rows] = around[own]

    workers.map(assign, [leader for leader, rows in enumerate(members) if len(rows)])
    return nearest


def _places_in_line(centres: Floats) -> NDArray[np.int32]:
    """Line up tiles so that near ones are near, by halving them along their main axis again and again."""
    order, parts = np.arange(len(centres), dtype=np.int32), np.zeros(len(centres), np.intp)
    for _ in range(len(centres).bit_length()):
        _, starts, parts, sizes = np.unique(parts, return_index=True, return_inverse=True, return_counts=True)
        offsets = centres[order] - (np.add.reduceat(centres[order], starts) / sizes[:, None])[parts]
        axes = offsets[starts]
        for _ in range(_ITERATIONS):
            axes = np.add.reduceat(offsets * np.einsum("tm,tm->t", offsets, axes[parts])[:, None], starts)
            axes /= np.abs(axes).max(axis=1, keepdims=True) + 1e-300
        parts = 2 * parts + (np.einsum("tm,tm->t", offsets, axes[parts]) > 0)
        by_part = np.argsort(parts, kind="stable")
        order, parts = order[by_part], parts[by_part]
    return inverse(order)


def in_tiles(tile: NDArray[np.int32], n_tiles: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Sort points by tile. Return their order, and where each tile or slice of a large one starts."""
    order, starts = group_by(tile, n_tiles)
    n_slices = -(-np.diff(starts) // LARGEST_TILE)
    slices = np.arange(n_slices.sum()) - np.repeat(np.cumsum(n_slices) - n_slices, n_slices)
    return order, np.append(np.repeat(starts[:-1], n_slices) + slices * LARGEST_TILE, len(tile))


def tile_order(values: Floats, seed: int, workers: Workers) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return the rows in tile order, and where each tile starts.

    k-means runs on two levels, regions and then tiles, so the cost grows as n^1.5 and not as n².
    """
    shuffled = np.random.default_rng(seed).permutation(len(values)).astype(np.int32)
    n_regions = max(1, int(np.sqrt(len(values) / TILE_SIZE)))
    region_centres, _ = _kmeans(values[shuffled[: 128 * n_regions]], n_regions)
    region, n_regions = renumber(nearest_centres(values, region_centres, workers))
    by_region, region_starts = group_by(region[shuffled], n_regions)
    rows = shuffled[by_region]

    def cut(number: int) -> tuple[Floats, NDArray[np.int32]]:
        own = rows[region_starts[number] : region_starts[number + 1]]
        return _kmeans(values.take(own, axis=0), -(-len(own) // TILE_SIZE))

    centres, tiles = zip(*workers.map(cut, range(n_regions)), strict=True)
    firsts = np.cumsum([0, *map(len, centres)])
    tile = np.concatenate(tiles) + np.repeat(firsts[:-1], np.diff(region_starts))
    order, starts = in_tiles(_places_in_line(np.concatenate(centres))[tile], firsts[-1])
    return rows[order], starts


def make_tiles(values: Floats, order: NDArray[np.int32], starts: NDArray[np.int64], workers: Workers) -> Tiles:
    """Lay the points out for searching."""
    n_tiles, n_markers = len(starts) - 1, values.shape[1]
    block_starts = np.concatenate([[0], np.cumsum(-(-np.diff(starts) // LANES))])
    tiles = Tiles(
        points=np.empty_like(values),
        starts=starts,
        blocks=aligned_zeros(block_starts[-1], n_markers, LANES),
        block_starts=block_starts,
        centres=np.zeros((n_tiles, n_markers), np.float32),
        mean_square_radii=np.zeros(n_tiles, np.float32),
        radii=np.zeros(n_tiles, np.float32),
    )
    workers.over(_describe, n_tiles, values, order, tiles, step=64)
    return tiles
