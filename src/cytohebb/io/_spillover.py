"""The spillover matrix in a file's keywords, or in a table of its own."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from .._panel.rules import uncompensated_name
from .._utils.names import simplify
from ._delimited import read_cells
from ._keywords import naming
from ._numbers import NUMBER

SPILLOVER_KEYWORDS = ("spillover", "spill", "comp")
_NO_FLUORESCENCE = ("time", "event", "scatter", "instrument", "label")


def parse_spillover(keywords: dict[str, str], panel: pd.DataFrame) -> pd.DataFrame | None:
    """Return the matrix, with rows and columns named as in ``panel``, or None if the file has none.

    A detector that the file lacks keeps the name that the matrix gives it. A matrix that cannot be read is an error.
    """
    problems = []
    for key in SPILLOVER_KEYWORDS:
        size, *fields = (field.strip() for field in keywords.get(key, "").strip(", \r\n").split(","))
        # For none, instruments write "0", a word, or only the channels.
        if not fields or (size == str(len(fields)) and not any(map(NUMBER.fullmatch, fields))):
            continue
        try:
            return _matrix(size, fields, panel)
        except ValueError as error:
            problems.append(f"${key.upper()} {error}")
    if problems:
        raise ValueError(problems[0])
    return None


def _matrix(size: str, fields: list[str], panel: pd.DataFrame) -> pd.DataFrame:
    if not size.isdecimal() or not (n := int(size)):
        raise ValueError("does not start with its size")
    if len(fields) == n * n:
        # FCS 3.0's $COMP names no channels, and vendors store either the spillover or its inverse.
        dyes = panel.index[~panel["kind"].isin(_NO_FLUORESCENCE)]
        names, values = list(panel.index if n == len(panel) else dyes), _numbers(fields, n)
        values = values / 100 if np.allclose(np.diag(values), 100) else values
        if len(names) != n or not (np.diag(values) > 0.5).all():
            raise ValueError("names no channels, and is no spillover between the file's")
        if values.sum() < np.trace(values):
            values = np.linalg.inv(values)
            values /= np.diag(values)[:, None]
    else:
        names, values = [_name_in_panel(detector, panel) for detector in fields[:n]], _numbers(fields[n:], n)
    return pd.DataFrame(values, index=names, columns=names)


def _numbers(fields: list[str], n: int) -> np.ndarray:
    if len(fields) == 2 * n * n:
        fields = [f"{whole}.{part}" for whole, part in zip(fields[::2], fields[1::2], strict=True)]
    elif n * n < len(fields) < 2 * n * n:
        fields = _with_decimal_commas(fields, n)
    try:
        return np.array(fields, dtype=np.float64).reshape(n, n)
    except ValueError:
        raise ValueError(f"does not hold {n} x {n} numbers in one clear reading") from None


def _with_decimal_commas(fields: list[str], n: int) -> list[str]:
    """Return the one reading, if there is one, with 1 on the diagonal and 0 or a fraction elsewhere."""
    # For each number of fields used, up to two readings of them, each as its last number and the reading before
    readings: dict[int, list[tuple]] = {0: [()]}
    for place in range(n * n):
        longer: dict[int, list[tuple]] = {}
        for used, earlier in readings.items():
            whole, part = [*fields[used : used + 2], "", ""][:2]
            options = {1: whole} if whole == ("0" if place % (n + 1) else "1") else {}
            if place % (n + 1) and re.fullmatch(r"-?\d", whole) and re.fullmatch(r"\d*[1-9]\d*([eE]-?\d+)?", part):
                options[2] = f"{whole}.{part}"
            for step, number in options.items():
                longer[used + step] = [*longer.get(used + step, []), *((number, each) for each in earlier)][:2]
        readings = longer
    numbers: list[str] = []
    reading = found[0] if len(found := readings.get(len(fields), [])) == 1 else ()
    while reading:
        numbers.append(reading[0])
        reading = reading[1]
    return numbers[::-1]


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
    for spell in (str, simplify, lambda name: simplify(uncompensated_name(name))):
        found = [name for name, channel in panel["channel"].items() if spell(channel) == spell(detector)]
        if len(found) == 1:
            return str(found[0])
    # Some instruments list parameter numbers instead of names.
    if (number := re.fullmatch(r"(?:\$?P)?(\d+)N?", detector)) and 1 <= int(number[1]) <= len(panel):
        return str(panel.index[int(number[1]) - 1])
    return detector
