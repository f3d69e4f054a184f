"""The threads that a public function computes with."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event

from ..core.parallel import Workers
from . import log
from .arguments import check_whole


class _CompilationNotice(event.Listener):
    """Explains the wait, once. numba sends this event only for code that it did not find in its cache."""

    def __init__(self) -> None:
        self._unsaid = threading.Lock()

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("cytohebb.")
        if is_ours and self._unsaid.acquire(blocking=False):
            log.warning("Compiling cytohebb's kernels for this machine. This takes some seconds, the first time only.")

    def on_end(self, ended: Any) -> None:
        pass


_NOTICE = _CompilationNotice()


@contextmanager
def computing(n_jobs: int | None) -> Iterator[Workers]:
    """Yield ``n_jobs`` threads. None means as many as numba uses, -1 all cores, -2 all but one."""
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS
    n_jobs = numba.get_num_threads() if n_jobs is None else check_whole("n_jobs", n_jobs, -cores)
    if n_jobs == 0:
        raise ValueError("n_jobs must be a number of threads, or -1 for all cores, not 0.")
    n_threads = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    with event.install_listener("numba:compile", _NOTICE), Workers(n_threads, log.progress) as workers:
        yield workers
