"""Building ``obs`` for millions of events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


def build_obs(files: pd.DataFrame, n_events: Sequence[int]) -> pd.DataFrame:
    """Repeat each row of ``files`` for the events of that file, and number the events within it."""
    total = sum(n_events)
    columns: dict[Any, Any] = {name: _repeat(values, n_events) for name, values in files.items()}
    dtype = np.int32 if max(n_events) < 2**31 else np.int64
    columns["event"] = np.concatenate([np.arange(count, dtype=dtype) for count in n_events])
    return pd.DataFrame(columns, index=cell_names(total), copy=False)


def _repeat(values: pd.Series, counts: Sequence[int]) -> Any:
    if values.dtype.kind in "biuf":
        # Not every nullable type of pandas can be saved.
        plain = values.to_numpy(dtype=float, na_value=np.nan) if values.hasnans else np.array(values.tolist())
        return np.repeat(plain, counts)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        text = values.astype(object).map(str, na_action="ignore")
        values = text.astype(pd.CategoricalDtype(list(text.dropna().unique())))
    return pd.Categorical.from_codes(
        np.repeat(values.cat.codes.to_numpy(), counts), values.cat.categories, values.cat.ordered
    )


def cell_names(count: int) -> pd.Index:
    """Return row numbers as strings of equal length.

    Joining two short strings is several times faster than formatting a number, and pandas sees that sorted names are
    unique without building a hash table.
    """
    width = len(str(max(count - 1, 0)))
    tail_width = min(width, 3)
    tails = [str(number).zfill(tail_width) for number in range(10**tail_width)]
    heads = [str(number).zfill(width)[:-tail_width] for number in range(0, count, len(tails))]
    names = np.add.outer(np.array(heads, dtype=object), np.array(tails, dtype=object)).ravel()[:count]
    index = pd.Index(names, dtype=object, copy=False)
    index.is_monotonic_increasing  # noqa: B018 (the answer is cached, and settles uniqueness as well)
    return index
