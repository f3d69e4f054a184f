"""Peaks and valleys in the density of one measure."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Values = NDArray[np.floating]

_N_BINS = 128
_LEAST_PROMINENCE = 0.4  # of a peak's height


class Valley(NamedTuple):
    """The places of two neighbouring peaks, and of the lowest point between them."""

    left: float
    floor: float
    right: float


def centre_and_spread(values: Values) -> tuple[float, float]:
    """Return the median, and the standard deviation that its median absolute deviation implies."""
    centre = float(np.median(values))
    return centre, 1.4826 * float(np.median(np.abs(values - centre)))


def centre_and_lower_spread(values: Values) -> tuple[float, float]:
    """Do the same from the lower half alone, where a tail of outliers lies above."""
    low, centre = np.quantile(values, [0.1587, 0.5])
    return float(centre), float(centre - low)


def smooth(counts: NDArray[np.number], sigma: float) -> NDArray[np.float64]:
    """Blur a histogram by a Gaussian of this many bins."""
    reach = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.convolve(np.pad(counts, reach), weights / weights.sum(), "valid")


def running_median(values: Values, width: int) -> Values:
    """Return the median of an odd number of values around each."""
    return np.median(sliding_window_view(np.pad(values, width // 2, "reflect"), width), axis=1)


def _peaks(values: Values, prominence: float = _LEAST_PROMINENCE) -> tuple[Values, Values, list[int]]:
    """Return the places and heights of the density, and the bins of the peaks that are neither shoulders nor noise."""
    counts, edges = np.histogram(values.astype(np.float64), _N_BINS, tuple(np.quantile(values, [0.001, 0.999])))
    sigma = max(2.0, 25 * len(values) ** -0.3)
    density = smooth(counts, sigma)
    padded, peaks = np.pad(density, 1), []
    for peak in np.flatnonzero((density > padded[:-2]) & (density >= padded[2:])):
        height = density[peak]
        # A peak rises from the higher of the lowest points on its ways to higher ground, or out of the range.
        ways = (padded[peak + 1 :: -1], padded[peak + 1 :])
        base = max(way[: np.argmax(way > height) or None].min() for way in ways)
        if height - base > max(prominence * height, 3 * np.sqrt(height / (2 * np.sqrt(np.pi) * sigma))):
            peaks.append(int(peak))
    return (edges[1:] + edges[:-1]) / 2, density, peaks


def peaks(values: Values) -> list[float]:
    """List the places of the peaks."""
    if not len(values):
        return []
    places, _, found = _peaks(values)
    return places[found].tolist()


def valleys(values: Values, prominence: float = _LEAST_PROMINENCE) -> list[Valley]:
    """List the valleys between the peaks."""
    if not len(values):
        return []
    (places, density, tops), found = _peaks(values, prominence), []
    for left, right in pairwise(tops):
        between = density[left:right]
        # The middle of the floor, where the gap is empty
        floor = left + np.flatnonzero(between <= between.min() + 0.01 * min(density[left], density[right]))
        found.append(Valley(float(places[left]), float(np.median(places[floor])), float(places[right])))
    return found


def settle(values: Values, start: float, reach: float) -> tuple[float, float]:
    """Move a threshold by at most ``reach``, as far as that takes it to fewer values.

    Also return the density there, as a share of the highest below it.
    """
    per_reach, n_reaches = 16, 8
    n_bins = 2 * n_reaches * per_reach + 1
    steps = (np.arange(n_bins) - n_bins // 2) / per_reach
    bins = np.clip(np.rint((values - start) * (per_reach / reach)) + n_bins // 2, 0, n_bins - 1).astype(np.intp)
    density = smooth(np.bincount(bins, minlength=n_bins), per_reach / 5)
    negligible = (0.003 * len(values) + 3) / per_reach
    best = int(np.argmin(np.where(np.abs(steps) <= 1, np.log(density + negligible) + steps**2, np.inf)))
    return start + reach * steps[best], density[best] / max(density[: best + 1].max(), 1e-9)
