"""Rows of cells from CSV, TSV and xlsx files."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile

import pandas as pd

from ._text import decode

HEAD_LINES = 2000
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a table of text."""
    try:
        yield TextIOWrapper(BytesIO(decode(path.read_bytes()).encode()), "utf-8")  # a quarter of a StringIO's memory
    except csv.Error as error:
        raise ValueError(f"it is not a table of text ({error}). Save it as 'CSV UTF-8'.") from None


def split_lines(stream: TextIO, limit: int | None = None, *, spaces: bool = False) -> tuple[list[list[str]], str]:
    """Return the cells of each row and their delimiter, which is the one that splits the most lines alike."""
    lines = list(islice(stream, limit))

    def agreement(delimiter: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines[:HEAD_LINES], delimiter=delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    # The comma comes after the others because it also serves as a decimal mark.
    delimiter = max("\t;|,", key=agreement)
    if not agreement(delimiter):
        delimiter = " " if spaces else "\t"
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows], delimiter


def read_cells(path: Path, fitness: Callable[[pd.DataFrame], float] = lambda cells: cells.size) -> pd.DataFrame:
    """Read a small table as text, with no header, indexed by the row numbers that a spreadsheet would show.

    Of a workbook's sheets, the first that fits best is taken.
    """
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        try:
            book = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
        except BadZipFile, KeyError:
            raise ValueError("it is not an Excel workbook. Save it again as .xlsx or CSV.") from None
        sheets = list(book.values())
    else:
        with open_text(path) as stream:
            rows, _ = split_lines(stream)
        width = max(map(len, rows), default=0)
        sheets = [pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object)]
    sheets = [sheet.astype(object).fillna("").map(_as_seen).astype(object) for sheet in sheets]
    cells = sheets[0] if len(sheets) == 1 else max(sheets, key=lambda sheet: 0 if sheet.empty else fitness(sheet))
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _as_seen(cell: str) -> str:
    """Remove the differences that nobody can see, such as a no-break space."""
    if cell.isascii() and "  " not in cell:
        return cell.strip()
    visible = re.sub("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]", "", unicodedata.normalize("NFC", cell))
    return re.sub(r"[^\S\n]+", " ", visible).strip()
