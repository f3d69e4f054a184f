"""The cells of one cluster, and which markers matter within it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from . import constants
from .valleys import Doubles

_TINY = 1e-30


def widest(variances: Doubles, n_markers: int) -> Doubles:
    """Return the mean variance of the few widest markers. Unlike the total, it does not grow with the panel."""
    return np.sort(variances, axis=-1)[..., -n_markers:].mean(axis=-1) + _TINY


class Contrasts(NamedTuple):
    """For each of several divisions of a cloud: how its two sides differ, and the share of the cells on one."""

    differences: Doubles  # of each marker's means, shrunk to 0 where chance explains them
    variances: Doubles  # of each marker, averaged over the two sides
    shares: Doubles

    def take(self, rows: NDArray[np.intp] | slice) -> "Contrasts":
        """Keep some of the divisions."""
        return Contrasts(*(field[rows] for field in self))


class Cloud:
    """Cells as markers x cells, centred, with what all projections of them need."""

    def __init__(self, points: Floats) -> None:
        self.n_cells, self.n_markers = points.shape
        self.markers = points.T.copy()
        self.centre = self.markers.mean(axis=1)
        self.markers -= self.centre[:, None]
        self.covariance = (self.markers @ self.markers.T).astype(np.float64) / self.n_cells
        self.variances = np.diag(self.covariance) + _TINY

    @cached_property
    def _squares(self) -> Floats:
        return np.square(self.markers)

    def relevance(self) -> Doubles:
        """Return the share of each marker's variance that the other markers predict, beyond chance."""
        correlations = self.covariance / np.sqrt(np.outer(self.variances, self.variances))
        np.fill_diagonal(correlations, 1.001)
        return np.maximum(1 - 1 / np.diag(np.linalg.inv(correlations)) - 2 * self.n_markers / self.n_cells, 0)

    def main_axes(self, n_axes: int) -> Floats:
        """Return the first principal axes, with each marker weighed by its relevance."""
        weights = self.relevance() ** 0.25
        return _of_unit_length(np.linalg.eigh(self.covariance * np.outer(weights, weights))[1].T[-n_axes:] * weights)

    def farthest(self, n_cells: int) -> NDArray[np.bool_]:
        """Mark the cells farthest from the centre, but no more than a tenth."""
        squares = (1 / (self.variances + self.variances.mean())).astype(np.float32) @ self._squares
        rank = min(n_cells, self.n_cells // 10 + 1)
        return squares >= np.partition(squares, -rank)[-rank]

    def towards(self, outstanding: NDArray[np.bool_]) -> Floats:
        """Return the direction in which these cells lie, in all markers, as the half that lie farthest show it.

        A rare population that differs a little in many markers differs surely in none.
        """
        positions, rank = self.markers[:, outstanding].mean(axis=1) @ self.markers, outstanding.sum() // 2 + 1
        leading = positions >= np.partition(positions, -rank)[-rank]
        return _of_unit_length(self.markers[:, leading].mean(axis=1, dtype=np.float64)[None])

    def contrasts(self, sides: NDArray[np.bool_]) -> Contrasts:
        """Compare the cells of each side with the rest."""
        member = sides.astype(np.float32)
        shares = np.clip(member.mean(axis=1, dtype=np.float64), 1e-9, 1 - 1e-9)
        sums, squares = (member @ each.T / self.n_cells for each in (self.markers, self._squares))
        one, other = shares[:, None], 1 - shares[:, None]
        variances = squares / one - (sums / one) ** 2 + (self.variances - squares) / other - (sums / other) ** 2
        differences = sums / (one * other)
        square_z = differences**2 * self.n_cells * one * other / self.variances
        differences *= np.maximum(1 - constants.LEAST_Z**2 / (square_z + _TINY), 0)
        return Contrasts(differences, np.maximum(variances / 2, _TINY), shares)

    def discriminants(self, contrasts: Contrasts, scale: float) -> Floats:
        """Return the direction that best tells each side from the rest, in the markers that take part."""
        directions = np.zeros(contrasts.differences.shape)
        effects = np.abs(contrasts.differences) / np.sqrt(contrasts.variances + (constants.BLUR_OF_SCALE * scale) ** 2)
        for row, effect in enumerate(effects):
            if (used := np.flatnonzero(effect > constants.LEAST_PART * effect.max())).size:
                ridge = constants.SHRINKAGE * contrasts.variances[row, used].mean() + 1e-6 * self.variances[used].max()
                shrunk = self.covariance[used][:, used] + ridge * np.eye(len(used))
                directions[row, used] = np.linalg.solve(shrunk, contrasts.differences[row, used])
        return _of_unit_length(directions)


def _of_unit_length(directions: Doubles) -> Floats:
    return (directions / (np.linalg.norm(directions, axis=1, keepdims=True) + _TINY)).astype(np.float32)
