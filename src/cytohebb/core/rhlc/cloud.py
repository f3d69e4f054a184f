"""The cells of one cluster, and which markers matter within it. A cut takes one call, so all of this is compiled."""

from typing import Any, NamedTuple

import numpy as np

from ..algebra import TINY, Doubles, flatten, greatest, invert, normalise, times, widest_axis
from ..graph import Floats, Ints
from ..parallel import inline, kernel
from ..simd import LANES, load, splat, store, total, where
from . import constants

# Sums run over this many cells in float32, and they stay in the cache while all markers are compared.
_RUN = 1024


class Cloud(NamedTuple):
    """Cells as markers x cells, centred. Rows are filled up with zeros to whole vectors, as are positions and sides."""

    markers: Floats
    n_cells: int
    centre: Doubles
    covariance: Doubles
    variances: Doubles


class Contrast(NamedTuple):
    """How the two sides of a division differ, and the share of the cells on one."""

    differences: Doubles  # of each marker's means, shrunk to 0 where chance explains them
    variances: Doubles  # of each marker, averaged over the two sides
    share: float


def some(rows: Ints, n_rows: int) -> Ints:
    """Return up to this many rows, evenly spaced."""
    return rows[:: len(rows) // n_rows + 1].copy()


@inline
def _add_products(markers: Floats, row: int, first: int, start: int, stop: int, sums: Doubles) -> None:
    """Add a row's products with four rows from the first on, which share its loads."""
    width, second, third, fourth = markers.shape[1], min(first + 1, row), min(first + 2, row), min(first + 3, row)
    a = b = c = d = splat(0.0)
    for cell in range(start, stop, LANES):
        values = load(markers, row * width + cell)
        a, b = a + values * load(markers, first * width + cell), b + values * load(markers, second * width + cell)
        c, d = c + values * load(markers, third * width + cell), d + values * load(markers, fourth * width + cell)
    for offset, products in enumerate((total(a), total(b), total(c), total(d))):
        if first + offset <= row:
            sums[row, first + offset] += products


@kernel
def cloud_of(points: Floats, rows: Ints) -> Cloud:
    """Gather some rows."""
    n_cells, n_markers = len(rows), points.shape[1]
    width = (-(-n_cells // LANES) | 1) * LANES  # an odd number of vectors, or the rows would compete for the cache
    markers, centre = np.empty((n_markers, width), np.float32), np.zeros(n_markers)
    # A vector of cells at a time, so that their rows come from memory together. The first cell fills up.
    own = np.empty(LANES, np.uint32)
    for first in range(0, width, LANES):
        for lane in range(LANES):
            own[lane] = rows[first + lane if first + lane < n_cells else 0]
        for marker in range(n_markers):
            for lane in range(LANES):
                markers[marker, np.uint64(first + lane)] = points[own[lane], marker]
    for marker in range(n_markers):
        origin, sums = markers[marker, 0], splat(0.0)
        for cell in range(0, width, LANES):
            sums = sums + (load(markers, marker * width + cell) - origin)
        centre[marker] = np.float32(origin + total(sums) / n_cells)
        for cell in range(n_cells, width):
            markers[marker, cell] = centre[marker]
    covariance, variances = np.zeros((n_markers, n_markers)), np.empty(n_markers)
    for start in range(0, width, _RUN):
        stop = min(start + _RUN, width)
        for marker in range(n_markers):
            for place in range(marker * width + start, marker * width + stop, LANES):
                store(markers, place, load(markers, place) - centre[marker])
            for first in range(0, marker + 1, 4):
                _add_products(markers, marker, first, start, stop, covariance)
    for marker in range(n_markers):
        for other in range(marker + 1):
            covariance[marker, other] = covariance[other, marker] = covariance[marker, other] / n_cells
        variances[marker] = covariance[marker, marker] + TINY
    return Cloud(markers, n_cells, centre, covariance, variances)


@kernel
def widest(variances: Doubles, n_markers: int) -> float:
    """Return the mean variance of the few widest markers, skipping NaN. Unlike the total, it ignores a panel's size."""
    summed = n_found = 0.0
    for variance in greatest(variances, n_markers):
        if variance >= 0:
            summed, n_found = summed + variance, n_found + 1
    return summed / max(n_found, 1.0) + TINY


@inline
def _scaled_covariance(cloud: Cloud, factors: Doubles) -> Doubles:
    scaled = np.empty(cloud.covariance.shape)
    for row in range(len(factors)):
        for column in range(len(factors)):
            scaled[row, column] = cloud.covariance[row, column] * factors[row] * factors[column]
    return scaled


@kernel
def relevance(cloud: Cloud) -> Doubles:
    """Return the share of each marker's variance that the other markers predict, beyond chance."""
    shares = np.empty(len(cloud.centre))
    for marker in range(len(shares)):
        shares[marker] = 1 / np.sqrt(cloud.variances[marker])
    correlations = _scaled_covariance(cloud, shares)
    for marker in range(len(shares)):
        correlations[marker, marker] = 1.001
    inverse = invert(correlations)
    for marker in range(len(shares)):
        shares[marker] = max(1 - 1 / inverse[marker, marker] - 2 * len(shares) / cloud.n_cells, 0.0)
    return shares


@inline
def main_axes(cloud: Cloud, axes: Doubles) -> None:
    """Fill in the first principal axes, with each marker weighed by its relevance."""
    weights = relevance(cloud)
    for marker in range(len(weights)):
        weights[marker] **= 0.25
    weighted = _scaled_covariance(cloud, weights)
    for number in range(min(len(axes), len(weights))):
        axis = widest_axis(weighted)
        flatten(weighted, axis)
        for marker in range(len(weights)):
            axes[number, marker] = axis[marker] * weights[marker]
        normalise(axes[number])


@kernel
def project(cloud: Cloud, direction: Doubles) -> Floats:
    """Return the cells' positions along a direction."""
    positions = np.zeros(cloud.markers.shape[1], np.float32)
    for marker in range(len(direction)):
        factor = direction[marker]
        if factor:
            for cell in range(0, len(positions), LANES):
                values = load(cloud.markers, marker * len(positions) + cell)
                store(positions, cell, load(positions, cell) + values * factor)
    return positions


@inline
def side_above(cloud: Cloud, positions: Floats, threshold: float) -> Floats:
    """Turn positions into 1 above a threshold and 0 elsewhere, in place."""
    for cell in range(0, len(positions), LANES):
        store(positions, cell, where(splat(threshold) < load(positions, cell), splat(1.0), splat(0.0)))
    for cell in range(cloud.n_cells, len(positions)):
        positions[cell] = 0
    return positions


@kernel
def _leading(cloud: Cloud, positions: Floats, n_cells: int) -> Floats:
    """Turn positions into the side of the few highest."""
    values = np.empty(cloud.n_cells)
    for cell in range(cloud.n_cells):
        values[cell] = positions[cell]
    return side_above(cloud, positions, np.nextafter(np.float32(greatest(values, n_cells)[-1]), np.float32(-np.inf)))


@inline
def farthest(cloud: Cloud, n_cells: int) -> Floats:
    """Return the side of the cells farthest from the centre."""
    squares, usual = np.zeros(cloud.markers.shape[1], np.float32), 0.0
    for variance in cloud.variances:
        usual += variance / len(cloud.variances)
    for marker in range(len(cloud.variances)):
        weight = 1 / (cloud.variances[marker] + usual)
        for cell in range(0, len(squares), LANES):
            values = load(cloud.markers, marker * len(squares) + cell)
            store(squares, cell, load(squares, cell) + values * values * weight)
    return _leading(cloud, squares, n_cells)


@kernel
def moments(cloud: Cloud, side: Floats) -> Any:
    """Return a side's sums of each marker and of its square, and its number of cells, all over the cloud's."""
    sums, squares, n_inside = np.zeros(len(cloud.centre)), np.zeros(len(cloud.centre)), 0.0
    for start in range(0, len(side), _RUN):
        stop = min(start + _RUN, len(side))
        for marker in range(len(sums)):
            first = second = count = splat(0.0)
            for cell in range(start, stop, LANES):
                inside = load(side, cell)
                values = load(cloud.markers, marker * len(side) + cell) * inside
                first, second, count = first + values, second + values * values, count + inside
            sums[marker] += total(first) / cloud.n_cells
            squares[marker] += total(second) / cloud.n_cells
            n_inside += 0.0 if marker else total(count)
    return sums, squares, n_inside / cloud.n_cells


@inline
def towards(cloud: Cloud, outstanding: Floats) -> Doubles:
    """Return the direction in which these cells lie, in all markers, as the half that lie farthest show it.

    A rare population that differs a little in many markers differs surely in none.
    """
    sums, _, share = moments(cloud, outstanding)
    leading = _leading(cloud, project(cloud, sums), int(share * cloud.n_cells + 0.5) // 2 + 1)
    return normalise(moments(cloud, leading)[0])


@kernel
def contrast_of(cloud: Cloud, side: Floats) -> Contrast:
    """Compare the cells of a side with the rest."""
    differences, variances, share = moments(cloud, side)
    one = min(max(share, 1e-9), 1 - 1e-9)
    other = 1 - one
    for marker in range(len(differences)):
        summed, squares, whole = differences[marker], variances[marker], cloud.variances[marker]
        variance = squares / one - (summed / one) ** 2 + (whole - squares) / other - (summed / other) ** 2
        square_z = summed**2 * cloud.n_cells / (one * other * whole)
        differences[marker] = summed / (one * other) * max(1 - constants.LEAST_Z**2 / (square_z + TINY), 0.0)
        variances[marker] = max(variance / 2, TINY)
    return Contrast(differences, variances, one)


@kernel
def discriminant(cloud: Cloud, contrast: Contrast, scale: float) -> Doubles:
    """Return the direction that best tells a side from the rest, in the markers that take part."""
    differences, variances, _ = contrast
    effects, used, largest = np.empty(len(variances)), np.empty(len(variances), np.int64), 0.0
    for marker in range(len(effects)):
        effects[marker] = abs(differences[marker]) / np.sqrt(variances[marker] + (constants.BLUR_OF_SCALE * scale) ** 2)
        largest = max(largest, effects[marker])
    n_used, within, whole = 0, 0.0, 0.0
    for marker in range(len(effects)):
        if effects[marker] > constants.LEAST_PART * largest:
            used[n_used] = marker
            n_used, within, whole = n_used + 1, within + variances[marker], max(whole, cloud.variances[marker])
    shrunk, wanted, direction = np.empty((n_used, n_used)), np.empty(n_used), np.zeros(len(effects))
    for row in range(n_used):
        for column in range(n_used):
            shrunk[row, column] = cloud.covariance[used[row], used[column]]
        shrunk[row, row] += constants.SHRINKAGE * within / n_used + 1e-6 * whole
        wanted[row] = differences[used[row]]
    for row, weight in enumerate(times(invert(shrunk), wanted)):
        direction[used[row]] = weight
    return normalise(direction)


@kernel
def divide(points: Floats, rows: Ints, direction: Doubles, threshold: float) -> tuple[Ints, Ints]:
    """Return the rows up to a threshold along a direction, and those above it."""
    used, n_used = np.empty(len(direction), np.uint32), 0
    for marker in range(len(direction)):
        used[n_used] = marker
        n_used += direction[marker] != 0
    low, high, n_high = np.empty_like(rows), np.empty_like(rows), 0
    for place in range(len(rows)):
        position = 0.0
        for number in range(n_used):
            position += direction[used[number]] * points[np.uint32(rows[place]), used[number]]
        low[place - n_high] = high[n_high] = rows[place]
        n_high += position > threshold
    return low[: len(rows) - n_high].copy(), high[:n_high].copy()
