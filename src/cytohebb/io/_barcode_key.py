"""Barcode keys, and the samples that they make of a file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._store.labels import UNASSIGNED
from ._concatenated import NUMBER
from ._delimited import read_cells
from ._keywords import naming
from ._obs import build_obs
from ._paths import PathLike
from ._sample_sheet import join_by_barcode

BARCODE = "barcode"
# For each barcode, whether it is positive in each channel
Key = dict[str, dict[str, bool]]
_MOST_CHANNELS, _MOST_BARCODES = 40, 2_000
_FORM = "It needs a header of masses or channels, and for each barcode a row with its name and a 0 or 1 under each."


def read_key(key: pd.DataFrame | PathLike) -> Key:
    """Read a table of barcodes by channels, as CATALYST and Zunder's debarcoder save it."""
    if isinstance(key, pd.DataFrame):
        has_names = isinstance(key.index, pd.RangeIndex) and key.select_dtypes(exclude=["number", "bool"]).size
        table = key if has_names else key.reset_index()
        rows = [list(table.columns), *table.itertuples(index=False)]
        try:
            return _parse(pd.DataFrame(rows, range(len(rows)), dtype=object).fillna("").map(str))
        except ValueError as error:
            raise ValueError(f"key: {error}") from None
    if not isinstance(key, str | Path) or not (path := Path(key).expanduser()).is_file():
        raise ValueError(f"There is no barcode key {key!r}. Give a CSV file or a DataFrame. {_FORM}")
    with naming(path):
        return _parse(read_cells(path))


def _parse(cells: pd.DataFrame) -> Key:
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]
    cells = cells[((cells != "").sum(axis=1) >= 2).cummax()]  # a title has one cell
    if len(cells) < 2 or cells.shape[1] < 3:
        raise ValueError(f"it has no barcodes. {_FORM}")
    channels, body = [cell for cell in cells.iloc[0] if cell][1 - cells.shape[1] :], cells.iloc[1:]
    if len(channels) < cells.shape[1] - 1 or all(map(_is_bit, channels)):
        raise ValueError(f"row {cells.index[0]} does not name every channel. {_FORM}")
    if len(channels) > _MOST_CHANNELS or len(body) > _MOST_BARCODES:
        raise ValueError(f"a key can have up to {_MOST_CHANNELS} channels and {_MOST_BARCODES:,} barcodes. {_FORM}")
    if len(set(channels)) < len(channels):
        raise ValueError(f"its header {channels} names a channel twice. Name each once.")
    key: Key = {}
    for number, name, *bits in body.itertuples():
        if bad := [bit for bit in bits if not _is_bit(bit)]:
            raise ValueError(f"row {number} has {bad[0]!r} where a 0 or 1 should be. {_FORM}")
        code = {channel: bit[0] in "1Tt" for channel, bit in zip(channels, bits, strict=True)}
        if name in ("", UNASSIGNED, *key):
            raise ValueError(f"the barcode in row {number} cannot be named {name!r}. Give each a name of its own.")
        if twins := [other for other, known in key.items() if known == code]:
            raise ValueError(
                f"{twins[0]!r} and {name!r} have the same barcode, so nothing tells them apart. Correct one."
            )
        key[name] = code
    return key


def _is_bit(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)[01]([.,]0*)?|true|false", cell))


def barcoded_samples(files: pd.DataFrame, key: Key, sheet: PathLike | None) -> pd.DataFrame:
    """Return a row for each barcode of each file, or for those that the sheet lists."""
    pairs = files[["file"]].merge(pd.DataFrame({BARCODE: list(key), NUMBER: np.arange(len(key))}), how="cross")
    stems = pairs["file"].map(dict(zip(files["file"], files["sample"], strict=True)))
    pairs.insert(0, "sample", pairs[BARCODE] if len(files) == 1 else stems + "_" + pairs[BARCODE])
    return (pairs if sheet is None else join_by_barcode(pairs, sheet)).drop(columns=BARCODE)


def split_by_barcode(obs: pd.DataFrame, samples: pd.DataFrame, nearest: NDArray[np.integer]) -> pd.DataFrame:
    """Give each event the columns of its barcode's sample. ``nearest`` has its place in the key.

    An event of a barcode that is no sample goes with one of its file's, and ``obs["barcode"]`` leaves it unassigned.
    """
    files = obs["file"].cat.categories.get_indexer(pd.Index(samples["file"]))
    row_of = np.full((len(obs["file"].cat.categories), max(nearest.max(), samples[NUMBER].max()) + 1), -1)
    row_of[files, samples[NUMBER]] = np.arange(len(samples))
    codes = obs["file"].cat.codes.to_numpy()
    rows = row_of[codes, nearest]
    described = build_obs(samples.drop(columns=NUMBER), [1] * len(samples)).drop(columns="event")
    described = described.iloc[np.where(rows < 0, row_of.max(axis=1)[codes], rows)].set_axis(obs.index)
    split = pd.concat([described, obs.drop(columns=described.columns, errors="ignore")], axis=1)
    return split.assign(**{BARCODE: split[BARCODE].mask(rows < 0, UNASSIGNED)})
