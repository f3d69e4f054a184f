"""One file of a cohort, read and prepared as all the others are."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from ..io._fcs import Plan, read_planned

Prepare = Callable[[AnnData], AnnData | None]


@dataclass(frozen=True)
class File:
    """All that a worker needs to read a file. ``export`` is the name of its labelled copy."""

    plan: Plan
    name: str
    export: str

    def load(self, prepare: Prepare | None) -> AnnData:
        """Read the file, and let the user's function preprocess it."""
        events = read_planned(self.plan)
        prepared = prepare(events) if prepare else None
        return prepared if isinstance(prepared, AnnData) else events

    def fingerprint(self, events: AnnData, *settings: Any) -> str:
        """Sum up what a result depends on. It goes by the prepared values, since functions cannot be compared."""
        status = self.plan.data_sets[0].path.stat()
        obs: Any = events.obs
        known = (
            version("cytohebb"),
            status.st_size,
            status.st_mtime_ns,
            [list(events.var[name]) for name in events.var],
            settings,
        )
        digest = hashlib.sha256(repr(known).encode())
        digest.update(np.ascontiguousarray(events.X).data)
        digest.update(pd.util.hash_pandas_object(obs, index=False).to_numpy().data)
        return digest.hexdigest()


def usable(events: AnnData, columns: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Tell which events are cells to cluster: not flagged by `pp.clean`, and finite in these channels."""
    finite = np.isfinite(np.asarray(events.X)).all(axis=1, where=np.isin(np.arange(events.n_vars), columns))
    return finite & np.asarray(events.obs.get("clean", True), dtype=bool)
