"""One rising curve for each batch and marker, which takes its values to a scale that all batches share.

Matching whole distributions would also even out the batches' shares of cells. So the cells are clustered, and quantiles
are matched within each population that several batches have. A curve runs through those pairs, and counts only as far
as the batches differ more than the samples within them do. Clustering and fitting take turns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .graph import Floats, unite
from .knn import nearest_neighbors
from .parallel import Workers, one_library_thread
from .rhlc import explore, read_out
from .rhlc.constants import N_EPOCHS

Doubles = NDArray[np.float64]
Numbers = NDArray[np.intp]

N_KNOTS = 20
_QUANTILES = np.array([0.04, 0.12, 0.25, 0.38, 0.5, 0.62, 0.75, 0.88, 0.96])
# Before there are populations, the ends of a distribution count most: they depend least on the shares of cells.
_FIRST_SAYS = np.array([1, 1, 0.3, 0.05, 0.05, 0.05, 0.1, 0.5, 1])
_LEAST_IN_GROUP = 8  # cells of one population in one replicate
_N_ROUNDS, _MOST_POPULATIONS, _NEIGHBORS = 2, 8, 20
_SLOPES = 1 / 3, 3.0
_STIFFNESS, _FIRST_STIFFNESS, _RIGID = 0.03, 3.0, 1e4
# How much the variances between replicates and between populations count against that between batches
_CAUTION, _DISCORD = 1.5, 0.7


class Cells(NamedTuple):
    """The cells to fit on, each with its replicate, and each replicate's batch and protected group."""

    values: Floats
    replicates: Numbers
    batches: Numbers
    groups: Numbers
    are_anchors: bool  # one sample in every batch, so that no difference is biology


class Curves(NamedTuple):
    """One batch's curves: for each marker some evenly spaced values, and what they become. Beyond, the shift stays."""

    before: Doubles
    after: Doubles

    def corrected(self, values: Floats) -> Floats:
        """Return values on the shared scale."""
        moves, starts = (self.after - self.before).astype(np.float32).ravel(), np.arange(len(self.before)) * N_KNOTS
        first, step = self.before[:, 0].astype(np.float32), np.diff(self.before[:, :2])[:, 0].astype(np.float32)
        places = np.fmin(np.fmax((values - first) / step, 0), np.float32(N_KNOTS - 1.001))
        below = places.astype(np.intp)
        places -= below
        below += starts
        return values + moves.take(below) + places * np.diff(moves).take(below)

    def restored(self, values: NDArray[np.floating], marker: int) -> NDArray[np.floating]:
        """Take one marker's values back to the batch's own scale."""
        return values + np.interp(values, self.after[marker], self.before[marker] - self.after[marker])


def fit_curves(
    cells: Cells, types: Numbers, is_small: NDArray[np.bool_], *, first_is_fixed: bool, seed: int, workers: Workers
) -> list[Curves]:
    """Fit all markers, in populations that those numbered by ``types`` define. A small batch gets straight lines.

    The shared scale is the batches' mean, or that of the first.
    """
    lows, highs = np.quantile(cells.values, [0.001, 0.999], axis=0)
    # Ion counts pile up at zero, and no batch moves that.
    is_pinned = lows > -0.25
    is_pinned &= np.any(is_pinned & (np.mean(cells.values <= 0, axis=0) > 0.05))
    lows = np.where(is_pinned, 0, lows)
    knots = np.linspace(lows, np.maximum(highs, lows + 1e-6 + 1e-3 * np.abs(lows)), N_KNOTS, axis=1, dtype=float)
    populations, stiffness = np.zeros(len(cells.values), np.intp), _FIRST_STIFFNESS
    for done in range(_N_ROUNDS + 1):
        with one_library_thread():
            places, moves, weights = _pairs(cells, populations, first_is_fixed)
            stiffnesses = np.where(is_small[cells.batches], _RIGID, stiffness)
            pair_weights = weights[..., None] * (_FIRST_SAYS if done == 0 else np.ones(len(_QUANTILES)))
            own, densities, misfits = _smooth(knots, places, moves, pair_weights, stiffnesses, is_pinned)
            moves = _rising(knots, _by_batch(own, densities, misfits, cells, first_is_fixed), is_pinned)
        curves = [Curves(knots, knots + each) for each in moves]
        if done < _N_ROUNDS:
            aligned = np.empty_like(cells.values)
            for replicate, batch in enumerate(cells.batches):
                rows = cells.replicates == replicate
                aligned[rows] = curves[batch].corrected(cells.values[rows])
            populations, stiffness = _populations(aligned[:, types], seed, workers), _STIFFNESS
    return curves


