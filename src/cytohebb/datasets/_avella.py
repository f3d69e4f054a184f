"""Linked curves and bit patterns, after Avella et al. (2021)."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.arguments import check_seed
from ._truth import draw_gates, with_gates

_RUN_LENGTHS = (8, 10, 12, 14, 16)


def knots(n_cells: int = 900, *, noise: float = 0.0, random_state: int = 0) -> AnnData:
    """Simulate three closed curves in five dimensions, each linked with both others in the first three.

    The curves wind around one torus, so they share their centre and no plane parts them. The design is that of Avella
    et al. (2021); the curves are our own.

    Parameters
    ----------
    n_cells
        The number of points, noise included.
    noise
        The fraction of the points that is spread over the box around the curves.
    random_state
        The seed.

    Returns
    -------
    AnnData
        The coordinates in ``X``, and the curve in ``obs["gate"]``, missing for noise.

    Examples
    --------
    >>> import cytohebb as ch
    >>> ch.datasets.knots().obs["gate"].value_counts().to_dict()
    {'curve A': 300, 'curve B': 300, 'curve C': 300}
    """
    rng = np.random.default_rng(check_seed(random_state))
    gates = draw_gates(n_cells, dict.fromkeys(["curve A", "curve B", "curve C"], 1), noise, rng)
    bounds = np.array([3, 3, 1, 1, 1])
    points = rng.uniform(-bounds, bounds, (n_cells, 5))
    for curve in range(3):
        members = np.flatnonzero(gates.codes == curve)
        # One point in each equal stretch, so that chance leaves no gap in the curve
        around = 2 * np.pi * (rng.permutation(len(members)) + rng.random(len(members))) / len(members)
        through = around + 2 * np.pi * curve / 3
        radius = 2 + np.cos(through)
        path = [radius * np.cos(around), radius * np.sin(around), np.sin(through)]
        path += [np.cos(2 * around), np.sin(3 * around)]
        points[members] = rng.normal(np.transpose(path), 0.05)
    return _assemble(points, gates, "x")


def bit_patterns(
    n_cells: int = 600, *, n_dims: Literal[5, 36] = 36, noise: float = 0.0, random_state: int = 0
) -> AnnData:
    """Simulate rows of random bits in which each label fixes one run of bits, after Avella et al. (2021).

    Parameters
    ----------
    n_cells
        The number of rows, noise included.
    n_dims
        With 36 bits, five labels fix runs of 8, 10, 12, 14 and 16 bits, at random places. With 5 bits, three labels
        fix the first three bits, each in its own way, which leaves 12 distinct rows.
    noise
        The fraction of the rows in which no bit is fixed.
    random_state
        The seed. It also draws the runs.

    Returns
    -------
    AnnData
        Zeros and ones in ``X``, and the label in ``obs["gate"]``, missing for noise. A label spells out its run, with
        a dot for each random bit.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.bit_patterns(n_dims=5)
    >>> adata.shape, adata.obs["gate"].nunique()
    ((600, 5), 3)
    """
    if n_dims not in (5, 36):
        raise ValueError(f"n_dims={n_dims!r} must be 5 (three labels) or 36 (five labels).")
    rng = np.random.default_rng(check_seed(random_state))
    if n_dims == 5:
        patterns = [f"{number:03b}.." for number in rng.choice(8, 3, replace=False)]
    else:
        runs = [f"{rng.integers(2**length):0{length}b}" for length in _RUN_LENGTHS]
        patterns = [("." * int(rng.integers(n_dims - len(run) + 1)) + run).ljust(n_dims, ".") for run in runs]
    gates = draw_gates(n_cells, dict.fromkeys(patterns, 1), noise, rng)
    bits = rng.integers(2, size=(n_cells, n_dims), dtype=np.int8)
    for label, pattern in enumerate(patterns):
        symbols = np.array(list(pattern))
        bits[np.ix_(gates.codes == label, symbols != ".")] = symbols[symbols != "."] == "1"
    return _assemble(bits, gates, "bit")


def _assemble(values: NDArray[np.number], gates: pd.Categorical, prefix: str) -> AnnData:
    return with_gates({f"{prefix}{number}": column for number, column in enumerate(values.T, start=1)}, gates)
