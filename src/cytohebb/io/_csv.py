"""Writing tables that are safe to open in a spreadsheet."""

import csv
from pathlib import Path
from typing import Any

import pandas as pd

from ._paths import PathLike


def write_csv(table: pd.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table as CSV, such that a spreadsheet runs none of its names as a formula.

    Text that starts with ``=``, ``+``, ``-`` or ``@`` gets a ``'`` in front. An index is written if it has a name or
    holds text.

    Parameters
    ----------
    table
        The table, as from :func:`cytohebb.get.frequencies`.
    path
        The file to write.
    overwrite
        Replace the file if it exists.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> table = ch.get.medians(ch.datasets.rings(1_000), "gate")
    >>> with TemporaryDirectory() as folder:
    ...     ch.io.write_csv(table, Path(folder, "medians.csv"))
    ...     Path(folder, "medians.csv").read_text(encoding="utf-8-sig").splitlines()[0]
    '"gate","x","y"'
    """
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists already. Choose another name, or pass overwrite=True.")
    if any(table.index.names) or table.index.dtype.kind not in "iu":
        table = table.reset_index(allow_duplicates=True)
    table = table.rename(columns=as_text).apply(
        lambda c: c if c.dtype.kind in "biuf" else c.astype(object).map(as_text)
    )
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    table.to_csv(path, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC)


def as_text(cell: Any) -> Any:
    """Disarm text that a spreadsheet would run as a formula."""
    runs = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{cell}" if runs else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell and as_text(cell[1:]) == cell else cell