def _populations(points: Floats, seed: int, workers: Workers) -> Numbers:
    points = np.ascontiguousarray(points)
    if not np.ptp(points, axis=0).any():
        return np.zeros(len(points), np.intp)
    neighbors = nearest_neighbors(points, _NEIGHBORS, exact=False, seed=seed, workers=workers)
    _, terrain = explore(points, neighbors, lambda: unite(neighbors.indices, workers), N_EPOCHS, seed, workers)
    leaves, tree = read_out(points, terrain, workers)
    return tree.clusters_of_leaves(min(tree.n_clusters_at(1), _MOST_POPULATIONS))[leaves].astype(np.intp)


def _pairs(cells: Cells, populations: Numbers, first_is_fixed: bool) -> tuple[Doubles, Doubles, Doubles]:
    """Return quantiles by replicate, population and marker, their ways to the shared scale, and their weights."""
    n_replicates, n_populations, n_batches = len(cells.batches), populations.max() + 1, cells.batches.max() + 1
    keys = cells.replicates * n_populations + populations
    sizes: Numbers = np.bincount(keys, minlength=n_replicates * n_populations)
    places = np.zeros((len(sizes), cells.values.shape[1], len(_QUANTILES)))
    for key, rows in enumerate(np.split(np.argsort(keys, kind="stable"), np.cumsum(sizes)[:-1])):
        if len(rows) >= _LEAST_IN_GROUP:
            places[key] = np.sort(cells.values[rows], axis=0)[(_QUANTILES * len(rows)).astype(int)].T
    places, sizes = places.reshape(n_replicates, n_populations, -1), sizes.reshape(n_replicates, n_populations)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1)

    in_batch, in_group = np.eye(n_batches)[cells.batches], np.eye(cells.groups.max() + 1)[cells.groups]
    design = np.column_stack([in_group, in_batch])
    # The faint pull towards no batch effect makes the batches' effects sum to zero, and leaves all else to the groups.
    pulls = np.concatenate([np.full(in_group.shape[1], 1e-12), np.full(n_batches, 1e-5)])
    pulls[in_group.shape[1]] *= 1e12 if first_is_fixed else 1
    moves, weights = np.zeros_like(places), np.zeros(sizes.shape)
    for population in range(n_populations):
        says = np.sqrt(sizes[:, population]) * (sizes[:, population] >= _LEAST_IN_GROUP)
        # Only a group that several batches have compares them.
        present = (in_group.T * says) @ in_batch > 0
        says *= (present.sum(axis=1) > 1)[cells.groups] * (present[:, 0].any() or not first_is_fixed)
        if says.any():
            effects = np.linalg.solve(
                design.T * says @ design + np.diag(pulls), design.T * says @ places[:, population]
            )
            moves[:, population] = effects[cells.groups] - places[:, population]
            # A population that one batch nearly lacks is probably something else there.
            by_batch = shares[:, population] @ in_batch / np.maximum(in_batch.sum(axis=0), 1)
            others = (by_batch.sum() - by_batch) / (n_batches - 1)
            common = 2 * by_batch * others / np.maximum(by_batch + others, 1e-12)
            evenness = common / np.maximum(np.maximum(by_batch, others), 1e-12)
            weights[:, population] = (says > 0) * (np.sqrt(common) * evenness)[cells.batches]
    shape = n_replicates, n_populations, -1, len(_QUANTILES)
    return places.reshape(shape), moves.reshape(shape), weights


