"""The files of a cohort that are in memory together."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.groups import is_clean
from .._store.labels import UNASSIGNED
from .._utils.layers import obs_of
from .._utils.study import sharing
from ..io._barcode_key import BARCODE
from ..io._fcs import Plan, read_planned

Prepare = Callable[[AnnData], AnnData | None]


@dataclass(frozen=True)
class Part:
    """All that a worker needs to read some files. Their cells are tallied by ``unit``."""

    plan: Plan
    exports: list[str]
    unit: Literal["file", "sample"] = "file"
    read: Callable[[Plan], AnnData] = read_planned
    can_skim: bool = False  # whether an event reads the same without the others of its file

    @property
    def name(self) -> str:
        """What to call it in a message."""
        first, *others = self.plan.files["file"]
        return first + (f" and {len(others)} more" if others else "")

    def size(self) -> int:
        """Count the events."""
        return sum(layout.n_events for layout in self.plan.layouts)

    def load(self, prepare: Prepare | None) -> AnnData:
        """Read the files, and preprocess them."""
        events = self.read(self.plan)
        prepared = prepare(events) if prepare else None
        return prepared if isinstance(prepared, AnnData) else events

    def catch_up(self, step: Prepare) -> None:
        """Take events that are held, and prepared already, through one more step. These are read anew each time."""

    def fingerprint(self, events: AnnData, *settings: Any) -> str:
        """Sum up what a result depends on. It goes by the prepared values, since functions cannot be compared."""
        files = [(status.st_size, status.st_mtime_ns) for each in self.plan.data_sets for status in [each.path.stat()]]
        described = [list(events.var[name]) for name in events.var], events.uns.get("meta"), events.uns.get("files")
        digest = hashlib.sha256(repr((version("cytohebb"), files, self.exports, described, settings)).encode())
        digest.update(np.ascontiguousarray(events.X).data)
        digest.update(pd.util.hash_pandas_object(obs_of(events), index=False).to_numpy().data)
        return digest.hexdigest()


@dataclass(frozen=True)
class HeldPart(Part):
    """A whole study, which is read once and prepared once, in place."""

    _held: dict[str, AnnData] = field(default_factory=dict)

    def load(self, prepare: Prepare | None) -> AnnData:
        """Return the events, which stay prepared once they are."""
        if not self._held:
            self._held["read"] = self.read(self.plan)
        if prepare and "prepared" not in self._held:
            prepare(self._held["read"])
            self._held["prepared"] = self._held["read"]
        return self._held["read"]

    def catch_up(self, step: Prepare) -> None:
        """Take the events through it."""
        step(self._held["prepared"])


def following(events: AnnData, prepare: Prepare, decisions: dict[str, Any]) -> AnnData | None:
    """Prepare some files as was decided for all."""
    with sharing(decisions):
        return prepare(events)


def lacks_barcode(events: AnnData) -> NDArray[np.bool_]:
    """Tell which events `pp.debarcode` could not assign."""
    if "yields" not in events.uns.get(BARCODE, ()):
        return np.zeros(events.n_obs, dtype=bool)
    return (obs_of(events)[BARCODE] == UNASSIGNED).to_numpy()


def usable(events: AnnData, columns: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Tell which events are cells to cluster: clean, with a clear barcode if any, and finite in these channels."""
    finite = np.isfinite(np.asarray(events.X)).all(axis=1, where=np.isin(np.arange(events.n_vars), columns))
    if not (keep := finite & is_clean(events) & ~lacks_barcode(events)).any():
        raise ValueError("No event is left as a cell. Check the files and their cleaning, or leave them out.")
    return keep
