"""How kernels are compiled and spread over threads.

Kernels are serial functions that release the GIL and work on a range of items. A plain thread pool hands out the
ranges. Where a result depends on them, they are fixed, whatever the number of threads. Unlike ``prange`` this compiles
quickly, balances uneven work, and lets Ctrl-C and progress bars in between ranges.
"""

import hashlib
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import numba
from numba.core import caching, event
from threadpoolctl import ThreadpoolController

Progress = Callable[..., Iterable[Any]]
_MOST_CELLS_BESIDE = 400_000
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _digest_of_core() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))).digest()


class _CoreCache(caching.FunctionCache):
    """numba checks a kernel's own file only, but the machine code also holds callees and constants from others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._impl.filename_base, _digest_of_core())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with numba, and keep the machine code on disk until anything in ``core`` changes."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled._cache = _CoreCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


N_CORES: int = numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]


def default_threads() -> int:
    """Return numba's number of threads, which users may have limited."""
    return int(numba.get_num_threads())


class CompilationNotice(event.Listener):
    """Calls back once, when one of our kernels first has to be compiled because it is not in the cache."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback, self._unsaid = callback, threading.Lock()

    def listening(self) -> AbstractContextManager[Any]:
        """Listen for the length of a ``with`` block."""
        return event.install_listener("numba:compile", self)

    def on_start(self, started: Any) -> None:
        """Handle the start of a compilation."""
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("cytohebb.")
        if is_ours and self._unsaid.acquire(blocking=False):
            self._callback()

    def on_end(self, ended: Any) -> None:
        """Ignore its end."""


@lru_cache(maxsize=1)
def _libraries(_n_modules: int) -> ThreadpoolController:
    """Scan the loaded libraries, which takes milliseconds, again only after an import."""
    return ThreadpoolController()


class _SharedLimit:
    """OpenBLAS has one setting for the whole process, so it is restored only when the last caller is done.

    threadpoolctl lets only the thread that set a limit lift it, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self._lock, self._n_callers, self._held = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_callers:
                holder = self._held.enter_context(ThreadPoolExecutor(1))
                limit = holder.submit(_libraries(len(sys.modules)).limit, limits=1).result()
                self._held.callback(holder.submit, limit.__exit__, None, None, None)
            self._n_callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_callers -= 1
            if not self._n_callers:
                self._held.close()


_SHARED_LIMIT = _SharedLimit()


@contextmanager
def one_library_thread() -> Iterator[None]:
    """Keep BLAS and OpenMP to one thread. Their own would oversubscribe, change sums, and hang after a fork."""
    # The second is for settings that each thread has, and for libraries that were loaded since the first.
    with _SHARED_LIMIT, _libraries(len(sys.modules)).limit(limits=1):
        yield


class Workers:
    """A pool of threads, to be used as a context manager."""

    def __init__(self, n_threads: int = 1, progress: Progress | None = None) -> None:
        self.n_threads = n_threads
        self._progress = progress
        self._pool = ThreadPoolExecutor(n_threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def track(self, steps: Iterable[Any], description: str, total: int | None = None) -> Iterable[Any]:
        """Iterate, showing progress if that was asked for."""
        return self._progress(steps, description, total=total) if self._progress else steps

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], description: str = "") -> list[Any]:
        """Apply a function to each item, and return the results in order.

        The caller is one of the threads, since waking another can take as long as a small task.
        """
        results = list(items)
        turns = iter(range(len(results)))

        def take_turns() -> Generator[int]:
            """Work, and count the items that any thread has begun."""
            n_counted = 0
            try:
                for turn in turns:
                    results[turn] = function(results[turn])
                    yield from range(n_counted, n_counted := turn + 1)
            finally:
                list(turns)  # after an error, no thread finds anything left to begin

        shares = [take_turns() for _ in range(min(self.n_threads, len(results)) - 1)]
        helpers = [self._pool.submit(list, share) for share in shares]
        try:
            with closing(take_turns()) as own:
                list(self.track(own, description, len(results)) if description else own)
        finally:
            for helper, share in zip(helpers, shares, strict=True):
                if helper.cancel():
                    share.close()  # it stays in the pool's queue for a while, and would keep large arrays alive
                else:
                    helper.result()
        return results

    def over(
        self, function: Callable[..., Any], n_items: int, *arguments: Any, step: int = 8192, description: str = ""
    ) -> list[Any]:
        """Call ``function(start, stop, *arguments)`` on each run of ``step`` items."""
        starts = range(0, n_items, step)
        return self.map(lambda start: function(start, min(start + step, n_items), *arguments), starts, description)

    @contextmanager
    def beside(self, job: Callable[[], Any], n_cells: int) -> Iterator[Callable[[], Any]]:
        """Run a job in the time that a block's serial steps leave idle. Yield the call that gives its result.

        With many cells those steps hardly count, and the job waits for that call, so that the two need less memory.
        """
        if self.n_threads == 1 or n_cells > _MOST_CELLS_BESIDE:
            yield job
            return
        # Not in the pool, where it would wait for tasks that are queued behind it
        with ThreadPoolExecutor(1) as driver:
            yield driver.submit(job).result

    def grow(self, function: Callable[[Any], Iterable[Any]], roots: Iterable[Any]) -> Iterator[None]:
        """Apply a function to the roots and to all the items that it returns, in any order. Yield after each."""
        running = {self._pool.submit(function, root) for root in roots}
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                running |= {self._pool.submit(function, child) for child in future.result()}
                yield
