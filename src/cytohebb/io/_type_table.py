"""A user's table of populations by markers."""

from pathlib import Path

import pandas as pd

from .._store.labels import UNASSIGNED
from ._csv import from_text
from ._delimited import MISSING, read_cells
from ._keywords import naming
from ._paths import PathLike

# For each population, "+", "-" or "mid" for the markers that matter
Rows = dict[str, dict[str, str]]
# ACDC has 1, -1 and 0 for any. Scyan leaves those empty, and has numbers between for middling.
_SIGNS = {
    "+": ("+", "++", "+++", "1", "1.0", "pos", "positive", "hi", "high", "bright"),
    "-": ("-", "\u2212", "\u2013", "\u2014", "-1", "-1.0", "neg", "negative"),
    "mid": ("mid", "int", "intermediate", "dim", "lo", "low", "0.5", "-0.5"),
    "": (*(word.lower() for word in MISSING), "0", "0.0", "any", "+/-", "+-", "±", "none"),
}
_SIGN_OF = {word: sign for sign, words in _SIGNS.items() for word in words}
_MOST_ROWS = 300
_FORM = "It needs a header of markers, and for each population a row with its name and +, -, mid or nothing under each."


def read_type_table(source: pd.DataFrame | PathLike) -> Rows:
    """Read and check a table."""
    if isinstance(source, pd.DataFrame):
        table = source if isinstance(source.index, pd.RangeIndex) else source.rename_axis("population").reset_index()
        rows = [list(table.columns), *table.astype(object).where(table.notna(), "").to_numpy().tolist()]
        with naming(Path("the table")):
            return _parse(pd.DataFrame(rows, dtype=object).map(lambda cell: str(cell).strip()))
    if not isinstance(source, str | Path) or not (path := Path(source).expanduser()).is_file():
        raise ValueError(f"There is no table of cell types {source!r}. Give a file, a DataFrame, 'human' or 'mouse'.")
    with naming(path):
        return _parse(read_cells(path).map(from_text))


def _parse(cells: pd.DataFrame) -> Rows:
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]
    cells = cells[(cells.iloc[:, 1:] != "").any(axis=1).cummax()]  # a title has the first cell alone
    if len(cells) < 2 or len(cells) > _MOST_ROWS + 1:
        raise ValueError(f"it must have 1 to {_MOST_ROWS} populations. {_FORM}")
    markers = list(cells.iloc[0, 1:])
    if "" in markers or len(set(markers)) < len(markers):
        raise ValueError(f"its header {markers} must name each marker once. {_FORM}")
    rows: Rows = {}
    for number, name, *words in cells.iloc[1:].itertuples():
        signs = {
            marker: _SIGN_OF.get(word.lower().replace(",", ".")) for marker, word in zip(markers, words, strict=True)
        }
        if unknown := [marker for marker, sign in signs.items() if sign is None]:
            raise ValueError(f"row {number} has {words[markers.index(unknown[0])]!r} under {unknown[0]}. {_FORM}")
        if name in ("", UNASSIGNED, *rows):
            raise ValueError(f"the population in row {number} cannot be named {name!r}. Give each a name of its own.")
        rows[name] = {marker: str(sign) for marker, sign in signs.items()}
    return rows
