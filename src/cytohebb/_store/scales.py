"""The way between a channel's original units and its transformed values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.layers import dense_block
from . import ranges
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
    if not ranges.transformed_by_us(adata, layer)[column]:
        return None
    return _scale_of(transform_parameters(adata).iloc[column])


def _scale_of(recorded: pd.Series) -> Scale:
    if recorded["arcsinh_cofactor"] > 0:
        return arcsinh_scale(float(recorded["arcsinh_cofactor"]))
    params = {name: recorded[f"logicle_{name}"] for name in PARAMETERS["logicle"]}
    from flowutils import transforms

    return Scale(
        lambda x: transforms.logicle(x.astype(np.float64), None, **params),
        lambda y: transforms.logicle_inverse(y.astype(np.float64), None, **params),
    )


class Linear:
    """The channels in their original units, as far as there is a way back to them."""

    def __init__(self, adata: AnnData) -> None:
        self.adata = adata
        ours, transformed = ranges.transformed_by_us(adata), ranges.are_transformed(adata)
        recorded = transform_parameters(adata) if ours.any() else pd.DataFrame()
        self._scales = {column: _scale_of(recorded.iloc[column]) for column in np.flatnonzero(ours).tolist()}
        by_others = transformed & ~ours
        self._from_raw = by_others & ranges.changed_since_read(adata) if by_others.any() else by_others
        self.is_lost = by_others & ~self._from_raw  # they were transformed before they were read, or declared ready

    def values(self, columns: Sequence[int], rows: NDArray[np.intp] | None = None) -> NDArray[np.float32]:
        """Return some channels of some events, or of all."""
        block = dense_block(self.adata.X, rows, columns)
        for place, column in enumerate(columns):
            if column in self._scales:
                block[:, place] = self._scales[column].inverse(block[:, place])
            elif self._from_raw[column]:
                block[:, [place]] = dense_block(ranges.values_as_read(self.adata), rows, [column])
        return block
