"""Choosing DBSCAN's radius at the knee of the k-distance curve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .knn import nearest_neighbors
from .parallel import Workers

# A radius that only just makes core points breaks clusters at chance gaps. Avella et al. therefore take 3 to 5 times
# the knee of the first neighbour. A farther neighbour gives such a margin too, and one that suits the dimension.
_FEWEST_NEIGHBORS = 12
# The search measures in float32. Without this, all pairs at the knee's distance on a lattice could fall outside.
_ROUNDING = 1.00001


class KDistance(NamedTuple):
    """Each row's distance to its k-th neighbour, in rising order, and the radius at the knee."""

    k: int
    curve: NDArray[np.float64]
    eps: float


def k_distance(values: NDArray[np.floating], min_samples: int, workers: Workers) -> KDistance:
    """Find the knee: the point of the curve that lies farthest below the line between its ends.

    The k-distance is the radius that holds twice ``min_samples`` rows, or 13 if that is more, the row itself included.
    A row with k copies has the distance 0, which says nothing of the spacing. It gets that to the nearest other value.
    """
    if (values == values[0]).all():
        raise ValueError("All cells have the same values, so no distance can suggest an eps. Choose other markers.")
    k = min(max(_FEWEST_NEIGHBORS, 2 * min_samples - 1), len(values) - 1)
    curve = _to_neighbor(values, k, workers)
    if not curve.all():
        distinct, piles = np.unique(values, axis=0, return_inverse=True)
        curve = np.where(curve > 0, curve, _to_neighbor(distinct, 1, workers)[piles.ravel()])
    curve.sort()
    knee = np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)
    return KDistance(k, curve, float(curve[knee] * _ROUNDING))


def _to_neighbor(values: NDArray[np.floating], k: int, workers: Workers) -> NDArray[np.float64]:
    neighbors = nearest_neighbors(values, k, exact=False, seed=0, workers=workers)
    distances = np.empty(len(values))
    distances[neighbors.order] = neighbors.distances[:, -1]
    return distances
