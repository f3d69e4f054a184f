"""Refusing a job that cannot fit in memory."""

import psutil

from .._utils.errors import with_remedies
from .._utils.limits import memory_limit

# Peak bytes for each of a cell's k neighbours, as benchmarks/scale.py measures them
_SHARED, _SEARCHING, _CLUSTERING = 34, 13, 10
_PER_CELL = 100


def peak_bytes(n_cells: int, n_markers: int, k: int, *, searching: bool, clustering: bool) -> int:
    """Estimate the memory that building a graph, clustering on it, or both take beyond the input."""
    per_link = _SHARED + searching * _SEARCHING + clustering * _CLUSTERING
    return n_cells * (k * per_link + 8 * n_markers + _PER_CELL)


def require_memory(shape: tuple[int, ...], k: int, *, searching: bool, clustering: bool) -> None:
    """Raise if the memory that we may use, less what this process holds, is too little."""
    n_cells, n_markers = shape
    needed = peak_bytes(n_cells, n_markers, k, searching=searching, clustering=clustering)
    room = memory_limit() - psutil.Process().memory_info().rss
    if needed > room:
        raise with_remedies(
            MemoryError,
            f"{n_cells:,} cells with k={k} need about {needed / 1e9:.1f} GB, and this machine or job has "
            f"{room / 1e9:.1f} GB to give, enough for about {n_cells * max(room, 0) // needed:,}. Cluster a sketch, "
            "which keeps rare populations, and label all cells from it: ",
            python="ch.pp.sketch, then ch.tl.transfer.",
            option="--sketch.",
        )
