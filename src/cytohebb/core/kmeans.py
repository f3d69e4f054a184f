"""k-means with its starts side by side."""

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from .parallel import Workers, one_library_thread

# The starts are compared on this many cells, or on this many for each cluster.
_SAMPLE, _SAMPLE_PER_CLUSTER = 20_000, 1_000


def best_kmeans(
    values: NDArray[np.floating], n_clusters: int, n_init: int, seed: int, workers: Workers
) -> NDArray[np.int32]:
    """Run scikit-learn's k-means from several starts on a sample, and carry the best on to all rows."""
    from sklearn.cluster import KMeans

    libraries = ThreadpoolController()
    rng, size = np.random.default_rng(seed), max(_SAMPLE, _SAMPLE_PER_CLUSTER * n_clusters)
    sample = values if len(values) <= size else values[rng.choice(len(values), size, replace=False)]

    def fit(points: NDArray[np.floating], **start: object) -> KMeans:
        # Its own threads add up the centres in any order, which can change labels. The limit holds for one thread.
        with libraries.select(user_api="openmp").limit(limits=1):
            return KMeans(n_clusters, n_init=1, **start).fit(points)

    with one_library_thread():
        fits = workers.map(lambda seed: fit(sample, random_state=seed), rng.integers(2**31, size=n_init).tolist())
        best = min(fits, key=lambda model: model.inertia_)
        return (best if sample is values else fit(values, init=best.cluster_centers_)).labels_
