"""The repulsion of t-SNE on a mesh, in linear time.

The potential φ(y) = Σ_j 1 / (1 + |y - y_j|²) holds both sums that are needed: Z = Σ_i (φ(y_i) - 1), and
Σ_j w_ij² (y_i - y_j) = -½ ∇φ(y_i). So one convolution does. Points are spread over the mesh with cubic B-splines, and φ
and its slope are read back with the same splines.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..parallel import Workers, inline, kernel
from .forces import Floats

# The spectrum of w falls as exp(-frequency), so this spacing loses about exp(-2π) of it.
_SPACING = 0.5
_FEWEST_NODES = 64
_MOST_NODES = 2048
# In a smaller map w is 1 to within 0.5%, and the slope of φ would drown in the rounding of φ.
_SMALLEST_SPAN = 0.05


@inline
def _spline(coordinate: float, low: float, spacing: float) -> Any:
    """Return the first of the four nodes around a coordinate, their weights, and the slopes of those."""
    position = (coordinate - low) / spacing
    node = np.uint64(position)
    t = position - node
    s = 1.0 - t
    weights = (s * s * s / 6, t * t * (t / 2 - 1) + 2 / 3, s * s * (s / 2 - 1) + 2 / 3, t * t * t / 6)
    return node, weights, (-s * s / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t * t / 2)


@kernel
def _spread(rows: Floats, low: NDArray[np.float64], spacing: float, n_points: int, density: Floats) -> None:
    for point in range(n_points):
        row, across, _ = _spline(rows[0, point], low[0], spacing)
        column, along, _ = _spline(rows[1, point], low[1], spacing)
        for i in range(4):
            for j in range(4):
                density[row + np.uint64(i), column + np.uint64(j)] += np.float32(across[i] * along[j])


@kernel
def _read(
    start: int,
    stop: int,
    rows: Floats,
    low: NDArray[np.float64],
    spacing: float,
    potential: Floats,
    pushes: NDArray[np.float64],
) -> float:
    share = 0.0
    for point in range(start, stop):
        row, across, across_slopes = _spline(rows[0, point], low[0], spacing)
        column, along, along_slopes = _spline(rows[1, point], low[1], spacing)
        value = slope_x = slope_y = 0.0
        for i in range(4):
            in_row = slope_in_row = 0.0
            for j in range(4):
                node = potential[row + np.uint64(i), column + np.uint64(j)]
                in_row += along[j] * node
                slope_in_row += along_slopes[j] * node
            value += across[i] * in_row
            slope_x += across_slopes[i] * in_row
            slope_y += across[i] * slope_in_row
        pushes[point, 0], pushes[point, 1] = -slope_x / (2 * spacing), -slope_y / (2 * spacing)
        share += value - 1.0
    return share


def spectrum(period: int, spacing: float) -> Floats:
    """Return the Fourier transform of w on a mesh, divided by the blur that spreading and reading add."""
    from scipy import fft

    squares = np.square(fft.fftfreq(period) * period * spacing)
    blur = np.square((2 + np.cos(2 * np.pi * fft.fftfreq(period))) / 3)
    transform = fft.rfft2(1 / (1 + squares[:, None] + squares)).real
    return (transform / blur[:, None] / blur[: transform.shape[1]]).astype(np.float32)


def repel_on_mesh(
    rows: Floats, pushes: NDArray[np.float64], spectrum_of: Callable[[int, float], Floats], workers: Workers
) -> float:
    """Write Σ_j w_ij² (y_i - y_j) and return Z. ``spectrum_of`` is `spectrum`, which the caller may cache."""
    from scipy import fft

    n_points = len(pushes)
    low = rows[:, :n_points].min(axis=1).astype(np.float64)
    span = float((rows[:, :n_points].max(axis=1) - low).max())
    if span < _SMALLEST_SPAN:
        points = rows[:, :n_points]
        pushes[:] = n_points * (points - points.mean(axis=1, keepdims=True)).T
        return n_points * (n_points - 1.0)
    # Powers of two, and sizes in steps, so that one spectrum serves many iterations.
    wanted = max(min(_SPACING, max(span, 1.0) / _FEWEST_NODES), span / _MOST_NODES)
    spacing = 2.0 ** np.ceil(np.log2(wanted))
    n_nodes = 16 * fft.next_fast_len(int(span / spacing + 8) // 16 + 1, real=True)
    density = np.zeros((n_nodes, n_nodes), np.float32)
    _spread(rows, low, spacing, n_points, density)

    # Twice the size keeps the convolution from wrapping around. Going axis by axis skips the rows of padding.
    period = 2 * n_nodes
    waves = fft.fft(fft.rfft(density, period, axis=1), period, axis=0)
    waves *= spectrum_of(period, spacing)
    potential = fft.irfft(fft.ifft(waves, axis=0, overwrite_x=True)[:n_nodes], period, axis=1)
    return sum(workers.over(_read, n_points, rows, low, spacing, potential, pushes))
