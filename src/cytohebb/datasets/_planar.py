"""Convex and concave shapes in the plane, after section 4 of Lorimer et al. (2016)."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.arguments import check_seed
from ._truth import draw_gates, with_gates

# Turns points that are uniform in the unit square, given as two coordinates, into points x + iy of a region
Region = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.complex128]]


class _Shape(NamedTuple):
    share: float
    region: Region


def rings(n_cells: int = 8_000, *, noise: float = 0.03, random_state: int = 0) -> AnnData:
    """Simulate two concentric rings of equal, uniform density with a thin band of sparse noise between them.

    The design is that of section 4.1 of Lorimer et al. (2016). A method that prefers compact clusters cuts the outer
    ring into pieces, or joins it to the inner one.

    Parameters
    ----------
    n_cells
        The number of points, noise included.
    noise
        The fraction of the points that lies in the band. At the default it has a quarter of the rings' density.
    random_state
        The seed.

    Returns
    -------
    AnnData
        The coordinates in ``X`` and in ``obsm["X_plane"]``; the ring in ``obs["gate"]``, missing for noise.

    Examples
    --------
    >>> import cytohebb as ch
    >>> ch.datasets.rings(1_000).obs["gate"].value_counts().to_dict()
    {'outer ring': 628, 'inner ring': 342}
    """
    radii = {"inner ring": (1.0, 2.0), "outer ring": (2.25, 3.25)}
    layout = {name: _Shape(high**2 - low**2, partial(_arc, radii=(low, high))) for name, (low, high) in radii.items()}
    gates, plane = _scatter(n_cells, layout, partial(_arc, radii=(2.0, 2.25)), noise, random_state)
    return _assemble(gates, plane, {"x": plane.real, "y": plane.imag})


def shapes(n_cells: int = 12_000, *, n_dims: Literal[2, 8] = 2, noise: float = 0.03, random_state: int = 0) -> AnnData:
    """Simulate eight shapes of differing size and density on a background of uniform noise.

    The shapes are two interlocked spirals, a ring around a disc, a horseshoe that holds a small dense spot, a wave
    and a sparse patch. The design is that of section 4.2 of Lorimer et al. (2016); the layout is our own.

    Parameters
    ----------
    n_cells
        The number of points, noise included.
    n_dims
        2 for the plane, or 8 for its image under the paper's equation 2,
        (x, y) → (x + y, x - y, x², y², xy, x²y, xy², x³y²).
    noise
        The fraction of the points that is spread over the whole square from -1 to 1.
    random_state
        The seed. It gives the same plane for either ``n_dims``.

    Returns
    -------
    AnnData
        The coordinates in ``X``, the plane in ``obsm["X_plane"]`` and the shape in ``obs["gate"]``, missing for noise.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.shapes(n_dims=8)
    >>> adata.shape, adata.obsm["X_plane"].shape
    ((12000, 8), (12000, 2))
    """
    if n_dims not in (2, 8):
        raise ValueError(f"n_dims={n_dims!r} must be 2 (the plane) or 8 (the plane lifted by the paper's equation 2).")
    layout = {
        "spiral A": _Shape(17, partial(_spiral, center=-0.48 + 0.48j, start=0)),
        "spiral B": _Shape(17, partial(_spiral, center=-0.48 + 0.48j, start=0.5)),
        "ring": _Shape(22, partial(_arc, center=0.53 + 0.53j, radii=(0.3, 0.41))),
        "disc": _Shape(7, partial(_arc, center=0.53 + 0.53j, radii=(0, 0.17))),
        "horseshoe": _Shape(14, partial(_arc, center=-0.6 - 0.55j, radii=(0.21, 0.34), turns=(0.125, 0.875))),
        "dense spot": _Shape(2, partial(_arc, center=-0.6 - 0.55j, radii=(0, 0.04))),
        "wave": _Shape(16, _wave),
        "sparse patch": _Shape(5, partial(_box, low=0.05 - 0.95j, high=0.9 - 0.55j)),
    }
    gates, plane = _scatter(n_cells, layout, partial(_box, low=-1 - 1j, high=1 + 1j), noise, random_state)
    x, y = plane.real, plane.imag
    if n_dims == 2:
        return _assemble(gates, plane, {"x": x, "y": y})
    lifted = {"x+y": x + y, "x-y": x - y, "xx": x**2, "yy": y**2, "xy": x * y}
    lifted |= {"xxy": x**2 * y, "xyy": x * y**2, "xxxyy": x**3 * y**2}
    return _assemble(gates, plane, lifted)


def _scatter(
    n_cells: int, layout: Mapping[str, _Shape], background: Region, noise: float, random_state: int
) -> tuple[pd.Categorical, NDArray[np.complex128]]:
    """Draw each point's gate, and its place in that gate's region."""
    rng = np.random.default_rng(check_seed(random_state))
    gates = draw_gates(n_cells, {name: shape.share for name, shape in layout.items()}, noise, rng)
    plane = np.empty(n_cells, dtype=np.complex128)
    for code, region in enumerate([background, *(shape.region for shape in layout.values())], start=-1):
        members = gates.codes == code
        plane[members] = region(*rng.random((2, np.count_nonzero(members))))
    return gates, plane


def _assemble(gates: pd.Categorical, plane: NDArray[np.complex128], columns: Mapping[str, NDArray]) -> AnnData:
    adata = with_gates(columns, gates)
    adata.obsm["X_plane"] = np.stack([plane.real, plane.imag], axis=1, dtype=np.float32)
    return adata


def _arc(
    along: NDArray,
    across: NDArray,
    *,
    radii: tuple[float, float],
    center: complex = 0,
    turns: tuple[float, float] = (0, 1),
) -> NDArray[np.complex128]:
    # Area grows with the square of the radius, so that is what must be uniform
    radius = np.sqrt(np.interp(across, (0, 1), np.square(radii)))
    return center + radius * np.exp(2j * np.pi * np.interp(along, (0, 1), turns))


def _spiral(along: NDArray, across: NDArray, *, center: complex, start: float) -> NDArray[np.complex128]:
    pitch, width = 0.32, 0.07
    midline = np.sqrt(np.interp(along, (0, 1), np.square((0.09, 0.43))))
    return center + (midline + width * (across - 0.5)) * np.exp(2j * np.pi * (start + midline / pitch))


def _wave(along: NDArray, across: NDArray) -> NDArray[np.complex128]:
    return -0.1 + 1.05 * along + 1j * (-0.27 + 0.1 * np.sin(4 * np.pi * along) + 0.12 * across)


def _box(along: NDArray, across: NDArray, *, low: complex, high: complex) -> NDArray[np.complex128]:
    return low + (high - low).real * along + 1j * (high - low).imag * across
