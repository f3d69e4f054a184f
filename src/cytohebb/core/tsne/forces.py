"""The two sums in the gradient of t-SNE, over pairs of points. w_ij = 1 / (1 + |y_i - y_j|²).

A map is stored as two rows, x and y, so that 16 points load as one vector.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..parallel import kernel
from ..simd import LANES, load, splat, total

Floats = NDArray[np.float32]
# Its w with any real point rounds to nothing, yet its square fits a float32.
_FAR = 1e9


def as_rows(embedding: NDArray[np.float64]) -> Floats:
    """Return x and y as rows, filled up to whole vectors with points that are far away."""
    rows = np.full((2, -(-len(embedding) // LANES) * LANES), _FAR, np.float32)
    rows[:, : len(embedding)] = embedding.T
    return rows


def in_whole_vectors(affinities: sparse.csr_matrix) -> sparse.csr_matrix:
    """Fill up each row to a multiple of 16 links, with links of weight 0."""
    lengths = np.diff(affinities.indptr).astype(np.int64)
    spare = -lengths % LANES
    places = np.repeat(affinities.indptr[1:], spare)
    weights = np.insert(affinities.data.astype(np.float32), places, 0)
    indptr = np.concatenate([[0], np.cumsum(lengths + spare)])
    return sparse.csr_matrix((weights, np.insert(affinities.indices, places, 0), indptr), shape=affinities.shape)


@kernel
def attract(
    start: int,
    stop: int,
    rows: Floats,
    indptr: NDArray[np.integer],
    indices: NDArray[np.integer],
    weights: Floats,
    gradient: NDArray[np.float64],
) -> None:
    """Add Σ_j p_ij w_ij (y_i - y_j) to the gradient."""
    longest = 0
    for point in range(start, stop):
        longest = max(longest, indptr[point + 1] - indptr[point])
    xs, ys = rows[0], rows[1]
    other_x, other_y = np.empty(longest, np.float32), np.empty(longest, np.float32)
    for point in range(start, stop):
        first = indptr[point]
        others = indices[first : indptr[point + 1]]
        for link in range(len(others)):
            other = np.uint64(others[link])
            other_x[link], other_y[link] = xs[other], ys[other]
        sum_x = sum_y = splat(0.0)
        for link in range(0, len(others), LANES):
            gap_x, gap_y = xs[point] - load(other_x, link), ys[point] - load(other_y, link)
            pull = load(weights, first + link) / (gap_x * gap_x + gap_y * gap_y + 1.0)
            sum_x, sum_y = sum_x + pull * gap_x, sum_y + pull * gap_y
        gradient[point, 0] += total(sum_x)
        gradient[point, 1] += total(sum_y)


@kernel
def repel_exactly(start: int, stop: int, rows: Floats, pushes: NDArray[np.float64]) -> float:
    """Write Σ_j w_ij² (y_i - y_j), and return these points' share of Z = Σ_i≠j w_ij."""
    xs, ys = rows[0], rows[1]
    share = 0.0
    for point in range(start, stop):
        sum_w = sum_x = sum_y = splat(0.0)
        for others in range(0, len(xs), LANES):
            gap_x, gap_y = xs[point] - load(xs, others), ys[point] - load(ys, others)
            w = 1.0 / (gap_x * gap_x + gap_y * gap_y + 1.0)
            sum_w, sum_x, sum_y = sum_w + w, sum_x + w * w * gap_x, sum_y + w * w * gap_y
        pushes[point, 0], pushes[point, 1] = total(sum_x), total(sum_y)
        share += total(sum_w) - 1.0
    return share
