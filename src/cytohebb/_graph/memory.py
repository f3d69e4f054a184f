"""Refusing a job that cannot fit in memory."""

import psutil

from .._utils.errors import with_remedies
from .._utils.limits import memory_limit

# Peak bytes for each of a cell's k neighbours, as benchmarks/scale.py measures them
_GRAPH, _CLUSTERING = 29, 7
_PER_CELL = 100


def peak_bytes(n_cells: int, n_markers: int, k: int, *, clustering: bool) -> int:
    """Estimate the memory that a graph takes beyond the input, with or without a clustering on it."""
    return n_cells * (k * (_GRAPH + clustering * _CLUSTERING) + 8 * n_markers + _PER_CELL)


def require_memory(shape: tuple[int, ...], k: int, *, clustering: bool) -> None:
    """Raise if the memory that we may use, less what this process holds, is too little."""
    n_cells, n_markers = shape
    needed = peak_bytes(n_cells, n_markers, k, clustering=clustering)
    room = memory_limit() - psutil.Process().memory_info().rss
    if needed > room:
        raise with_remedies(
            MemoryError,
            f"{n_cells:,} cells with k={k} need about {needed / 1e9:.1f} GB, and this machine or job has "
            f"{room / 1e9:.1f} GB to give, enough for about {n_cells * max(room, 0) // needed:,}. Use a sketch, "
            "which keeps rare populations: ",
            python="ch.tl.rhlc(adata, sketch=True), or ch.pp.sketch and then ch.tl.transfer.",
            option="--sketch.",
        )
