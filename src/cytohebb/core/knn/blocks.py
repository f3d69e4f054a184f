"""Squared distances from points to blocks of 16 points.

Distances are sums of squared differences. The usual expansion into dot products would lose all its digits when the
values are far from zero.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..parallel import inline, kernel
from ..simd import LANES, load, splat

Floats = NDArray[np.float32]


@kernel
def pack(points: Floats, blocks: Floats, first_block: int) -> None:
    """Write points into blocks of markers x 16 lanes. Spare lanes are infinitely far from everything."""
    for slot in range(-(-len(points) // LANES) * LANES):
        for marker in range(points.shape[1]):
            value = points[slot, marker] if slot < len(points) else np.inf
            blocks[first_block + slot // LANES, marker, slot % LANES] = value


@kernel
def packed(points: Floats) -> Floats:
    """Return points as blocks."""
    blocks = np.empty((-(-len(points) // LANES), points.shape[1], LANES), np.float32)
    pack(points, blocks, np.int64(0))
    return blocks


@inline
def one_to_block(points: Floats, point: int, blocks: Floats, block: int) -> Any:
    """Return the 16 squared distances of one point to a block."""
    n_markers = points.shape[1]
    sums = splat(0.0)
    for marker in range(n_markers):
        gap = load(blocks, (block * n_markers + marker) * LANES) - points[np.uint64(point), np.uint64(marker)]
        sums = sums + gap * gap
    return sums


@inline
def _plus_square(sums: Any, gap: Any) -> Any:
    return sums + gap * gap


@inline
def four_to_block(points: Floats, a: int, b: int, c: int, d: int, blocks: Floats, block: int) -> Any:
    """Do `one_to_block` for four points, which share each load and keep four sums in flight."""
    n_markers = points.shape[1]
    sum_a = sum_b = sum_c = sum_d = splat(0.0)
    for marker in range(n_markers):
        values = load(blocks, (block * n_markers + marker) * LANES)
        column = np.uint64(marker)  # unsigned indices spare numba's test for negative ones
        # One sum after the other, or AVX2 runs out of registers.
        sum_a = _plus_square(sum_a, values - points[np.uint64(a), column])
        sum_b = _plus_square(sum_b, values - points[np.uint64(b), column])
        sum_c = _plus_square(sum_c, values - points[np.uint64(c), column])
        sum_d = _plus_square(sum_d, values - points[np.uint64(d), column])
    return sum_a, sum_b, sum_c, sum_d
