"""Adding cells to a finished map."""

import numpy as np
from numpy.typing import NDArray

from ..knn.blocks import Floats, four_to_block, packed
from ..knn.search import enlist
from ..parallel import Workers, kernel
from ..simd import LANES, bits, lowest_bit, store

_N_ANCHORS = 8
_N_STEPS = 5


@kernel
def _anchors(start: int, stop: int, points: Floats, blocks: Floats) -> tuple[Floats, NDArray[np.int32]]:
    """Return the squared distances and numbers of the mapped cells nearest to each point, by a full scan."""
    squares = np.full((stop - start + 3, LANES), np.inf, np.float32)
    found = np.zeros(squares.shape, np.int32)
    scratch = np.empty(LANES, np.float32)
    last = stop - 1
    for first in range(start, stop, 4):
        b, c, d = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for block in range(len(blocks)):
            query = first - start
            for to_block in four_to_block(points, first, b, c, d, blocks, block):
                closer = bits(to_block < squares[query, _N_ANCHORS - 1])
                while closer:
                    store(scratch, 0, to_block)
                    lane = lowest_bit(closer)
                    closer &= closer - 1
                    enlist(squares, found, query, scratch[lane], block * LANES + lane)
                query += 1
    return squares[:-3, :_N_ANCHORS].copy(), found[:-3, :_N_ANCHORS].copy()


def place(points: Floats, mapped: Floats, embedding: NDArray[np.float64], workers: Workers) -> NDArray[np.float64]:
    """Put each point where the pulls of its nearest mapped cells cancel: y = Σ p_j w_j y_j / Σ p_j w_j.

    p_j is the inverse squared distance in the data. Since w falls with distance in the map, a point whose anchors lie
    on two islands ends on one of them, where a mean would leave it in the gap.
    """
    blocks = packed(mapped)

    def settle(start: int, stop: int) -> NDArray[np.float64]:
        squares, found = _anchors(start, stop, points, blocks)
        affinities = 1 / (squares.astype(np.float64) + np.finfo(np.float32).tiny)
        anchors = embedding[found]
        places = anchors[:, 0]
        for _ in range(_N_STEPS):
            pulls = affinities / (1 + np.square(anchors - places[:, None]).sum(axis=2))
            places = (pulls[:, :, None] * anchors).sum(axis=1) / pulls.sum(axis=1, keepdims=True)
        return places

    return np.concatenate(workers.over(settle, len(points), step=2048, description="Placing"))
