"""Letting a function that sees one file at a time follow what was decided on a survey of all files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_decided: ContextVar[dict[str, Any] | None] = ContextVar("decided", default=None)


@contextmanager
def sharing(decisions: dict[str, Any]) -> Iterator[None]:
    """Within the block, steps take their decisions from here, and enter those that are missing."""
    token = _decided.set(decisions)
    try:
        yield
    finally:
        _decided.reset(token)


def for_the_study[T](step: str, decide: Callable[[], T]) -> T:
    """Return a step's shared decision, or else make it."""
    if (decisions := _decided.get()) is None:
        return decide()
    if step not in decisions:
        decisions[step] = decide()
    return decisions[step]
