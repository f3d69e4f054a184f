"""A costly transform, looked up in a table."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

# The table is even in arcsinh(x / unit), and reaches 10⁸ units to either side.
_REACH, _STEPS_PER_UNIT = 20, 256


def tabulated(
    function: Callable[[NDArray[np.float64]], NDArray[np.float64]], unit: float
) -> Callable[[NDArray[np.float32]], NDArray[np.floating]]:
    """Speed up a function that is linear within ``unit`` of 0 and smooth in log x beyond. NaN and infinity stay."""
    middle = _REACH * _STEPS_PER_UNIT
    table = function(unit * np.sinh(np.arange(-middle, middle + 2) / _STEPS_PER_UNIT))
    slopes = np.diff(table)

    def look_up(values: NDArray[np.float32]) -> NDArray[np.floating]:
        places = np.arcsinh(values / np.float64(unit)) * _STEPS_PER_UNIT
        outside = np.flatnonzero(~(np.abs(places) < middle))
        places[outside] = 0
        steps = (places + middle).astype(np.intp)
        results = table[steps] + slopes[steps] * (places + middle - steps)
        results[outside] = values[outside]
        if (far := outside[np.isfinite(values[outside])]).size:
            results[far] = function(values[far].astype(np.float64))
        return results

    return look_up
