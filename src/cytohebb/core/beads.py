"""The sensitivity of a mass cytometer over time, from beads that are all alike (Finck et al. 2013)."""

import numpy as np
from numpy.typing import NDArray

from .density import Values, running_median

BEAD_COUNTS = 100.0  # beads give about a thousand ions of each of their metals
LEAST_BEADS = 10
_LEAST_FOR_A_COURSE, _MOST_BEADS, _N_KNOTS = 20, 20_000, 64


def single_beads(counts: Values) -> NDArray[np.bool_]:
    """Tell which of these events have the beads' proportions of metals, and are neither fragments nor pairs."""
    logs = np.log(counts)
    logs -= np.median(logs, axis=0)
    brightness = logs.mean(axis=1)
    return (np.abs(logs - brightness[:, None]).max(axis=1) < 0.5) & (np.abs(brightness) < 0.8)


def sensitivity(counts: Values, baseline: Values, bead_times: Values, times: Values) -> Values:
    """Return the beads' signal at some times, as a multiple of the baseline.

    The course is a spline that bends only as far as the beads can vouch for, so a steady file gets one factor.
    """
    some = slice(None, None, len(counts) // _MOST_BEADS + 1)
    order = np.argsort(bead_times[some], kind="stable")
    gains, places = np.log(counts[some] / baseline).mean(axis=1)[order], bead_times[some][order].astype(np.float64)
    noise = max(float(np.median(np.abs(np.diff(gains)))) / 0.954, 1e-3)
    # Pairs of beads stand out against their neighbours in time, whatever the drift.
    around = running_median(gains, 15)
    kept = np.abs(gains - around) < 3.5 * noise
    # A linear and an exponential loss are both nearly straight after a square root.
    gains, places = np.exp(gains[kept] / 2), places[kept]
    noise *= float(gains.mean()) / 2

    if len(gains) < _LEAST_FOR_A_COURSE or places[0] == places[-1]:
        return np.full(len(times), gains.mean() ** 2)
    knots = np.linspace(times.min(), times.max(), _N_KNOTS)
    hats = np.array([np.interp(places, knots, unit) for unit in np.eye(_N_KNOTS)])
    overlaps, bends = hats @ hats.T, np.diff(np.eye(_N_KNOTS), 2, axis=0)
    # By Akaike's criterion, with a head start for a steady course, and for a straight one
    least_cost, best = float(np.var(gains)) * len(gains) - 3 * noise**2, np.full(_N_KNOTS, gains.mean())
    for stiffness in len(gains) * np.geomspace(1e-3, 1e4, 22):
        smoother = np.linalg.inv(overlaps + stiffness * bends.T @ bends)
        levels, n_parameters = smoother @ (hats @ gains), np.trace(smoother @ overlaps)
        price = 2.5 * (n_parameters - 1) + 4 * (n_parameters > 2.1)
        if (cost := float(np.sum((gains - levels @ hats) ** 2) + price * noise**2)) < least_cost:
            least_cost, best = cost, levels
    return np.interp(times, knots, np.maximum(best, gains.min())) ** 2
