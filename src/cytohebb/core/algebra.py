"""Algebra on a few dozen markers, for kernels. At that size LAPACK's set-up takes longer than these loops do."""

import numpy as np
from numpy.typing import NDArray

from .parallel import inline, kernel

Doubles = NDArray[np.float64]
TINY = 1e-30
_MOST_ITERATIONS, _SETTLED = 200, 1e-8


@inline
def dot(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    """Return the scalar product."""
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@inline
def one_unless_zero(whole: int) -> np.float32:
    """Return 0 for 0, and else 1. A truth value that is cast to a float would become a branch."""
    return min(abs(np.float32(whole)), np.float32(1))


@kernel
def times(symmetric: Doubles, vector: Doubles) -> Doubles:
    """Multiply a vector by a symmetric matrix."""
    product = np.zeros(len(vector))
    for row in range(len(vector)):
        factor = vector[row]
        if factor:
            for column in range(len(vector)):
                product[column] += factor * symmetric[row, column]
    return product


@kernel
def normalise(vector: Doubles) -> Doubles:
    """Scale to length 1, in place. Zeros stay zeros."""
    factor = 1 / (np.sqrt(dot(vector, vector)) + TINY)
    for place in range(len(vector)):
        vector[place] *= factor
    return vector


@kernel
def invert(matrix: Doubles) -> Doubles:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    size = len(matrix)
    lead = np.empty(size)
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1
        for column in range(size):
            lead[column] = matrix[pivot, column] * scale
        for row in range(size):
            factor, matrix[row, pivot] = matrix[row, pivot], 0
            for column in range(size):
                matrix[row, column] -= factor * lead[column]
        for column in range(size):
            matrix[pivot, column] = lead[column]
    return matrix


@kernel
def flatten(symmetric: Doubles, axis: Doubles) -> None:
    """Take all variance along a unit vector out of a covariance, in place."""
    image = times(symmetric, axis)
    variance = dot(image, axis)
    for row in range(len(axis)):
        along, across = axis[row] * variance - image[row], axis[row]
        for column in range(len(axis)):
            symmetric[row, column] += along * axis[column] - across * image[column]


@kernel
def widest_axis(symmetric: Doubles) -> Doubles:
    """Return a covariance's first principal axis by power iteration, or a blend of those that are about as wide."""
    axis = np.empty(len(symmetric))
    for place in range(len(axis)):
        axis[place] = symmetric[place, place] * (1 + 0.618 * place % 1)  # at a right angle to no likely axis
    for _ in range(_MOST_ITERATIONS):
        before, axis = axis, normalise(times(symmetric, axis))
        if abs(dot(before, axis) - 1) < _SETTLED:
            break
    return axis


@kernel
def greatest(values: Doubles, n_values: int) -> Doubles:
    """Return the few greatest values, in falling order."""
    kept = np.full(min(n_values, len(values)), -np.inf)
    for value in values:
        if value > kept[-1]:
            place = len(kept) - 1
            while place and kept[place - 1] < value:
                kept[place] = kept[place - 1]
                place -= 1
            kept[place] = value
    return kept
