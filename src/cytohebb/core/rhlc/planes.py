"""The plane between the two sides of a split, in the values as they were given."""

from typing import NamedTuple

import numpy as np

from ..algebra import Doubles
from ..graph import Floats
from .cloud import cloud_of, contrast_of, discriminant

# A plane on fewer markers is easier to read, and may put this much more of the cells on the wrong side.
_PRICE_OF_A_MARKER = 0.01
_PLAIN_EFFECT = 3.0  # standard deviations


class Boundary(NamedTuple):
    """The high side lies above the threshold along the direction. That holds for this mean share of the two sides."""

    direction: Floats
    threshold: float
    agreement: float


def place_boundary(high: Floats, low: Floats, lines: Doubles) -> Boundary:
    """Return the best boundary along any of these directions."""
    directions = lines.astype(np.float32)
    positions = directions @ np.vstack([high, low]).T
    order = np.argsort(positions, axis=1)
    positions = np.take_along_axis(positions, order, axis=1)
    rises = np.where(order < len(high), -0.5 / len(high), 0.5 / len(low))
    agreements = np.where(np.diff(positions) > 0, 0.5 + rises.cumsum(axis=1)[:, :-1], 0)
    prices = _PRICE_OF_A_MARKER * np.count_nonzero(directions, axis=1)[:, None].clip(max=4)
    line, place = np.unravel_index((agreements - prices).argmax(), agreements.shape)
    return Boundary(directions[line], float(positions[line, place : place + 2].mean()), float(agreements[line, place]))


def fit_boundary(high: Floats, low: Floats, scale: float) -> Boundary:
    """Find a boundary between two samples of cells: on one marker, on a few, or on all that take part."""
    cloud = cloud_of(np.vstack([high, low]), np.arange(len(high) + len(low), dtype=np.int32))
    contrast = contrast_of(cloud, (np.arange(cloud.markers.shape[1]) < len(high)).astype(np.float32))
    differences = high.mean(axis=0, dtype=np.float64) - low.mean(axis=0, dtype=np.float64) + 1e-30
    effects = differences / np.sqrt(contrast.variances + 1e-4 * scale**2)
    ranks = np.argsort(np.argsort(-np.abs(effects)))
    subsets = np.array([ranks == 0, ranks == 1, ranks < 2, ranks < 3, ranks >= 0])
    if min(effects.max(), -effects.min()) > max(_PLAIN_EFFECT, np.abs(effects).max() / 2):
        # "CD4 against CD8" says more than either marker alone.
        subsets[:2] = (effects == effects.max()) | (effects == effects.min())
    subsets = subsets[subsets.any(axis=1)]
    lines = [discriminant(cloud, contrast._replace(differences=differences * subset), scale) for subset in subsets]
    return place_boundary(high, low, np.array(lines))
