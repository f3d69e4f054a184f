"""The threads that a public function computes with."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..core.parallel import N_CORES, CompilationNotice, Workers, default_threads
from . import log
from .arguments import check_whole

_NOTICE = CompilationNotice(
    lambda: log.warning("Compiling cytohebb's kernels for this machine. This takes some seconds, the first time only.")
)


@contextmanager
def computing(n_jobs: int | None) -> Iterator[Workers]:
    """Yield ``n_jobs`` threads. None means as many as numba uses, -1 all cores, -2 all but one."""
    n_jobs = default_threads() if n_jobs is None else check_whole("n_jobs", n_jobs, -N_CORES, 1024)
    if n_jobs == 0:
        raise ValueError("n_jobs must be a number of threads, or -1 for all cores, not 0.")
    with _NOTICE.listening(), Workers(n_jobs if n_jobs > 0 else N_CORES + 1 + n_jobs, log.progress) as workers:
        yield workers
