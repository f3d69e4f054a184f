"""Telling a valley from the shadow of a curved shape.

Seen from the side, a ring has two peaks and a valley between them. Seen in the plane of that line and the widest
direction across it, the ring is hollow, and its ridge runs through the "valley" at full height. A convex population
is never hollow, and between two real populations the ridge dips.

A thin shape that curves out of every plane is found by its chords in all dimensions. Only a deep valley cuts it.
"""

from typing import NamedTuple

import numpy as np

from ..algebra import Doubles, dot, flatten, normalise, times, widest_axis
from ..graph import Floats, Ints
from ..parallel import inline, kernel
from ..simd import LANES, bits, load, splat, store
from .cloud import Cloud, project
from .constants import BLUR_OF_PLANE, HOLLOW_DENSITY, HOLLOW_SHARE, RIDGE_DIP, RIDGE_MARGIN

_N_BINS, _BINS_PER_BLUR, _REACH = 96, 1.5, 6
_CHORDS = np.random.default_rng(0).random((2, 512))
_CHORDS_IN_SPACE = _CHORDS.reshape(-1, 2)[:128].copy()
# The factor gives a smoothed count the variance of a Poisson count.
_BELL = np.sqrt(2) * np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / _BINS_PER_BLUR) ** 2)


class Plane(NamedTuple):
    """The smoothed counts of cells in a plane, and each cell's place on that grid."""

    density: Floats
    along: Ints
    across: Ints


@kernel
def is_hollow(plane: Plane) -> bool:
    """Tell whether many chords between cells pass through nearly empty space."""
    (density, along, across), n_hollow = plane, 0
    for chord in range(_CHORDS.shape[1]):
        a, b = int(_CHORDS[0, chord] * len(along)), int(_CHORDS[1, chord] * len(along))
        ends = min(density[along[a], across[a]], density[along[b], across[b]])
        n_hollow += density[(along[a] + along[b]) // 2, (across[a] + across[b]) // 2] + 1 < HOLLOW_DENSITY * ends
    return bool(n_hollow > HOLLOW_SHARE * _CHORDS.shape[1])


@kernel
def ridge_dips(plane: Plane, n_below: int) -> bool:
    """Tell whether the highest density on a cut after so many cells is surely well below the highest on either side."""
    counts = np.zeros(_N_BINS, np.int32)
    for own in plane.along:
        counts[own] += 1
    # The cut runs from the last cell of one side to the first of the other, which may be a wide gap.
    low = high = passed = 0
    for count in counts:
        passed += int(count)
        low, high = low + (passed < n_below), high + (passed <= n_below)
    low, high = min(max(low, 1), _N_BINS - 2), min(max(high, 1), _N_BINS - 2)
    saddle, before, after = np.inf, 0.0, 0.0
    for place in range(_N_BINS):
        ridge = 0.0
        for across in range(_N_BINS):
            ridge = max(ridge, plane.density[place, across])
        before, after = max(before, ridge * (place <= low)), max(after, ridge * (place >= high))
        saddle = min(saddle, ridge) if low - 1 <= place <= high + 1 else saddle
    return bool(np.sqrt(saddle) + RIDGE_MARGIN < RIDGE_DIP**0.5 * (np.sqrt(min(before, after)) - RIDGE_MARGIN))


@kernel
def _bins(cloud: Cloud, axis: Doubles, per_unit: float) -> Ints:
    positions, bins = project(cloud, axis), np.empty(cloud.n_cells, np.int32)
    for cell in range(len(bins)):
        bins[cell] = np.int32(min(max(positions[cell] * per_unit + _N_BINS / 2, 0.0), _N_BINS - 1.0))
    return bins


@inline
def _blur(values: Floats, stride: int, out: Floats, out_width: int, n_rows: int) -> None:
    """Sum up the bell over values that lie a stride apart, for the first columns of some rows."""
    for row in range(n_rows):
        for column in range(0, _N_BINS, LANES):
            sums = splat(0.0)
            for offset in range(len(_BELL)):
                sums = sums + load(values, row * values.shape[1] + column + offset * stride) * _BELL[offset]
            store(out, row * out_width + column, sums)


@kernel
def plane_of(cloud: Cloud, direction: Doubles) -> Plane:
    """Look at the cells in the plane of a direction and the widest direction across it."""
    line, flat = normalise(direction.copy()), cloud.covariance.copy()
    flatten(flat, line)
    other = widest_axis(flat)
    overlap = dot(line, other)  # none, unless all variance lies along the line
    for marker in range(len(other)):
        other[marker] -= overlap * line[marker]
    variance = dot(times(cloud.covariance, line), line) + dot(times(cloud.covariance, other), other)
    per_unit = _BINS_PER_BLUR / (BLUR_OF_PLANE * np.sqrt(variance)) if variance > 0 else 1.0
    along, across, size = _bins(cloud, line, per_unit), _bins(cloud, other, per_unit), _N_BINS + 2 * _REACH
    counts, blurred = np.zeros((size, size), np.float32), np.empty((size, _N_BINS), np.float32)
    for cell in range(cloud.n_cells):
        counts[along[cell] + _REACH, across[cell] + _REACH] += 1
    density = np.empty((_N_BINS, _N_BINS), np.float32)
    _blur(counts, np.int64(1), blurred, np.int64(_N_BINS), np.int64(size))
    _blur(blurred, np.int64(_N_BINS), density, np.int64(_N_BINS), np.int64(_N_BINS))
    return Plane(density, along, across)


@kernel
def is_thin_and_curved(cloud: Cloud, radii: Floats, rows: Ints) -> bool:
    """Tell whether many chords, in all dimensions, have fewer than two cells near their middle."""
    markers, n_hollow, variance = cloud.markers, 0, 0.0
    middle = np.empty(len(markers), np.float32)
    for each in cloud.variances:
        variance += each
    for chord in range(len(_CHORDS_IN_SPACE)):
        a, b = int(_CHORDS_IN_SPACE[chord, 0] * len(rows)), int(_CHORDS_IN_SPACE[chord, 1] * len(rows))
        square_reach = max(4.0 * max(radii[rows[a]], radii[rows[b]]) ** 2, BLUR_OF_PLANE**2 * variance)
        for marker in range(len(markers)):
            middle[marker] = (markers[marker, a] + markers[marker, b]) / 2
        n_near = 0
        for cell in range(0, len(rows), LANES):
            squares = splat(0.0)
            for marker in range(len(markers)):
                gap = load(markers, marker * markers.shape[1] + cell) - middle[marker]
                squares = squares + gap * gap
            near = bits(squares <= square_reach) & ((1 << min(LANES, len(rows) - cell)) - 1)
            n_near += (near != 0) + (near & (near - 1) != 0)
            if n_near >= 2:
                break
        n_hollow += n_near < 2
        if n_hollow > HOLLOW_SHARE * len(_CHORDS_IN_SPACE):
            return True
    return False
