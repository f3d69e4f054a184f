"""The stored tree, and clusterings read from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Ints

MAX_RESOLUTION = 2.0


class Hierarchy(NamedTuple):
    """Leaf ``i`` breaks away from leaf ``parents[i] < i`` at ``resolutions[i]``, which never falls with ``i``.

    So the first n leaves stand for the n clusters of the tree cut there. A division without a valley has an infinite
    resolution. The cells that break away are those with ``values @ directions[i] > thresholds[i]``, which is true of
    the share ``agreements[i]`` of the two sides. Where no plane is known, that share is 0.
    """

    parents: Ints
    resolutions: NDArray[np.float64]
    directions: Floats
    thresholds: NDArray[np.float64]
    agreements: NDArray[np.float64]

    def n_clusters_at(self, resolution: float) -> int:
        """Count the clusters at a resolution."""
        return int(np.searchsorted(self.resolutions, resolution, side="right"))

    def clusters_of_leaves(self, n_clusters: int) -> Ints:
        """Return the cluster of each leaf when the tree is cut into this many."""
        clusters = np.arange(len(self.parents), dtype=np.int32)
        for leaf in range(n_clusters, len(clusters)):
            clusters[leaf] = clusters[self.parents[leaf]]
        return clusters

    def sides(self, per_leaf: NDArray[np.int64]) -> NDArray[np.int64]:
        """Add up counts over the two sides of each split: the side that breaks away, then the side that stays."""
        totals, sides = per_leaf.copy(), np.zeros((len(per_leaf), 2), np.int64)
        for leaf in range(len(totals) - 1, 0, -1):
            sides[leaf] = totals[leaf], totals[self.parents[leaf]]
            totals[self.parents[leaf]] += totals[leaf]
        return sides

    def cluster_counts(self, occupied: Ints) -> NDArray[np.int64]:
        """Count the clusters that hold any of these leaves, for a cut into 1, 2, 3, ..."""
        holds = np.bincount(occupied, minlength=len(self.parents))
        return 1 + np.cumsum(self.sides(holds).all(axis=1))
