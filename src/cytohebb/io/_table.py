"""Reading events from a table of text."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.kinds import describe_channels
from .._utils.names import storable_keys
from ._delimited import HEAD_LINES, MISSING, open_text, split_lines
from ._keywords import naming
from ._numbers import NUMBER, decimal_mark, to_numbers
from ._obs import build_obs
from ._paths import PathLike


def read_table(path: PathLike, *, header: bool | None = None, decimal: Literal[".", ","] | None = None) -> AnnData:
    """Read a CSV or TSV export of FlowJo or Cytobank, or a table of bare numbers, with one row per event.

    Lines above the header are skipped, and columns of text go to ``obs``. The values are taken as they are: a table
    does not say whether they were compensated or transformed.

    Parameters
    ----------
    path
        A text file whose columns are separated by commas, tabs, semicolons or spaces.
    header
        Whether a row names the columns. Needed only if those names are all numbers.
    decimal
        The decimal mark. Needed only if every number could be read either way, as 1,234 can.

    Returns
    -------
    Events by channels, laid out as by :func:`~cytohebb.io.read_fcs`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> import pandas as pd
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "export.csv")
    ...     pd.DataFrame({"FSC-A": [51200, 48900], "PE-A :: CD4": [830.5, 12.25]}).to_csv(path)
    ...     adata = ch.io.read_table(path)
    >>> adata.var["kind"].to_dict()
    {'FSC-A': 'scatter', 'CD4': 'marker'}
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    path = Path(path).expanduser()
    with naming(path), open_text(path) as stream:
        head, delimiter = split_lines(stream, HEAD_LINES, spaces=True)
        first, names = _find_events(head, header)
        decimal = decimal or _settle_decimal_mark(head[first:], delimiter)
        stream.seek(0)
        table = pd.read_csv(
            stream,
            sep=r"\s+" if delimiter == " " else delimiter,
            skiprows=first,
            header=None,
            names=range(max(len(row) for row in [names, *head[first:]])),
            decimal=decimal,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,  # or a column could come back part numbers and part text
        )
        table = table.set_axis(table.index + first + 1).dropna(how="all")
        return _to_anndata(table, names, decimal, path)


def _find_events(rows: list[list[str]], header: bool | None) -> tuple[int, list[str]]:
    """Return the first row of events, and the names of the columns, which are empty without a header."""
    filled = [(number, row) for number, row in enumerate(rows) if any(row) and not row[0].startswith("#")]
    numeric = {number: tuple(bool(NUMBER.fullmatch(cell)) for cell in row) for number, row in filled}
    patterns = Counter(pattern for pattern in numeric.values() if any(pattern))
    if not patterns:
        raise ValueError("it has no rows of numbers. Export the events as CSV or TSV; for FCS files, use read_fcs.")
    # Keyword lines above the header can be many, but have one number at most.
    usual = max(patterns, key=lambda pattern: patterns[pattern] * sum(pattern))
    wanted = [column for column, is_number in enumerate(usual) if is_number]
    first = next(number for number, _ in filled if numeric[number] == usual)
    above = [(number, row) for number, row in enumerate(rows[:first]) if any(row)]
    # Rows with a gap or a stray word are events too, and get their error later.
    while above and _is_damaged_event(above[-1][1], wanted):
        first = above.pop()[0]
    if header and not (above and len(above[-1][1]) >= len(usual) - 1):
        return first + 1, rows[first]
    if header is False or not above:
        return first, []
    line, names = above[-1]
    if len(above) > 1 and above[-2][0] == line - 1 and sum(map(bool, above[-2][1])) >= max(len(wanted), 3):
        raise ValueError(f"lines {line} and {line + 1} could each be the header. Delete the one that is not.")
    if len(names) == len(usual) + 1 and names[0] == "#":
        names = names[1:]  # numpy.savetxt
    elif len(names) == len(usual) - 1 > 1 and rows[first][-1]:
        names = ["", *names]  # R has no heading for its row names
    if sum(map(bool, names)) < len(wanted) - 1 or len(names) <= wanted[-1]:
        raise ValueError(
            f"line {line + 1} has {sum(map(bool, names))} names for {len(wanted)} columns of numbers. "
            "Name every column, or pass header=False."
        )
    return first, [names[0].removeprefix("# "), *names[1:]]


def _is_damaged_event(row: list[str], numeric_columns: list[int]) -> bool:
    cells = [row[column] for column in numeric_columns if column < len(row) and row[column] not in MISSING]
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _settle_decimal_mark(rows: list[list[str]], delimiter: str) -> Literal[".", ","]:
    # Between commas, a comma within quotes groups thousands unless some number shows otherwise.
    if mark := decimal_mark(cell for row in rows for cell in row) or ("." if delimiter == "," else None):
        return mark
    example = next(cell for row in rows for cell in row if "," in cell and NUMBER.fullmatch(cell))
    raise ValueError(f"{example} could have a decimal or a thousands mark. Pass decimal=',' or decimal='.'.")


def _to_anndata(table: pd.DataFrame, names: list[str], decimal: str, path: Path) -> AnnData:
    numbers: list[tuple[str, pd.Series]] = []
    texts: list[tuple[str, pd.Series]] = []
    for place, (_, column) in enumerate(table.items()):
        name = names[place] if place < len(names) else ""
        if not name and (column.isna().all() or (names and not place)):
            continue  # a delimiter at the end of each line, or the row numbers of R and pandas
        if names and not name:
            raise ValueError(f"line {column.dropna().index[0]} has a value in column {place + 1}, which has no name.")
        values = _as_numbers(column, name or str(place), decimal)
        (texts if values is None else numbers).append((name or str(place), column if values is None else values))
    if not numbers or table.empty:
        raise ValueError("it has no column of numbers. Export the events as CSV or TSV.")
    # FlowJo heads a column "detector :: marker".
    parts = [name.partition("::") for name, _ in numbers]
    var = describe_channels([part[0].strip() for part in parts], [part[2].strip() for part in parts])
    X = np.empty((len(table), len(numbers)), dtype=np.float32)
    for place, ((name, values), kind) in enumerate(zip(numbers, var["kind"], strict=True)):
        if kind != "label" and values.isna().any():
            raise ValueError(f"line {values.isna().idxmax()} has no value for {name!r}. Fill it in or delete the line.")
        X[:, place] = values
    obs = build_obs(pd.DataFrame({"sample": [path.stem], "file": [path.name]}), [len(table)])
    # A column of the table may replace the sample, but not the record of where each row came from.
    keys = storable_keys(["file", "event", *(name for name, _ in texts)])[2:]
    for key, (_, column) in zip(keys, texts, strict=True):
        obs[key] = pd.Categorical(column.astype(object).map(lambda text: str(text).strip(), na_action="ignore"))
    return AnnData(X, obs=obs, var=var)


def _as_numbers(column: pd.Series, name: str, decimal: str) -> Any:
    """Return the column as numbers, or None if it is text. A few words among numbers are a mistake."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.dropna().astype(str).str.strip()
    text = text[text != ""]
    values = to_numbers(text, decimal)
    if text.str.match(r"\W*\d[\d\W]*$").mean() < 0.5 and values.notna().mean() < 0.5:
        return None
    if values.isna().any():
        line = values.index[values.isna()][0]
        raise ValueError(f"line {line} has {column[line]!r} for {name!r}, which is not a number. Correct or delete it.")
    return values.reindex(column.index)
