"""From stored values to the scale values of the FCS standard."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._utils import log
from ._keywords import parameter_values


@dataclass(frozen=True)
class Scaling:
    """``factor * x`` for a linear channel, and ``factor * 10 ** (decades_per_step * x)`` for a logarithmic one."""

    factor: float = 1.0
    decades_per_step: float = 0.0

    def __call__(self, stored: NDArray[np.floating]) -> NDArray[np.float64]:
        """Scale in double precision, so that the result is rounded only once."""
        values = stored.astype(np.float64)
        return self.factor * (10 ** (self.decades_per_step * values) if self.decades_per_step else values)


def find_scalings(keywords: dict[str, str], file: str) -> list[Scaling]:
    """Return the scaling of each channel."""
    scalings = []
    for number, name in enumerate(parameter_values(keywords, "n"), start=1):
        datatype = keywords.get(f"p{number}datatype", keywords.get("datatype", "")).strip().upper()
        if "time" in (name.lower(), keywords.get(f"p{number}type", "").strip().lower()):
            # A clock has no amplifier, whatever gain the file gives it.
            scalings.append(Scaling(time_step(keywords, file)))
            continue
        # Floating-point values are linear by the standard, even where a converter has left $PnE behind.
        decades, at_zero = (0.0, 0.0) if datatype in ("F", "D") else [*_numbers(keywords, f"p{number}e"), 0.0][:2]
        if not decades:
            scalings.append(Scaling(1 / (_numbers(keywords, f"p{number}g")[0] or 1)))
        elif steps := _numbers(keywords, f"p{number}r")[0]:
            scalings.append(Scaling(at_zero or 1.0, decades / steps))
        else:
            raise ValueError(f"the log channel {name!r} has no range $P{number}R. Use scale=False for stored values.")
    return scalings


def _numbers(keywords: dict[str, str], key: str) -> list[float]:
    text = keywords.get(key, "").strip() or "0"
    try:
        # Only $PnE holds two numbers. Elsewhere a comma is a decimal mark.
        numbers = [float(part) for part in (text.split(",") if key.endswith("e") else [text.replace(",", ".")])]
    except ValueError:
        numbers = []
    if not 0 < len(numbers) <= 2 or not all(0 <= number < math.inf for number in numbers):
        raise ValueError(f"${key.upper()} is {text!r}, so it cannot be scaled. Use scale=False for stored values.")
    return numbers


def time_step(keywords: dict[str, str], file: str) -> float:
    """Return the seconds of one tick of the clock."""
    try:
        return _numbers(keywords, "timestep")[0] or 1.0
    except ValueError:
        log.warning(f"$TIMESTEP of {file} is {keywords['timestep']!r}, so its time stays in clock ticks.")
        return 1.0
