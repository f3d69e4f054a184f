"""Where each marker turns from negative to positive."""

import numpy as np

from .density import Values, peaks, valleys

# As shares of the panel's usual span from negative to bright
_LEAST_VALLEY, _LEAST_MARGIN, _ALL_POSITIVE = 0.12, 0.2, 0.45
_MARGIN = 3.0  # standard deviations of the negatives


def find_thresholds(values: Values) -> tuple[Values, list[str]]:
    """Return a threshold for each column of transformed values, and what it rests on."""
    columns = [column[np.isfinite(column)] for column in values.T]
    columns = [column if len(column) else np.zeros(1) for column in columns]
    lowest = np.array([min(peaks(column), default=float(np.median(column))) for column in columns])
    negative = float(np.quantile(lowest, 0.4))
    span = max(float(np.quantile([np.quantile(column, 0.995) for column in columns], 0.75)) - negative, 1e-6)
    found = [_threshold(column, peak, negative, span) for column, peak in zip(columns, lowest, strict=True)]
    return np.array([threshold for threshold, _ in found]), [basis for _, basis in found]


def _threshold(values: Values, peak: float, negative: float, span: float) -> tuple[float, str]:
    # Positives lie above the peak, so its lower half has the spread of the negatives.
    spread = peak - float(np.quantile(below, 0.3173)) if len(below := values[values < peak]) else 0.0
    if peak - negative > max(_ALL_POSITIVE * span, _MARGIN * spread):
        return negative + _LEAST_MARGIN * span, "all positive"
    # Counts leave gaps beside zero, which part no populations.
    if floors := [
        valley.floor for valley in valleys(values, prominence=0.2) if valley.floor > peak + _LEAST_VALLEY * span
    ]:
        return floors[0], "valley"
    return peak + max(_MARGIN * spread, _LEAST_MARGIN * span), "negatives"
