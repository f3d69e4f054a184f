"""Checks of arguments."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_whole(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    """Return a whole number that lies in the range."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if lowest <= number and (highest is None or number <= highest):
            return number
    span = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
    raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")


def check_positive(name: str, value: Any) -> float:
    """Return a finite number above zero."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < float("inf"):
        return float(value)
    raise ValueError(f"{name} must be a finite number above 0, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_seed(random_state: Any) -> int:
    """Return a seed that every library accepts."""
    return check_whole("random_state", random_state, 0, 2**31 - 1)
