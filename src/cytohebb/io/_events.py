"""Decoding the DATA segment of an FCS file."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ._keywords import naming
from ._layout import Field, Layout
from ._scaling import Scaling

# Small enough that a block is decoded and scaled while it is still in the processor's cache.
_BLOCK_BYTES = 2**19


def read_events(
    path: Path,
    layout: Layout,
    channels: Sequence[int],
    scalings: Sequence[Scaling] | None,
    out: NDArray[np.float32],
    picks: NDArray[np.integer] | None = None,
) -> None:
    """Fill the columns of ``out`` with the given channels of all events or of some picks, a block at a time."""
    n_channels = len(layout.fields)
    row_size = sum(field.width for field in layout.fields)
    block_rows = max(_BLOCK_BYTES // row_size, 1)
    in_order = list(channels) == list(range(n_channels))
    as_stored = in_order and np.dtype(f"{layout.byte_order}f4").isnative and set(layout.fields) == {Field("F", 4)}
    to_scale = [(place, scalings[c]) for place, c in enumerate(channels) if scalings and scalings[c] != Scaling()]
    runs = _runs(layout.fields)
    buffer = np.empty((block_rows, row_size), dtype=np.uint8)
    unordered = np.empty((block_rows, n_channels), dtype=np.float32)
    with path.open("rb") as stream, naming(path):
        stream.seek(layout.start)
        for first in range(0, len(out), block_rows):
            block = out[first : first + block_rows]
            stored = block.view(np.uint8) if as_stored else buffer[: len(block)]
            if picks is None or len(picks) == layout.n_events:
                n_bytes = stream.readinto(stored.data)
            else:
                n_bytes = 0
                for row, event in zip(stored, picks[first : first + block_rows].tolist(), strict=True):
                    stream.seek(layout.start + event * row_size)
                    n_bytes += stream.readinto(row.data)
            if n_bytes != stored.nbytes:
                raise ValueError("it became shorter while it was read. Wait until it is completely copied.")
            if not as_stored:
                decoded = block if in_order else unordered[: len(block)]
                for field, columns, row_bytes, masks in runs:
                    decoded[:, columns] = _decode(stored[:, row_bytes], field, masks, layout.byte_order)
                if not in_order:
                    block[:] = decoded[:, channels]
            for place, scaling in to_scale:
                block[:, place] = scaling(block[:, place])


def _runs(fields: list[Field]) -> list[tuple[Field, slice, slice, NDArray[np.uint64]]]:
    """Group neighbouring channels of one format: its first field, its columns, its bytes in a row and its masks."""
    runs = []
    column = byte = 0
    for _, group in groupby(fields, key=lambda field: (field.datatype, field.width)):
        run = list(group)
        size = len(run) * run[0].width
        masks = np.array([field.mask for field in run], dtype=np.uint64)
        runs.append((run[0], slice(column, column + len(run)), slice(byte, byte + size), masks))
        column, byte = column + len(run), byte + size
    return runs


def _decode(stored: NDArray[np.uint8], field: Field, masks: NDArray[np.uint64], byte_order: str) -> NDArray[np.number]:
    width = field.width
    if field.datatype == "A":
        return stored.view(f"S{width}").astype(np.float64)
    if field.datatype != "I":
        return stored.view(f"{byte_order}f{width}")
    if width not in (1, 2, 4, 8):
        # numpy has no 24-bit integer, so add high bytes of zero.
        spare = (4 if width < 4 else 8) - width
        padding = (0, spare) if byte_order == "<" else (spare, 0)
        stored = np.pad(stored.reshape(len(stored), -1, width), ((0, 0), (0, 0), padding)).reshape(len(stored), -1)
        width += spare
    return stored.view(f"{byte_order}u{width}") & masks.astype(f"u{width}")
