"""A first look at all cells: their scale, and each marker's threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats
from ..knn import in_safe_units, safe_centre
from ..parallel import Workers
from . import constants
from .cloud import Cloud, widest
from .cuts import SAMPLE, Cells, local_scale
from .ties import find_ceilings, widen_piles
from .valleys import Doubles, deepest_valleys

_DEPTH = 6


class Frame(NamedTuple):
    """How points stand to the values that they came from, and their scale and ceilings before any ties are spread."""

    unit: float
    centre: NDArray[np.floating]
    scale: float
    ceilings: Floats


def in_frame(values: NDArray[np.floating]) -> tuple[Floats, Frame]:
    """Return a copy of the values to work on, and its frame."""
    points, unit = in_safe_units(values)
    scale = scale_of(points)
    return points, Frame(unit, safe_centre(values), scale, find_ceilings(points, scale))


def rein_in(points: Floats) -> None:
    """Pull in the few wildest cells, whose variance would otherwise blur every profile."""
    offsets = points - np.median(points[:: len(points) // 1000 + 1], axis=0)
    lengths, few = np.sqrt(np.einsum("cm,cm->c", offsets, offsets)), constants.SMALLEST_SIDE
    limit = 2 * np.partition(lengths, -few)[-few] if len(points) > few else np.inf
    wild = lengths > limit
    points[wild] += offsets[wild] * (limit / lengths[wild, None] - 1)


def scale_of(points: Floats) -> float:
    """Return the standard deviation of the widest markers, which sets the unit of blur and of distance."""
    sample = points[:: len(points) // SAMPLE + 1].astype(np.float64)
    return float(np.sqrt(widest(sample.clip(*np.quantile(sample, [0.001, 0.999], axis=0)).var(axis=0), 2)))


def find_thresholds(points: Floats, scale: float, related: NDArray[np.bool_]) -> Doubles:
    """Gate by single markers for a few levels, and return the median place of each marker's clear dips, or NaN."""
    places, evidence, waiting = [], [], [(np.arange(len(points)), 1)]
    while waiting:
        rows, depth = waiting.pop()
        cloud = Cloud(points[rows[:: len(rows) // (2 * SAMPLE) + 1]])
        _, at, dips = deepest_valleys(cloud.markers, cloud.variances, local_scale(cloud.variances, scale), related)
        n_above = (cloud.markers > at[:, None].astype(np.float32)).sum(axis=1)
        places.append(at + cloud.centre)
        evidence.append(
            np.maximum(constants.CLEAR_DIP - dips, 0) * np.sqrt(np.minimum(n_above, cloud.n_cells - n_above))
        )
        if depth < _DEPTH and evidence[-1].any():
            marker = evidence[-1].argmax()
            above = points[rows, marker] > places[-1][marker]
            waiting += [(rows[above], depth + 1), (rows[~above], depth + 1)]
    order = np.argsort(places, axis=0)
    sums = np.take_along_axis(np.array(evidence), order, axis=0).cumsum(axis=0)
    medians = np.sort(places, axis=0)[(sums >= sums[-1] / 2).argmax(axis=0), np.arange(points.shape[1])]
    return np.where(sums[-1] > constants.LEAST_EVIDENCE, medians, np.nan)


def prepare(points: Floats, frame: Frame, radii: Floats, workers: Workers) -> Cells:
    """Make untied points ready to be cut, in place."""
    widen_piles(points, (-frame.centre / frame.unit).astype(np.float32), frame.ceilings, frame.scale, workers)
    rein_in(points)
    sample = points[:: len(points) // (8 * SAMPLE) + 1]
    related = Cloud(sample).relevance() > constants.INFORMATIVE
    thresholds = find_thresholds(sample, frame.scale, related)
    return Cells(points, radii, frame.scale, frame.ceilings, thresholds, related | ~np.isnan(thresholds))
