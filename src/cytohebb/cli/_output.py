"""A folder of results that is either whole or as it was."""

import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

CHECKPOINTS = "cytohebb-checkpoints"
_UNFINISHED = "unfinished"


@contextmanager
def all_or_nothing(out: Path, replaced: Iterable[Path] | None = None) -> Iterator[Path]:
    """Give a folder to write in, whose content joins that of ``out`` unless the work fails or is interrupted.

    ``out`` must be new or empty, unless ``replaced`` lists the files in it that the new ones take the place of. The
    folder outlives a failure only if it has a cohort's checkpoints, and is then given again.
    """
    scratch = out / _UNFINISHED
    if not (scratch / CHECKPOINTS).is_dir() and any(scratch.glob("*")):
        raise ValueError(f"--out: another run is writing in {scratch}, or was killed there. Delete it or wait.")
    if out.exists() and (not out.is_dir() or (replaced is None and set(out.iterdir()) - {scratch})):
        raise ValueError(f"--out: {out} exists and is not an empty folder. Name a new one.")
    created = [path for path in (out, *out.parents) if not path.exists()]
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        # A scheduler's SIGTERM unwinds as Ctrl-C does.
        with _handling([signal.SIGTERM], lambda number, _: sys.exit(128 + number)):
            yield scratch
            with _handling([signal.SIGINT, signal.SIGTERM], signal.SIG_IGN):
                _move_in(scratch, out, set(replaced or ()))
                shutil.rmtree(scratch / CHECKPOINTS, ignore_errors=True)
    finally:
        if any((scratch / CHECKPOINTS).glob("*")):
            typer.echo(f"The finished steps are kept in {scratch}. The same command carries on from them.", err=True)
        else:
            shutil.rmtree(scratch)
        for path in created:
            if not any(path.iterdir()):
                path.rmdir()


def results_in(scratch: Path) -> list[Path]:
    """List the files that are to join ``out``, relative to their folder."""
    files = (path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file())
    return sorted(path for path in files if path.parts[0] != CHECKPOINTS)


def _move_in(scratch: Path, out: Path, replaced: set[Path]) -> None:
    targets = {scratch / path: out / path for path in results_in(scratch)}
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
