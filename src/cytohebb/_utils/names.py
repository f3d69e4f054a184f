"""Comparing names, and making them unique, storable or short."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd


def make_unique(names: Sequence[str]) -> list[str]:
    """Append "-1", "-2", ... to the repeats of a name."""
    taken = set(names)
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in unique or (number and candidate in taken):
            number += 1
            candidate = f"{name}-{number}"
        unique[candidate] = None
    return list(unique)


def simplify(name: str) -> str:
    """Drop the case and punctuation that differ between spellings of one name, as in CD3, cd-3 and CD_3."""
    return re.sub(r"[^\w+]|_", "", name.casefold())


def list_some(names: Sequence[str]) -> str:
    """Name the first few entries of a list, for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def storable_keys(names: Iterable[str]) -> list[str]:
    """Turn names into distinct keys that HDF5 and Zarr accept; both take slashes and leading dots for paths."""
    return make_unique([re.sub(r"[/\\]|^\.|^$", "_", name) for name in names])


def storable_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns, which become keys on disk. The index is stored as text and can stay."""
    return frame.set_axis(storable_keys(map(str, frame.columns)), axis="columns")
