"""Finding the stretches of an acquisition in which the signal or the rate of events was disturbed.

Each channel is turned into ranks, so that neither its scale nor its outliers matter. A stretch counts if it departs
from the file's course both beyond chance and by enough to move a population.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .density import Values, running_median

LEAST_SHIFT = 0.33  # standard deviations, in some channel
LEAST_EVENTS = 500
_MOST_DISTURBED = 0.35  # of a file. Beyond it, nothing says which part is the sound one.
_RATE_JUMP = 2.5
_LEAST_EVIDENCE, _PRICE_OF_CHANNEL = 22.0, 2.0  # log likelihood ratios
_LEAST_PER_BIN, _MOST_BINS, _N_SHOWN = 10, 1_500, 100
_SURVEYED, _BLOCK_ROWS, _MOST_STRETCHES = 20_000, 8_192, 50


class Course(NamedTuple):
    """Each event's verdict, the channel that shifts most where disturbed (or -1), and points to draw."""

    disturbed: NDArray[np.bool_]
    channel: int
    is_unsteady: bool
    shown: dict[str, Values]


def time_problem(times: Values) -> str:
    """Say why the times of events, in their order in the file, allow no check, or return ""."""
    if len(times) < LEAST_EVENTS:
        return f"under {LEAST_EVENTS} events"
    if not np.isfinite(times).all() or np.count_nonzero(steps := np.diff(times)) < 10:
        return "no usable time"
    if is_shuffled(times):
        return "shuffled"
    return "concatenated" if steps.min() < -0.01 * np.ptp(times) else ""


def is_shuffled(times: Values) -> bool:
    """Tell whether the events are out of order throughout."""
    return bool(np.count_nonzero(np.diff(times) < -0.01 * np.ptp(times)) > 0.05 * len(times))


