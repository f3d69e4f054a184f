"""Giving cells back to their population after a cut on one marker has taken them from it.

A cut at the top of the tree sees one or two markers, so the cells of a small population that are dim in those end up in
another branch. Each cluster is modelled as a Gaussian with independent markers. A cell moves only if another cluster
of its island is far more likely than its own, which leaves the cuts in their valleys.
"""

import numpy as np

from ..graph import Ints
from ..parallel import Workers
from . import constants
from .cuts import Cells
from .lineages import summarise


def reclaim(cells: Cells, clusters: list[Ints], homes: Ints, islands: Ints, workers: Workers) -> Ints:
    """Return each cell's cluster after the moves. ``homes`` has the island of each cluster."""
    summary, sizes = summarise(cells.points, clusters, workers), np.array([len(rows) for rows in clusters])[:, None]
    usual = (summary.total - summary.between) * constants.PRIOR_CELLS
    variances = (summary.variances * sizes + usual) / (sizes + constants.PRIOR_CELLS)
    variances += (constants.LEAST_SPREAD * cells.scale) ** 2
    # A small cluster adds little variance between clusters, and would be swallowed without the markers that it has.
    offsets = np.square(summary.centres - np.average(summary.centres, 0, sizes[:, 0])) / summary.total
    stands_out = (offsets > np.maximum(constants.TELLING_OFFSET**2, constants.LEAST_Z**2 / sizes)).any(axis=0)
    telling = (summary.between > constants.TELLING_SHARE * summary.total) | stands_out
    origin = summary.centres.mean(axis=0)[telling].astype(np.float32)
    centres, variances = summary.centres[:, telling] - origin, variances[:, telling]
    factors = np.hstack([centres / variances, -0.5 / variances]).T.astype(np.float32)
    constant = (np.log(sizes[:, 0]) - 0.5 * (centres**2 / variances + np.log(variances)).sum(axis=1)).astype(np.float32)
    labels = np.empty(len(islands), np.int32)
    for cluster, rows in enumerate(clusters):
        labels[rows] = cluster

    def move(start: int, stop: int) -> None:
        points, own = cells.points[start:stop, telling] - origin, (np.arange(stop - start), labels[start:stop])
        scores = np.hstack([points, np.square(points)]) @ factors
        scores += constant
        scores[own] += constants.RECLAIM_MARGIN
        best = scores.argmax(axis=1)
        np.copyto(labels[start:stop], best, "unsafe", where=homes[best] == islands[start:stop])

    workers.over(move, len(labels), step=2048)
    return labels
