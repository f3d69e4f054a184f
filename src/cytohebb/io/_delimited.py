"""Rows of cells from CSV, TSV and xlsx files."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile

import pandas as pd

HEAD_LINES = 2000
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 table."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            yield stream
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"it is not a table in UTF-8 text ({error}). Save it as 'CSV UTF-8'.") from None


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


def read_cells(path: Path) -> pd.DataFrame:
    """Read a small table as text, with no header, indexed by the row numbers that a spreadsheet would show."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        try:
            sheet = pd.read_excel(path, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
        except (BadZipFile, KeyError):
            raise ValueError("it is not an Excel workbook. Save it again as .xlsx or CSV.") from None
        cells = sheet.fillna("").map(str.strip)
    else:
        with open_text(path) as stream:
            rows, _ = split_lines(stream)
        width = max(map(len, rows), default=0)
        cells = pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object)
    return cells.astype(object).set_axis(pd.RangeIndex(1, len(cells) + 1))
