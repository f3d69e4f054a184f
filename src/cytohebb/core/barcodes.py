"""Reading each event's barcode from the gap between its bright and dim channels (Zunder et al. 2015)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .density import Values, peaks, settle

_SURVEYED, _BLOCK_ROWS = 50_000, 65_536
_LEAST_CONTRAST = 1.0  # between a positive and a negative channel, after arcsinh
_LEAST_PEAK, _LEAST_CUTOFF, _LEAST_EVENTS = 0.25, 0.12, 30


class Reading(NamedTuple):
    """Each event's nearest row of the key, and its separation: about 1 if clear, and 0 for a doublet or no row."""

    rows: NDArray[np.intp]
    separation: NDArray[np.float32]


def read_barcodes(values: NDArray[np.float32], key: NDArray[np.bool_]) -> Reading | None:
    """Read events from their arcsinh values. None if they carry no barcodes."""
    some = values[:: len(values) // _SURVEYED + 1]
    low, span = np.zeros(key.shape[1], np.float32), np.full(key.shape[1], max(np.quantile(some, 0.95), 1), np.float32)
    for _ in range(2):  # isotopes differ in brightness and background
        rows, separation = _nearest((some - low) / span, key)
        is_clear = separation >= max(float(np.median(separation)), 0.05)
        clear, positive = some[is_clear], key[rows[is_clear]]
        if not positive.any():
            return None
        low, high = (_levels(clear, chosen) for chosen in (~positive, positive))
        if np.median(high - low) < _LEAST_CONTRAST:
            return None
        span = np.maximum(high - low, np.median(high - low) / 2)
    blocks = [_nearest((values[at : at + _BLOCK_ROWS] - low) / span, key) for at in range(0, len(values), _BLOCK_ROWS)]
    return Reading(*map(np.concatenate, zip(*blocks, strict=True)))


def _levels(values: Values, chosen: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return each channel's median among the chosen values, or that of all channels where it has too few."""
    usual = np.median(values[chosen]) if chosen.any() else 0
    pairs = zip(values.T, chosen.T, strict=True)
    return np.array([np.median(own[on]) if on.sum() >= _LEAST_EVENTS else usual for own, on in pairs], np.float32)


def _nearest(scaled: Values, key: NDArray[np.bool_]) -> Reading:
    n_channels, sizes = key.shape[1], np.unique(key.sum(axis=1))
    # The usual levels stand in where a barcode has no negative or no positive channel.
    ordered = np.pad(np.sort(scaled, axis=1), ((0, 0), (1, 1)), constant_values=(0, 1))
    upper, lower = ordered[:, n_channels + 1 - sizes], ordered[:, n_channels - sizes]
    events, widest = np.arange(len(scaled)), (upper - lower).argmax(axis=1)
    upper, lower = upper[events, widest], lower[events, widest]
    bits = 2.0 ** np.arange(n_channels)
    codes, known = (scaled > ((upper + lower) / 2)[:, None]) @ bits, key @ bits
    order = np.argsort(known)
    rows = order[np.minimum(np.searchsorted(known[order], codes), len(key) - 1)]
    separation = np.maximum(upper - lower, 0).astype(np.float32)
    unknown = np.flatnonzero(known[rows] != codes)
    rows[unknown], separation[unknown] = ((scaled[unknown] - 0.5) @ key.T).argmax(axis=1), 0
    return Reading(rows, separation)


def find_cutoffs(reading: Reading, n_barcodes: int) -> Values:
    """Put each barcode's cut-off in the dip between its doublets, near 0, and its peak of single cells."""
    step = len(reading.rows) // (5_000 * n_barcodes) + 1
    rows, separation = reading.rows[::step], reading.separation[::step]
    usual = max([*peaks(separation), 0.5])
    cutoffs = np.full(n_barcodes, 0.6 * usual)  # a barcode without such a peak was not used
    for row in range(n_barcodes):
        own = separation[rows == row]
        if len(own) >= _LEAST_EVENTS and (peak := max(peaks(own), default=0)) > _LEAST_PEAK:
            cutoffs[row] = max(settle(own, 0.5 * peak, 0.25 * peak)[0], _LEAST_CUTOFF)
    return cutoffs
