"""A first look at all cells: their scale, and each marker's threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algebra import Doubles
from ..graph import Floats, Ints
from ..knn import in_safe_units, safe_centre
from ..parallel import Workers, kernel
from . import constants
from .cloud import cloud_of, divide, relevance, some, widest
from .cuts import SAMPLE, Cells, local_scale
from .ties import find_ceilings, widen_piles
from .valleys import deepest_valley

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


@kernel
def _dips(points: Floats, rows: Ints, scale: float, related: NDArray[np.bool_]) -> tuple[Doubles, Doubles]:
    """Return the place of each marker's deepest valley among some rows, and the evidence that it is for a threshold."""
    cloud, places, evidence = cloud_of(points, rows), np.empty(len(related)), np.empty(len(related))
    scale = local_scale(cloud.variances, scale)
    for marker in range(len(related)):
        values, n_above = cloud.markers[marker, : len(rows)], 0
        _, at, dip = deepest_valley(values, cloud.variances[marker], scale, 1.0 * related[marker], np.nan)
        for value in values:
            n_above += value > np.float32(at)
        places[marker] = at + cloud.centre[marker]
        evidence[marker] = max(constants.CLEAR_DIP - dip, 0.0) * np.sqrt(min(n_above, len(rows) - n_above))
    return places, evidence


def find_thresholds(points: Floats, rows: Ints, scale: float, related: NDArray[np.bool_], workers: Workers) -> Doubles:
    """Gate by single markers for a few levels, and return the median place of each marker's clear dips, or NaN."""
    found, level, axes = [], [rows], np.eye(len(related))
    for _ in range(_DEPTH):
        dips = workers.map(lambda gate: _dips(points, some(gate, 2 * SAMPLE), scale, related), level)
        cuts = [(gate, at, sure.argmax()) for gate, (at, sure) in zip(level, dips, strict=True) if sure.any()]
        level = [side for gate, at, marker in cuts for side in divide(points, gate, axes[marker], at[marker])]
        found += dips
    places, evidence = zip(*found, strict=True)
    order = np.argsort(places, axis=0)
    sums = np.take_along_axis(np.array(evidence), order, axis=0).cumsum(axis=0)
    medians = np.sort(places, axis=0)[(sums >= sums[-1] / 2).argmax(axis=0), np.arange(points.shape[1])]
    return np.where(sums[-1] > constants.LEAST_EVIDENCE, medians, np.nan)


def prepare(points: Floats, frame: Frame, radii: Floats, workers: Workers) -> Cells:
    """Make untied points ready to be cut, in place."""
    widen_piles(points, (-frame.centre / frame.unit).astype(np.float32), frame.ceilings, frame.scale, workers)
    rein_in(points)
    sample = some(np.arange(len(points), dtype=np.int32), 8 * SAMPLE)
    related = relevance(cloud_of(points, sample)) > constants.INFORMATIVE
    thresholds = find_thresholds(points, sample, frame.scale, related, workers)
    return Cells(points, radii, frame.scale, frame.ceilings, thresholds, related | ~np.isnan(thresholds))
