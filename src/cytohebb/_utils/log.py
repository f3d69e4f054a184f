"""Messages and progress bars that follow scanpy's verbosity.

Importing scanpy takes seconds. Until someone has imported it, its verbosity can only be the default, which shows
warnings alone, so we never import it just to stay silent.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_given: ContextVar[set[str] | None] = ContextVar("given", default=None)


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Keep a run that reads its files several times, or one by one, from repeating itself."""
    token = _given.set(set())
    try:
        yield
    finally:
        _given.reset(token)


def info(message: str) -> None:
    """Log a message that shows at ``sc.settings.verbosity = "info"``."""
    if scanpy := sys.modules.get("scanpy"):
        scanpy.logging.info(message)


def warning(message: str) -> None:
    """Log a message that shows at scanpy's default verbosity."""
    if (given := _given.get()) is not None:
        if message in given:
            return
        given.add(message)
    if scanpy := sys.modules.get("scanpy"):
        scanpy.logging.warning(message)
    else:
        print(f"WARNING: {message}", file=sys.stderr)


def progress[T](steps: Iterable[T], description: str, *, total: int | None = None, unit: str = "step") -> Iterable[T]:
    """Iterate, with a bar that appears once the work has taken two seconds, unless the verbosity is "error"."""
    scanpy = sys.modules.get("scanpy")
    silent = scanpy is not None and scanpy.settings.verbosity == scanpy.Verbosity.error
    return tqdm(steps, desc=description, total=total, unit=unit, delay=2, leave=False, disable=silent or None)
