"""The k-distance curve that `tl.dbscan` reads and `pl.kdistance` draws."""

from ..core.kdistance import KDistance, k_distance
from ..core.parallel import Workers
from .matrix import Matrix
from .neighbors import MAX_K


def suggest_eps(matrix: Matrix, min_samples: int, workers: Workers) -> KDistance:
    """Return the curve and its knee, unless that would take more neighbours than a search may."""
    if 2 * min_samples > MAX_K:
        raise ValueError(f"eps can be chosen only up to min_samples={MAX_K // 2}, not {min_samples}. Give eps.")
    return k_distance(matrix.values, min_samples, workers)
