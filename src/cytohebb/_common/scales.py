"""The way between a channel's original units and its transformed values."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from . import history


class Scale(NamedTuple):
    """A transform and its inverse."""

    forward: Callable[[NDArray[np.floating]], NDArray[np.floating]]
    inverse: Callable[[NDArray[np.floating]], NDArray[np.floating]]


def arcsinh_scale(cofactor: float) -> Scale:
    """Return ``arcsinh(x / cofactor)`` and its inverse."""
    return Scale(lambda x: np.arcsinh(x / cofactor), lambda y: np.sinh(y) * cofactor)


def find_scale(adata: AnnData, column: int, layer: str | None = None) -> Scale | None:
    """Return the transform that we applied to a channel, or None if these values have had none of ours."""
    name, _, arguments = history.recorded_transforms(adata)[column].partition("(")
    if name not in ("arcsinh", "logicle") or history.inspect_values(adata, layer)[0][column]:
        return None
    params = {key: float(value) for key, value in re.findall(r"(\w+)=([^,)]+)", arguments)}
    if name == "arcsinh":
        return arcsinh_scale(**params)
    from flowutils import transforms

    return Scale(
        lambda x: transforms.logicle(x.astype(np.float64), None, **params),
        lambda y: transforms.logicle_inverse(y.astype(np.float64), None, **params),
    )
