"""Telling a valley from the shadow of a curved shape.

Seen from the side, a ring has two peaks and a valley between them. Seen in the plane of that line and the widest
direction across it, the ring is hollow, and its ridge runs through the "valley" at full height. A convex population
is never hollow, and between two real populations the ridge dips.

A thin shape that curves out of every plane is found by its chords in all dimensions. Only a deep valley cuts it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from ..parallel import kernel
from .constants import BLUR_OF_PLANE, HOLLOW_DENSITY, HOLLOW_SHARE, RIDGE_DIP, RIDGE_MARGIN

_N_BINS, _BINS_PER_BLUR = 96, 1.5
_CHORDS, _N_CHORDS_IN_SPACE = np.random.default_rng(0).random((2, 512)), 128

_BELL = np.exp(-0.5 * (np.subtract.outer(np.arange(_N_BINS), np.arange(_N_BINS)) / _BINS_PER_BLUR) ** 2)
_BELL *= np.sqrt(2)  # gives a smoothed count the variance of a Poisson count


class Plane(NamedTuple):
    """The smoothed counts of cells in a plane, and each cell's place on that grid."""

    density: NDArray[np.float64]
    along: NDArray[np.intp]
    across: NDArray[np.intp]

    def is_hollow(self) -> bool:
        """Tell whether many chords between cells pass through nearly empty space."""
        a, b = (_CHORDS * len(self.along)).astype(np.intp)
        ends = np.minimum(*(self.density[self.along[end], self.across[end]] for end in (a, b)))
        middles = self.density[(self.along[a] + self.along[b]) // 2, (self.across[a] + self.across[b]) // 2]
        return bool(np.mean(middles + 1 < HOLLOW_DENSITY * ends) > HOLLOW_SHARE)

    def ridge_dips(self, side: NDArray[np.bool_]) -> bool:
        """Tell whether the highest density on a cut is surely well below the highest on either side."""
        ridge = np.sqrt(self.density.max(axis=1))
        # The cut runs from the last cell of one side to the first of the other, which may be a wide gap.
        n_below = len(side) - side.sum()
        low, high = np.searchsorted(np.cumsum(np.bincount(self.along)), [n_below, n_below + 1]).clip(1, _N_BINS - 2)
        saddle, peak = ridge[low - 1 : high + 2].min(), min(ridge[: low + 1].max(), ridge[high:].max())
        return bool(saddle + RIDGE_MARGIN < RIDGE_DIP**0.5 * (peak - RIDGE_MARGIN))


def plane_of(markers: Floats, covariance: NDArray[np.float64], direction: Floats) -> Plane:
    """Look at centred cells (markers x cells) in the plane of a direction and the widest direction across it."""
    line = direction / (np.linalg.norm(direction.astype(np.float64)) or 1)
    flatten = np.eye(len(line)) - np.outer(line, line)
    axes = np.stack([line, flatten @ np.linalg.eigh(flatten @ covariance @ flatten)[1][:, -1]])
    bin_width = BLUR_OF_PLANE * np.sqrt(np.trace(axes @ covariance @ axes.T)) / _BINS_PER_BLUR or 1
    along, across = ((axes / bin_width).astype(np.float32) @ markers + _N_BINS / 2).clip(0, _N_BINS - 1).astype(np.intp)
    counts = np.bincount(along * _N_BINS + across, minlength=_N_BINS**2).reshape(_N_BINS, _N_BINS)
    return Plane(_BELL @ counts.astype(np.float64) @ _BELL, along, across)


@kernel
def _count_hollow(points: Floats, reach: Floats, chords: NDArray[np.int64], enough: int) -> int:
    """Count the chords whose middle has fewer than two cells within the reach of its ends."""
    n_hollow = 0
    for chord in range(len(chords)):
        a, b = chords[chord, 0], chords[chord, 1]
        square_radius, n_near = max(reach[a], reach[b]) ** 2, 0
        for cell in range(len(points)):
            square = np.float32(0)
            for marker in range(points.shape[1]):
                gap = points[cell, marker] - (points[a, marker] + points[b, marker]) * np.float32(0.5)
                square += gap * gap
                if square > square_radius:
                    break
            n_near += square <= square_radius
            if n_near == 2:
                break
        n_hollow += n_near < 2
        if n_hollow > enough:
            break
    return n_hollow


def is_thin_and_curved(points: Floats, radii: Floats, spread: float) -> bool:
    """Tell whether many chords between cells pass through empty space, in all dimensions."""
    chords = (_CHORDS.reshape(-1, 2)[:_N_CHORDS_IN_SPACE] * len(points)).astype(np.int64)
    reach, allowed = np.maximum(2 * radii, np.float32(BLUR_OF_PLANE * spread)), int(HOLLOW_SHARE * len(chords))
    return bool(_count_hollow(points, reach, chords, allowed) > allowed)
