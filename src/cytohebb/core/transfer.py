"""Labels for new cells, by a vote of the nearest cells of a reference.

A cell's radius r is its distance to its 16th neighbour in the reference. A neighbour j at distance d votes with

    exp(-SHARPNESS · d² / (r · rⱼ)) · weightⱼ / (total weight of its label)^BALANCE

Both rⱼ and the last factor keep a dense or common population from swallowing the edge of a rare one, as it does in a
plain vote. A cell's *remoteness* is its mean distance to the voters, over their own mean distance to their neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .graph import Floats, Ints
from .knn import in_safe_units
from .knn.queries import search_for
from .knn.search import EXACT, calibrate, search
from .knn.tiles import Tiles, make_tiles, tile_order
from .parallel import Workers, kernel

N_VOTERS = 16
SHARPNESS, BALANCE = 4.0, 0.2
_RECALL = 0.97
_ALWAYS_EXACT = 2000
# A heap of identical cells has no radius. It gets this share of the mean one.
_LEAST_RADIUS = 0.1
_FARTHEST = 1e6  # in safe units, so that squares stay finite
_CHUNK = 1_000_000


class Voters(NamedTuple):
    """The reference cells, in tile order."""

    labels: Ints
    votes: Floats
    radii: Floats
    mean_distances: Floats


class Reference(NamedTuple):
    """All that labelling needs. A cell x lies at (x - centre) / unit among the tiles."""

    tiles: Tiles
    voters: Voters
    n_labels: int
    k: int
    reach: float
    centre: NDArray[np.floating]
    unit: float


class Verdicts(NamedTuple):
    """For each cell: the winning label, its share of the vote, and the cell's remoteness."""

    labels: Ints
    confidence: Floats
    remoteness: Floats


def prepare(
    values: NDArray[np.floating], labels: Ints, weights: NDArray[np.floating], seed: int, workers: Workers
) -> Reference:
    """Index two or more labelled cells, each of which stands for ``weights`` cells."""
    centre = np.median(values[:: len(values) // 100 + 1], axis=0)
    points, unit = in_safe_units(values - centre)
    order, starts = tile_order(points, seed, workers)
    tiles, k = make_tiles(points, order, starts, workers), min(N_VOTERS, len(points) - 1)
    reach = EXACT if len(points) <= _ALWAYS_EXACT else calibrate(tiles, k, workers, _RECALL)
    distances = search(tiles, max(k - 1, 1), reach, workers)[1]
    least = np.float32(_LEAST_RADIUS * distances.mean() or 1e-6)
    votes = weights / weights.max() * np.bincount(labels, weights)[labels] ** -BALANCE
    radii, mean_distances = np.maximum(distances[:, -1], least), np.maximum(distances.mean(axis=1), least)
    voters = Voters(labels[order], votes[order].astype(np.float32), radii, mean_distances)
    return Reference(tiles, voters, int(labels.max()) + 1, k, reach, centre, unit)


@kernel
def _vote(squares: Floats, found: Ints, k: int, voters: Voters, n_labels: int, rows: Ints, out: Verdicts) -> None:
    tally, exponents = np.zeros(n_labels, np.float32), np.empty(k, np.float32)
    for query in range(len(rows)):
        sharpness = np.float32(SHARPNESS) / max(np.sqrt(squares[query, k - 1]), np.float32(1e-12))
        distance = usual = total = np.float32(0)
        least = np.float32(np.inf)
        for slot in range(k):
            voter = found[query, slot]
            exponents[slot] = sharpness * squares[query, slot] / voters.radii[voter]
            least = min(least, exponents[slot])
            distance += np.sqrt(squares[query, slot])
            usual += voters.mean_distances[voter]
        winner = voters.labels[found[query, 0]]
        for slot in range(k):
            voter = found[query, slot]
            label, vote = voters.labels[voter], voters.votes[voter] * np.exp(least - exponents[slot])
            tally[label] += vote
            total += vote
            winner = label if tally[label] > tally[winner] else winner
        row = rows[query]
        out.labels[row], out.confidence[row], out.remoteness[row] = winner, tally[winner] / total, distance / usual
        for slot in range(k):
            tally[voters.labels[found[query, slot]]] = 0


def label(values: NDArray[np.floating], reference: Reference, workers: Workers) -> Verdicts:
    """Hold the vote for each cell. Beyond the result, memory does not grow with the number of cells."""
    verdicts = Verdicts(np.empty(len(values), np.int32), *np.empty((2, len(values)), np.float32))
    for start in workers.track(range(0, len(values), _CHUNK), "Labelling"):
        rows = slice(start, start + _CHUNK)
        _label_chunk(values[rows], reference, Verdicts._make(field[rows] for field in verdicts), workers)
    return verdicts


def _label_chunk(values: NDArray[np.floating], reference: Reference, out: Verdicts, workers: Workers) -> None:
    tiles, voters, n_labels, k, reach, centre, unit = reference
    points = values - centre
    np.clip(points, -_FARTHEST * unit, _FARTHEST * unit, out=points)
    points = np.divide(points, unit, out=points).astype(np.float32, copy=False)

    def vote(rows: Ints, squares: Floats, found: Ints) -> None:
        _vote(squares, found, k, voters, n_labels, rows, out)

    search_for(points, tiles, k, reach, vote, workers)
