"""The tree above the default clusters: Ward's linkage, in the markers that tell clusters apart."""

from typing import NamedTuple

import numpy as np

from ..algebra import Doubles
from ..graph import Floats, Ints
from ..parallel import Workers
from . import constants
from .cloud import cloud_of, some
from .cuts import SAMPLE


class Summary(NamedTuple):
    """Each cluster's centre, variances and say, and each marker's variance between the clusters and in all."""

    centres: Doubles
    variances: Doubles
    masses: Doubles
    between: Doubles
    total: Doubles


def summarise(points: Floats, clusters: list[Ints], workers: Workers) -> Summary:
    """Measure the clusters. A large one has more say than a small one, but less than its cells would give it."""

    def measure(rows: Ints) -> tuple[Doubles, Doubles]:
        cloud = cloud_of(points, some(rows, SAMPLE))
        return cloud.centre, cloud.variances

    centres, variances = map(np.array, zip(*workers.map(measure, clusters), strict=True))
    masses = np.array([len(rows) for rows in clusters]) ** constants.MASS_POWER
    between = np.average((centres - np.average(centres, 0, masses)) ** 2, 0, masses)
    return Summary(centres, variances, masses, between, between + np.average(variances, 0, masses) + 1e-30)


def join_lineages(summary: Summary) -> list[tuple[int, int]]:
    """Return the joins, cheapest first. After each, the first of the two stands for both."""
    centres, masses = summary.centres * np.sqrt(summary.between / summary.total), summary.masses.copy()
    left = np.ones(len(masses), bool)

    def costs_of(cluster: int) -> Doubles:
        costs = np.square(centres - centres[cluster]).sum(axis=1) / (1 / masses + 1 / masses[cluster])
        return np.where(left & (np.arange(len(left)) != cluster), costs, np.inf)

    table, joins = np.array([costs_of(cluster) for cluster in range(len(left))]), []
    for _ in range(len(left) - 1):
        a, b = divmod(int(table.argmin()), len(left))
        centres[a] = np.average(centres[[a, b]], 0, masses[[a, b]])
        masses[a], left[b] = masses[a] + masses[b], False
        table[b] = table[:, b] = np.inf
        table[a] = table[:, a] = costs_of(a)
        joins.append((a, b))
    return joins
