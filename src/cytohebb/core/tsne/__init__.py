"""t-SNE: openTSNE's affinities, start and optimiser, on our neighbours and with our gradient."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..knn import Neighbors, in_safe_units, nearest_neighbors
from ..parallel import Workers, one_library_thread
from .forces import as_rows, attract, in_whole_vectors, repel_exactly
from .mesh import repel_on_mesh, spectrum
from .placing import place

NEIGHBORS_PER_PERPLEXITY = 3
_EXAGGERATION = 12
# Up to here all pairs cost less than the mesh.
_MOST_EXACT = 4_000


class Settings(NamedTuple):
    """What decides the map, besides the values."""

    perplexity: float
    n_iter: int
    init: str
    random_state: int


def embed(values: NDArray[np.floating], settings: Settings, workers: Workers) -> NDArray[np.float64]:
    """Return the map of the rows, in which equal rows share a place."""
    from openTSNE import TSNEEmbedding

    perplexity, n_iter, init, seed = settings
    k = int(NEIGHBORS_PER_PERPLEXITY * perplexity)
    neighbors = nearest_neighbors(values, k, exact=False, seed=seed, workers=workers)
    start = _start(values[neighbors.order], init, seed)
    ticks = iter(workers.track(range(n_iter), "t-SNE"))
    gradient_of = gradient_function(workers)

    def objective(embedding: NDArray[np.float64], affinities: sparse.csr_matrix, **_: Any) -> Any:
        next(ticks, None)
        # The optimiser only reports the divergence, which costs a logarithm for each link.
        return np.nan, gradient_of(np.asarray(embedding), affinities)

    affinities = _affinities(neighbors, perplexity, workers)
    embedding = TSNEEmbedding(start, affinities, negative_gradient_method=objective)
    embedding.optimize(n_iter // 3, exaggeration=_EXAGGERATION, inplace=True)
    embedding.optimize(n_iter - n_iter // 3, inplace=True)
    by_row = np.empty(embedding.shape)
    by_row[neighbors.order] = embedding
    # Only the noise at the start tells equal rows apart.
    repeated = neighbors.order[neighbors.distances[:, 0] == 0]
    _, firsts, piles = np.unique(values[repeated], axis=0, return_index=True, return_inverse=True)
    by_row[repeated] = by_row[repeated[firsts[piles.ravel()]]]
    return by_row


def embed_subsample(
    values: NDArray[np.floating], size: int, settings: Settings, workers: Workers
) -> NDArray[np.float64]:
    """Embed ``size`` random rows, and place the others among them."""
    chosen = np.random.default_rng(settings.random_state).permutation(len(values)) < size
    scaled, _ = in_safe_units(values)
    embedding = np.empty((len(values), 2))
    embedding[chosen] = embed(values[chosen], settings, workers)
    embedding[~chosen] = place(scaled[~chosen], scaled[chosen], embedding[chosen], workers)
    return embedding


def gradient_function(workers: Workers) -> Callable[[NDArray[np.float64], sparse.csr_matrix], NDArray[np.float64]]:
    """Return the function that gives Σ_j (p_ij - w_ij / Z) w_ij (y_i - y_j), a quarter of the divergence's gradient."""
    spectrum_of = lru_cache(maxsize=2)(spectrum)

    def gradient_of(embedding: NDArray[np.float64], affinities: sparse.csr_matrix) -> NDArray[np.float64]:
        rows, gradient = as_rows(embedding), np.empty(embedding.shape)
        if len(embedding) <= _MOST_EXACT:
            normalizer = sum(workers.over(repel_exactly, len(embedding), rows, gradient, step=1024))
        else:
            normalizer = repel_on_mesh(rows, gradient, spectrum_of, workers)
        gradient *= -1 / normalizer
        workers.over(attract, len(embedding), rows, affinities.indptr, affinities.indices, affinities.data, gradient)
        return gradient

    return gradient_of


def _affinities(neighbors: Neighbors, perplexity: float, workers: Workers) -> Any:
    from openTSNE.affinity import PrecomputedAffinities, joint_probabilities_nn

    # A cell's affinities ignore a shift and a scale of its squared distances. Taking both out starts the search for
    # its bandwidth near the answer, and keeps the Gaussian from vanishing, whatever the units and however far the cell.
    squares = np.square(neighbors.distances, dtype=np.float64)
    squares -= squares[:, :1].copy()
    scales = squares.mean(axis=1, keepdims=True) / 4
    squares /= np.where(scales > 0, scales, 1)
    distances, n_cells = np.sqrt(squares, out=squares), len(squares)

    def conditional(start: int, stop: int) -> sparse.csr_matrix:
        # On our threads, since openTSNE's are OpenMP's, which hang in a process that was forked after they had run.
        lists = neighbors.indices[start:stop], distances[start:stop]
        return joint_probabilities_nn(*lists, [perplexity], False, "point-wise", n_reference_samples=n_cells, n_jobs=1)

    directed = sparse.vstack(workers.over(conditional, n_cells, step=2048), format="csr")
    affinities = PrecomputedAffinities(directed + directed.T)
    affinities.P = in_whole_vectors(affinities.P)
    return affinities


def _start(values: NDArray[np.floating], init: str, seed: int) -> NDArray[np.float64]:
    """Return a tiny map to start from: noise, or the first two principal components with a little noise."""
    from openTSNE import initialization

    scaled = in_safe_units(values)[0].astype(np.float64)
    if init == "random" or (scaled == scaled[0]).all():
        return initialization.random(len(values), random_state=seed)
    if scaled.shape[1] == 1:
        scaled = np.pad(scaled, ((0, 0), (0, 1)))
    with one_library_thread():  # BLAS rounds differently on several threads, and t-SNE magnifies that
        return initialization.pca(scaled, random_state=seed)
