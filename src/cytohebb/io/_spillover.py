"""The spillover matrix in a file's keywords, or in a table of its own."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils.names import simplify
from ._delimited import read_cells
from ._keywords import naming

SPILLOVER_KEYWORDS = ("spillover", "spill")


def parse_spillover(keywords: dict[str, str], panel: pd.DataFrame) -> pd.DataFrame | None:
    """Return the matrix, with rows and columns named as in ``panel``, or None if the file has no complete one.

    A detector that the file lacks keeps the name that the matrix gives it.
    """
    for key in SPILLOVER_KEYWORDS:
        size, *fields = (field.strip() for field in keywords.get(key, "").strip(", \r\n").split(","))
        if not size.isdecimal() or not (n := int(size)) or len(fields) != n + n * n:
            continue
        try:
            values = np.array(fields[n:], dtype=np.float64).reshape(n, n)
        except ValueError:
            continue
        names = [_name_in_panel(detector, panel) for detector in fields[:n]]
        return pd.DataFrame(values, index=names, columns=names)
    return None


def read_spillover_table(path: Path) -> pd.DataFrame:
    """Read a matrix with detectors in its header and, as FlowJo and R write it, perhaps in its first column too."""
    with naming(path):
        rows = [[cell for cell in row if cell] for row in read_cells(path).to_numpy().tolist()]
        # A title, or Excel's "sep=;", fills one cell, and no matrix is so small.
        header, *body = [row for row in rows if len(row) > 1] or [[]]
        n = len(body)
        if not n or len(header) not in (n, n + 1) or {len(row) for row in body} not in ({n}, {n + 1}):
            raise ValueError("a spillover matrix is a header of detectors and one full row for each, and no more.")
        names = [name.lstrip("# ").partition("::")[0].strip() for name in header[-n:]]
        index = names if len(body[0]) == n else [row[0].partition("::")[0].strip() for row in body]
        cells = pd.Series([cell for row in body for cell in row[-n:]])
        values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(np.float64)
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            row, column = divmod(int(bad[0]), n)
            raise ValueError(
                f"the spillover of {index[row]} into {names[column]} is {cells[bad[0]]!r}. Make it a number."
            )
        return pd.DataFrame(values.reshape(n, n), index, names)


def format_spillover(matrix: pd.DataFrame, detectors: list[str]) -> str:
    """Write a matrix as the value of $SPILLOVER."""
    return ",".join([str(len(detectors)), *detectors, *map(str, matrix.to_numpy().ravel())])


def _name_in_panel(detector: str, panel: pd.DataFrame) -> str:
    for spell in (str, simplify):
        found = [name for name, channel in panel["channel"].items() if spell(channel) == spell(detector)]
        if len(found) == 1:
            return str(found[0])
    # Some instruments list parameter numbers instead of names.
    if (number := re.fullmatch(r"(?:\$?P)?(\d+)N?", detector)) and 1 <= int(number[1]) <= len(panel):
        return str(panel.index[int(number[1]) - 1])
    return detector
