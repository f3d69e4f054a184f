"""Running a step on every file, here or on a Dask cluster."""

import gc
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any
from uuid import uuid4

from anndata import AnnData

from .._common import log
from ._files import File

Step = Callable[[File], AnnData]
# If this many files fail before one succeeds, the fault is in the settings.
_PATIENCE = 3
_EVENTS_PER_COLLECTION = 50_000
_uncollected: list[int] = []


def for_each_file(step: Step, files: Sequence[File], client: Any, description: str) -> list[AnnData]:
    """Return the results in the order of the files. A bad file does not stop the others; all are named at the end."""
    results: dict[int, AnnData] = {}
    failures: dict[int, str] = {}
    with closing(_here(step, files) if client is None else _on_cluster(step, files, client)) as outcomes:
        for number, outcome in log.progress(outcomes, description, total=len(files), unit="file"):
            if isinstance(outcome, str):
                failures[number] = outcome
            else:
                results[number] = outcome
            if len(failures) >= _PATIENCE and not results:
                break
    if failures:
        reasons = "".join(f"\n  {files[number].name}: {failures[number]}" for number in sorted(failures))
        kept = f"\nThe other {len(results)} file(s) are done. Mend or remove these, and run again." if results else ""
        raise ValueError(f"{description} failed for{reasons}{kept}")
    return [results[number] for number in range(len(files))]


def _attempt(step: Step, file: File) -> AnnData | str:
    """Return the result, or why the file was refused."""
    try:
        return step(file)
    except (KeyError, MemoryError, OSError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    except Exception as error:
        error.add_note(f"This happened with {file.name}.")
        raise
    finally:
        _free_memory(file.plan.layouts[0].n_events)


def _free_memory(n_events: int) -> None:
    """Collect the views of finished files, which refer to themselves. That takes longer than a small file does."""
    _uncollected.append(n_events)
    if sum(_uncollected) > _EVENTS_PER_COLLECTION:
        _uncollected.clear()
        gc.collect()


def _here(step: Step, files: Sequence[File]) -> Generator[tuple[int, AnnData | str], None, None]:
    for number, file in enumerate(files):
        yield number, _attempt(step, file)


def _on_cluster(step: Step, files: Sequence[File], client: Any) -> Generator[tuple[int, AnnData | str], None, None]:
    try:
        import distributed
    except ImportError as error:
        raise ImportError('A cluster needs Dask. Install it with: pip install "cytohebb[dask]"') from error

    with distributed.Client(client, set_as_default=False) if isinstance(client, str) else nullcontext(client) as client:
        # The step holds the reference. As a task of its own it is sent once, and unlike scattered data it outlives the
        # workers that hold it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(partial(_identity, step), key=f"step-{uuid4().hex}")
        numbers = {client.submit(_attempt, shared, file, pure=False): number for number, file in enumerate(files)}
        try:
            for future in distributed.as_completed(numbers, loop=client.loop):
                try:
                    yield numbers[future], future.result()
                except distributed.KilledWorker:
                    yield numbers[future], "Every worker that took it died. Give the workers more memory."
        finally:
            client.cancel([shared, *numbers])


def _identity(step: Step) -> Step:
    return step
