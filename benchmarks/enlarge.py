"""Large inputs from a gated set, by resampling with local noise.

A new cell has the gate of a random real cell. It takes each marker from another random one of that cell's 30 nearest
neighbours, and adds a little noise to the values that are not 0. Noise around the real cell alone would leave a clump
of near copies for each.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from common import load
from numpy.typing import NDArray

import cytohebb as ch

_JITTER = 0.5  # of the difference between two neighbours
_CHUNK = 250_000


def enlarge(values: NDArray[np.float32], n_cells: int, seed: int = 0) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Return new cells, and the real cell that each stands for."""
    ch.pp.neighbors(adata := AnnData(values))
    neighbors = adata.obsp["distances"].indices.reshape(len(values), -1)
    rng, markers = np.random.default_rng(seed), np.arange(values.shape[1])
    floor = values.min(axis=0)  # noise is reflected there, so that counts do not turn negative
    sources, cells = rng.integers(len(values), size=n_cells), np.empty((n_cells, len(markers)), np.float32)

    def nearby(rows: NDArray[np.intp]) -> Any:
        slots = rng.integers(neighbors.shape[1], size=(len(rows), len(markers)), dtype=np.int8)
        return values[neighbors[rows[:, None], slots], markers]

    for start in range(0, n_cells, _CHUNK):
        rows = sources[start : start + _CHUNK]
        drawn = nearby(rows)
        noise = _JITTER * (nearby(rows) - nearby(rows)) * rng.random(drawn.shape, np.float32)
        cells[start : start + _CHUNK] = floor + np.abs(drawn + noise * (drawn != 0) - floor)
    return cells, sources


def large_input(name: str, n_cells: int) -> tuple[NDArray[np.float32], pd.Categorical]:
    """Return transformed cells and their gates: an enlarged .npz file, or for "simulated" a simulated marrow."""
    if name == "simulated":
        ch.pp.arcsinh(adata := ch.datasets.marrow_simulated(n_cells), cofactor=5, keep_raw=False)
        return adata.X, adata.obs["gate"].array
    values, labels = load(Path(name))
    cells, sources = enlarge(values, n_cells)
    return cells, pd.Categorical(np.where(labels == "", None, labels))[sources]