def follow(
    values: NDArray[np.float32], columns: list[int], times: Values, least_shift: float, *, slow_is_sound: bool
) -> Course:
    """Check some channels of one file's events, in their order."""
    size = max(_LEAST_PER_BIN, -(-len(values) // _MOST_BINS))
    means, covariance = _binned_ranks(values, columns, size)
    counts = np.diff(np.append(np.arange(len(means)) * size, len(values)))  # the last bin takes the remainder
    durations = np.diff(_clock(times, np.append(0, np.cumsum(counts)))) / counts
    slowness = np.log(durations / np.median(durations))
    jumps = running_median(slowness, max(100 // size, 2) | 1)
    disturbed = (jumps < -np.log(_RATE_JUMP)) | ((jumps > np.log(_RATE_JUMP)) & (not slow_is_sound))
    disturbed = _widened(disturbed)
    if disturbed.mean() > _MOST_DISTURBED:  # the operator has changed the speed
        disturbed[:] = False

    strengths, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(np.maximum(strengths, 0) + 0.05) @ axes.T
    # In a file that is unsteady throughout, only the grossest stretches are sure to be the bad ones.
    for factor in (1, 2, 4):
        shifted = np.zeros(len(means), dtype=bool)
        for _ in range(2):  # the second time, the course is that of the sound events
            shifts = means - _trend(means, ~shifted)
            shifted = _shifted_bins(shifts, whitening, size, factor * least_shift)
            if not shifted.any() or shifted.mean() > 0.6:
                break
        if (disturbed | shifted).mean() <= _MOST_DISTURBED:
            disturbed |= shifted
            break
    channel = int(np.abs(shifts[shifted]).mean(axis=0).argmax()) if shifted.any() else -1

    firsts = np.unique(np.linspace(0, len(means), min(_N_SHOWN, len(values) // 100), endpoint=False).astype(int))
    lengths = np.diff(np.append(firsts, len(means)))
    coarse = np.add.reduceat(shifts, firsts) / lengths[:, None]
    shown = {
        "time": times[firsts * size + lengths * size // 2],
        "lowest": coarse.min(axis=1, initial=0),
        "highest": coarse.max(axis=1, initial=0),
        "rate": np.exp(-np.add.reduceat(slowness, firsts) / lengths),
        "disturbed": np.add.reduceat(disturbed.astype(float), firsts) / lengths,
    }
    return Course(np.repeat(disturbed, counts), channel, factor > 1, shown)


def _binned_ranks(values: NDArray[np.float32], columns: list[int], size: int) -> tuple[Values, Values]:
    """Return the mean standardised rank of each channel in each bin, and the covariance of single events' ranks."""
    # The upper half of a float's bits fixes it to within 1%, so a table of them gives ranks without sorting.
    n_channels, n_keys = len(columns), 1 << 16
    in_order = np.concatenate([np.arange(n_keys - 1, n_keys // 2 - 1, -1), np.arange(n_keys // 2)])
    offsets = np.arange(n_channels) * n_keys

    def keys(rows: slice) -> NDArray[np.intp]:
        return (values[rows].take(columns, axis=1).view(np.uint32) >> 16) + offsets

    surveyed = keys(slice(None, None, len(values) // _SURVEYED + 1))
    table = np.empty((n_channels, n_keys), np.float32)
    for ranks, column in zip(table, (surveyed - offsets).T, strict=True):
        counts = np.bincount(column, minlength=n_keys)[in_order]
        ranks[in_order] = np.cumsum(counts) - counts / 2
    sample = table.take(surveyed).astype(np.float64)
    centres, spreads = sample.mean(axis=0), np.maximum(sample.std(axis=0), 0.05 * len(sample))
    n_bins, step = len(values) // size, max(_BLOCK_ROWS // size, 1)
    means = np.concatenate(
        [
            np.ones(size, np.float32)
            @ table.take(keys(slice(first * size, last * size))).reshape(last - first, size, -1)
            for first in range(0, n_bins, step)
            for last in [min(first + step, n_bins)]
        ]
    )
    sample = (sample - centres) / spreads
    return (means / size - centres) / spreads, sample.T @ sample / len(sample)


def _clock(times: Values, events: NDArray[np.intp]) -> Values:
    """Return the times of some events, with those that share a tick of the clock spread evenly over it."""
    times = np.maximum.accumulate(times)
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    ticks = times[firsts].astype(np.float64)
    end = ticks[-1] + (ticks[-1] - ticks[0]) / firsts[-1] * (len(times) - firsts[-1])
    return np.interp(events, np.append(firsts, len(times)), np.append(ticks, end))


def _widened(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.convolve(flags, np.ones(3), "same") > 0


def _trend(means: Values, is_sound: NDArray[np.bool_]) -> Values:
    """Return a line for each channel, by repeated medians. A steady drift is no disturbance."""
    groups = np.array_split(np.flatnonzero(is_sound), min(25, int(is_sound.sum())))
    places, levels = np.array([rows.mean() for rows in groups]), np.array([means[rows].mean(axis=0) for rows in groups])
    others = ~np.eye(len(places), dtype=bool)
    slopes = (levels[:, None] - levels)[others] / (places[:, None] - places)[others][:, None]
    slope = np.median(np.median(slopes.reshape(len(places), len(places) - 1, -1), axis=1), axis=0)
    return np.median(levels - places[:, None] * slope, axis=0) + np.arange(len(means))[:, None] * slope


def _shifted_bins(shifts: Values, whitening: Values, size: int, least_shift: float) -> NDArray[np.bool_]:
    """Take the clearest stretch, find its ends, and look again without it."""
    n_bins, as_given, shifts = len(shifts), shifts, shifts.copy()
    lengths = np.unique(np.geomspace(max(30 // size, 1), 0.45 * n_bins, 20).astype(int))
    windows = [(start, length) for length in lengths for start in range(0, n_bins, max(length // 4, 1))]
    starts, stops = np.array([(start, min(start + length, n_bins)) for start, length in windows]).T
    spans, shifted = (stops - starts)[:, None], np.zeros(n_bins, dtype=bool)
    for _ in range(_MOST_STRETCHES):
        sums = np.concatenate([np.zeros((1, shifts.shape[1])), np.cumsum(shifts, axis=0)])
        means = (sums[stops] - sums[starts]) / spans
        large = np.flatnonzero(np.abs(means).max(axis=1, initial=0) > least_shift)
        evidence = np.maximum((means[large] @ whitening) ** 2 * spans[large] * size / 2 - _PRICE_OF_CHANNEL, 0).sum(
            axis=1
        )
        if evidence.max(initial=0) < _LEAST_EVIDENCE:
            break
        start, stop = starts[large[evidence.argmax()]], stops[large[evidence.argmax()]]
        for _ in range(2):
            direction = shifts[start:stop].mean(axis=0) @ whitening
            # Each end goes where the events become more like the stretch than like the rest.
            gains = np.append(0, np.cumsum(shifts @ (whitening @ direction) - direction @ direction / 2)) * size
            middle = (start + stop) // 2
            start, stop = int(gains[: middle + 1].argmin()), middle + 1 + int(gains[middle + 1 :].argmax())
        # An end is uncertain as far as the likelihood stays near its best, and a bin across it is half disturbed.
        start = max(np.flatnonzero(gains[: middle + 1] <= gains[start] + 2)[0] - 1, 0)
        stop = middle + 2 + np.flatnonzero(gains[middle + 1 :] >= gains[stop] - 2)[-1]
        # Sensitivity also wanders slowly, which is no reason to drop events unless it goes far.
        is_far = np.abs(shifts[start:stop].mean(axis=0)).max() > 2 * least_shift
        shifted[start:stop] |= is_far or _has_step(as_given, start, min(stop, n_bins), size)
        shifts[start:stop] = 0
    return shifted


def _has_step(shifts: Values, start: int, stop: int, size: int) -> bool:
    """Tell whether half of a stretch's shift comes all at once, at its start or at its end."""
    whole = shifts[start:stop].mean(axis=0)
    whole *= np.abs(whole) > np.abs(whole).max() / 2
    along, width = shifts @ whole / (whole @ whole), min(stop - start, max(len(shifts) // 30, 300 // size))
    sides = (
        (along[start : start + width], along[max(start - width, 0) : start]),
        (along[stop - width : stop], along[stop : stop + width]),
    )
    return any(len(outer) and inner.mean() - outer.mean() > 0.5 for inner, outer in sides)
