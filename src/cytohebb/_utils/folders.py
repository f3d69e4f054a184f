"""A folder of results that is written by one run at a time, and is either whole or as it was."""

import errno
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

CHECKPOINTS, FCS_FOLDER = "cytohebb-checkpoints", "fcs"
_UNFINISHED, _LOCK = "unfinished", "cytohebb.lock"


def is_out_of_room(error: BaseException) -> bool:
    """Tell whether a disk or a quota is full."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def all_or_nothing(
    out: Path, say: Callable[[str], Any], earlier: Callable[[], set[Path] | None] = lambda: None
) -> Iterator[Path]:
    """Give a folder to write in, whose content joins that of ``out`` unless the work fails or is interrupted.

    ``out`` must be new or empty, unless ``earlier`` lists the files in it that the new ones take the place of. After a
    failure, only a cohort's checkpoints and its FCS files stay, for the next run.
    """
    with _locked(out) as draft:
        replaced = earlier()
        if replaced is None and set(out.iterdir()) - {draft}:
            raise ValueError(f"--out: {out} exists and is not an empty folder. Name a new one.")
        _clear_for_resuming(draft)
        try:
            # A scheduler's SIGTERM unwinds as Ctrl-C does.
            with _handling([signal.SIGTERM], lambda number, _: sys.exit(128 + number)):
                yield draft
                with _handling([signal.SIGINT, signal.SIGTERM], signal.SIG_IGN):
                    _move_in(draft, out, replaced or set())
                    _clear(draft, [])
        except OSError as error:
            if not is_out_of_room(error):
                raise
            raise OSError(
                f"There is no room for the results in {out}: {error.strerror}. What it held is as it was. Free some "
                "space, or name a folder on another disk."
            ) from error
        finally:
            if _clear_for_resuming(draft):
                say(f"The finished steps are kept in {draft}. The same command carries on from them.")


def results_in(draft: Path) -> list[Path]:
    """List the files that are to join ``out``, relative to their folder."""
    files = (path.relative_to(draft) for path in draft.rglob("*") if path.is_file())
    return sorted(path for path in files if path.parts[0] not in (CHECKPOINTS, _LOCK))


@contextmanager
def _locked(out: Path) -> Iterator[Path]:
    """Give the draft's folder. The system frees its lock however the process ends."""
    import filelock

    draft = out / _UNFINISHED
    held = {path.name for path in draft.glob("*")}
    if (out.exists() and not out.is_dir()) or (held and not held & {_LOCK, CHECKPOINTS}):
        raise ValueError(f"--out: {out} exists and is not an empty folder. Name a new one.")
    created = [path for path in (out, *out.parents) if not path.exists()]
    draft.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(draft / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"Another run is writing in {out}. Wait for it, or name another folder.") from None
    try:
        yield draft
    finally:
        with suppress(OSError):
            (draft / _LOCK).unlink()
        lock.release()
        for path in (draft, *created):
            with suppress(OSError):  # it is not empty
                path.rmdir()


def _clear_for_resuming(draft: Path) -> bool:
    can_resume = any((draft / CHECKPOINTS).glob("*.h5ad"))
    _clear(draft, [CHECKPOINTS, FCS_FOLDER] if can_resume else [])
    return can_resume


def _clear(draft: Path, kept: Collection[str]) -> None:
    for path in draft.iterdir():
        if path.name not in (_LOCK, *kept):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _move_in(draft: Path, out: Path, replaced: set[Path]) -> None:
    targets = {draft / path: out / path for path in results_in(draft)}
    if taken := [target for target in targets.values() if target.exists() and target not in replaced]:
        raise ValueError(f"{taken[0]} is not from an earlier run and would be replaced. Move it away.")
    for target in targets.values():  # first, since a new folder needs room and a move does not
        target.parent.mkdir(exist_ok=True)
    for path, target in targets.items():
        path.replace(target)
    for path in replaced.difference(targets.values()):
        path.unlink()


@contextmanager
def _handling(signals: list[signal.Signals], handler: Callable[[int, Any], Any] | signal.Handlers) -> Iterator[None]:
    gets_signals = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in signals if gets_signals}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
