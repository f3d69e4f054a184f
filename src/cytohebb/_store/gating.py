"""Reading the gates that ``tl.gating`` has stored."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import find_channel
from .._utils.arguments import require_cells
from .versions import read_entry


class StoredGate(NamedTuple):
    """A polygon on two columns of ``X``, below the gate numbered ``parent``, or -1."""

    name: str
    parent: int
    columns: tuple[int, int]
    corners: np.ndarray


def read_gating(adata: AnnData, key: str) -> tuple[list[StoredGate], pd.DataFrame]:
    """Return the gates, parents first, and the summary of the populations."""
    require_cells(adata)
    if "corners" not in (entry := read_entry(adata, key)):
        raise KeyError(f"There are no gates under {key!r}. Run ch.tl.gating(adata, clusters) first.")
    corners = dict(list(entry["corners"].groupby("gate")[["x", "y"]]))
    gates = [
        StoredGate(name, int(parent), (find_channel(adata, x), find_channel(adata, y)), corners[number].to_numpy(float))
        for number, (name, parent, x, y) in enumerate(entry["gates"][["name", "parent", "x", "y"]].to_numpy())
    ]
    return gates, entry["summary"]


def chain_of(gates: list[StoredGate], last: int) -> list[StoredGate]:
    """Return the gates from the top down to one."""
    return [] if last < 0 else [*chain_of(gates, gates[last].parent), gates[last]]
