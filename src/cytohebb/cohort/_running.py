"""Running a step on every part, here or on a Dask cluster."""

import gc
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any
from uuid import uuid4

from anndata import AnnData

from .._utils import log
from .._utils.errors import REFUSALS, message_of, with_remedies
from .._utils.folders import is_out_of_room
from ._parts import Part

Step = Callable[[Part], AnnData]
# If this many parts fail before one succeeds, the fault is in the settings.
_PATIENCE = 3
_EVENTS_PER_COLLECTION = 50_000
_uncollected: list[int] = []


def threads_of_workers(client: Any, n_jobs: int | None) -> int | None:
    """Return the threads for each part. A cluster's workers have their own, so there the default is one."""
    return 1 if client is not None and n_jobs is None else n_jobs


def for_each_part(step: Step, parts: Sequence[Part], client: Any, description: str) -> list[AnnData]:
    """Return the results in the order of the parts. A bad file does not stop the others; all are named at the end."""
    if client is None and len(parts) == 1:
        return [step(parts[0])]
    results: dict[int, AnnData] = {}
    failures: dict[int, Exception] = {}
    with closing(_here(step, parts) if client is None else _on_cluster(step, parts, client)) as outcomes:
        for number, outcome in log.progress(outcomes, description, total=len(parts), unit="part"):
            if not isinstance(outcome, Exception):
                results[number] = outcome
            elif is_out_of_room(outcome):
                raise outcome
            else:
                failures[number] = outcome
            if len(failures) >= _PATIENCE and not results:
                break
    if not failures:
        return [results[number] for number in range(len(parts))]
    n_done = sum(len(parts[number].exports) for number in results)
    kept = f"\nThe other {n_done} file(s) are done. Mend or remove these, and run again." if results else ""
    python, option = (
        "".join(f"\n  {parts[n].name}: {message_of(failures[n], for_command=in_command)}" for n in sorted(failures))
        for in_command in (False, True)
    )
    raise with_remedies(ValueError, f"{description} failed for", python=python + kept, option=option + kept)


def _attempt(step: Step, part: Part) -> AnnData | Exception:
    """Return the result, or why the part was refused."""
    try:
        return step(part)
    except REFUSALS as error:
        return error.with_traceback(None)  # which would hold on to the events
    except Exception as error:
        error.add_note(f"This happened with {part.name}.")
        raise
    finally:
        _free_memory(sum(layout.n_events for layout in part.plan.layouts))


def _free_memory(n_events: int) -> None:
    """Collect the views of finished files, which refer to themselves. That takes longer than a small file does."""
    _uncollected.append(n_events)
    if sum(_uncollected) > _EVENTS_PER_COLLECTION:
        _uncollected.clear()
        gc.collect()


def _here(step: Step, parts: Sequence[Part]) -> Generator[tuple[int, AnnData | Exception]]:
    for number, part in enumerate(parts):
        yield number, _attempt(step, part)


def _on_cluster(step: Step, parts: Sequence[Part], client: Any) -> Generator[tuple[int, AnnData | Exception]]:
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
        numbers = {client.submit(_attempt, shared, part, pure=False): number for number, part in enumerate(parts)}
        try:
            for future in distributed.as_completed(numbers, loop=client.loop):
                try:
                    yield numbers[future], future.result()
                except distributed.KilledWorker:
                    yield numbers[future], MemoryError("Every worker that took it died. Give the workers more memory.")
        finally:
            client.cancel([shared, *numbers])


def _identity(step: Step) -> Step:
    return step