def _smooth(
    knots: Doubles,
    places: Doubles,
    moves: Doubles,
    weights: Doubles,
    stiffnesses: Doubles,
    is_pinned: NDArray[np.bool_],
) -> tuple[Doubles, Doubles, Doubles]:
    """Return each replicate's curves, their knots' weights and the pairs' errors. Outlying pairs count for less."""
    n_replicates, steps = len(places), np.eye(N_KNOTS)
    bends, rises = np.diff(steps, 2, axis=0), np.diff(steps, axis=0)
    roughness = stiffnesses[:, None, None] * (bends.T @ bends) + 0.003 * rises.T @ rises + 1e-9 * steps
    weights = weights.reshape(n_replicates, -1)
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    curves, densities = np.zeros((2, n_replicates, len(knots), N_KNOTS))
    misfits = np.zeros((n_replicates, len(knots), weights.shape[1]))
    for marker, own in enumerate(knots):
        at = np.clip((places[:, :, marker].reshape(n_replicates, -1) - own[0]) / (own[1] - own[0]), 0, N_KNOTS - 1)
        hats, wanted = (
            np.maximum(1 - np.abs(at[..., None] - np.arange(N_KNOTS)), 0),
            moves[:, :, marker].reshape(at.shape),
        )
        trust, penalty = weights, roughness + 1e6 * is_pinned[marker] * np.outer(steps[0], steps[0])
        for _ in range(3):
            weighted = hats.transpose(0, 2, 1) * trust[:, None]
            curves[:, marker] = np.linalg.solve(weighted @ hats + penalty, weighted @ wanted[..., None])[..., 0]
            errors = wanted - (hats @ curves[:, marker, :, None])[..., 0]
            trust = weights / (1 + (errors / (2 * np.sum(np.abs(errors) * weights, axis=1, keepdims=True) + 1e-9)) ** 2)
        misfits[:, marker] = errors * np.sqrt(weights)
        densities[:, marker] = np.sum(hats * weights[..., None], axis=1)
    return curves, densities, misfits


def _by_batch(curves: Doubles, densities: Doubles, misfits: Doubles, cells: Cells, first_is_fixed: bool) -> Doubles:
    """Average the replicates of each batch, and shrink that towards no correction as far as they disagree."""
    is_compared = densities.any(axis=(1, 2))
    members = np.eye(cells.batches.max() + 1)[cells.batches].T * is_compared
    counts = members.sum(axis=1)
    means = np.tensordot(members / np.maximum(counts, 1)[:, None], curves, 1)
    density, n_batches = densities.sum(axis=0), np.count_nonzero(counts)
    if n_batches < 2:
        return np.zeros_like(means)
    within = np.sum((curves - means[cells.batches])[is_compared] ** 2 * density, axis=(0, 2))
    within /= max(counts.sum() - n_batches - (len(np.unique(cells.groups[is_compared])) - 1), 1)
    centred = means - np.average(means, 0, counts)
    between = np.tensordot(counts, np.sum(centred**2 * density, axis=2), 1) / (n_batches - 1)
    # A batch moves all populations alike. Where they disagree on the curve, in every replicate, it is biology.
    sums, squares = np.tensordot(members, misfits, 1), np.tensordot(members, misfits**2, 1)
    discord = np.sum(sums**2 - squares, axis=(0, 2)) / max(np.sum(counts * (counts - 1)), 1)
    # One donor may be in every group, so the groups add no independent samples.
    n_groups = np.mean([len(set(cells.groups[own > 0])) for own in members[counts > 0]])
    noise = (
        _CAUTION * n_groups * within
        + _DISCORD * np.maximum(discord, 0) * (not cells.are_anchors) * density.sum(axis=1) * counts.sum() / n_batches
    )
    means *= np.maximum(1 - (noise / np.maximum(between, 1e-30)) ** 2, 0)[:, None]
    if first_is_fixed:
        means[0] = 0
    return means


def _rising(knots: Doubles, moves: Doubles, is_pinned: NDArray[np.bool_]) -> Doubles:
    """Limit the slopes, so that no values are piled up or torn apart."""
    steps = np.diff(knots)
    limited = np.cumsum(np.clip(np.diff(moves), (_SLOPES[0] - 1) * steps, (_SLOPES[1] - 1) * steps), axis=2)
    limited = np.pad(limited, ((0, 0), (0, 0), (1, 0)))
    return limited + np.where(is_pinned, 0, np.median(moves - limited, axis=2))[..., None]
