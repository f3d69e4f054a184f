"""A folder of results that is either whole or as it was."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def all_or_nothing(out: Path, replaced: Iterable[Path] | None = None) -> Iterator[Path]:
    """Give a folder to write in, whose content joins that of ``out`` unless the work fails or is interrupted.

    ``out`` must be new or empty, unless ``replaced`` lists the files in it that the new ones take the place of.
    """
    if out.exists() and (not out.is_dir() or (replaced is None and any(out.iterdir()))):
        raise ValueError(f"--out: {out} exists and is not an empty folder. Name a new one.")
    created = [path for path in (out, *out.parents) if not path.exists()]
    out.mkdir(parents=True, exist_ok=True)
    try:
        # A scheduler's SIGTERM unwinds as Ctrl-C does.
        with (
            _handling([signal.SIGTERM], lambda number, _: sys.exit(128 + number)),
            TemporaryDirectory(dir=out, prefix="unfinished-") as scratch,
        ):
            yield Path(scratch)
            with _handling([signal.SIGINT, signal.SIGTERM], signal.SIG_IGN):
                _move_in(Path(scratch), out, set(replaced or ()))
    finally:
        for path in created:
            if not any(path.iterdir()):
                path.rmdir()


def _move_in(scratch: Path, out: Path, replaced: set[Path]) -> None:
    targets = {path: out / path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()}
    if taken := [target for target in targets.values() if target.exists() and target not in replaced]:
        raise ValueError(f"--out: {taken[0]} is not from an earlier run and would be replaced. Name another folder.")
    for path, target in targets.items():
        target.parent.mkdir(exist_ok=True)
        path.replace(target)
    for path in replaced.difference(targets.values()):
        path.unlink()


@contextmanager
def _handling(signals: list[signal.Signals], handler: Callable[[int, Any], Any] | signal.Handlers) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
