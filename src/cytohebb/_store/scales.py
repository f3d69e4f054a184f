"""The way between a channel's original units and its transformed values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .ranges import transformed_by_us
from .record import PARAMETERS, transform_parameters


class Scale(NamedTuple):
    """A transform and its inverse."""

    forward: Callable[[NDArray[np.floating]], NDArray[np.floating]]
    inverse: Callable[[NDArray[np.floating]], NDArray[np.floating]]


def arcsinh_scale(cofactor: float) -> Scale:
    """Return ``arcsinh(x / cofactor)`` and its inverse."""
    return Scale(lambda x: np.arcsinh(x / cofactor), lambda y: np.sinh(y) * cofactor)


def find_scale(adata: AnnData, column: int, layer: str | None = None) -> Scale | None:
    """Return the transform that we applied to a channel, or None if these values have had none of ours."""
    if not transformed_by_us(adata, layer)[column]:
        return None
    recorded = transform_parameters(adata).iloc[column]
    if recorded["arcsinh_cofactor"] > 0:
        return arcsinh_scale(float(recorded["arcsinh_cofactor"]))
    params = {name: recorded[f"logicle_{name}"] for name in PARAMETERS["logicle"]}
    from flowutils import transforms

    return Scale(
        lambda x: transforms.logicle(x.astype(np.float64), None, **params),
        lambda y: transforms.logicle_inverse(y.astype(np.float64), None, **params),
    )
