"""Joining a sample sheet to the files that were read."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .._utils import log
from .._utils.names import simplify, storable_frame
from ._delimited import MISSING, read_cells
from ._keywords import naming
from ._numbers import decimal_mark, to_numbers
from ._paths import PathLike, base_name

_FILE_HEADINGS = ("file", "filename", "files", "fcs", "fcsfile", "fcsfilename", "path", "filepath")
_SAMPLE_HEADINGS = ("sample", "samplename", "sampleid")


def join_sample_sheet(files: pd.DataFrame, sheet: pd.DataFrame | PathLike, *, by: str, every_row: bool) -> pd.DataFrame:
    """Add the sheet's columns to ``files``, whose column ``by`` holds the names that the sheet lists.

    With ``every_row``, a row that fits no file is an error. Otherwise the user has picked some files of a study.
    """
    names = list(files[by].unique())
    table, title = _read_sheet(sheet, names)
    key = _key_column(table, names)
    row_of = _match_rows(table[key], names, title, every_row)
    rows = table.loc[[row_of[name] for name in files[by]]].drop(columns=key)
    return _with_columns(files, rows, title, is_text=not isinstance(sheet, pd.DataFrame))


def join_by_barcode(pairs: pd.DataFrame, sheet: PathLike) -> pd.DataFrame:
    """Keep the pairs of ``file`` and ``barcode`` that the sheet lists, and add its columns.

    A sheet that names no files is of one pool, however many files that was acquired in.
    """
    files, barcodes = list(pairs["file"].unique()), list(pairs["barcode"].unique())
    table, title = _read_sheet(sheet, files)
    headings = {simplify(heading): heading for heading in table.columns}
    if "barcode" not in headings:
        raise ValueError(f"Add a column 'barcode' to {title}, with the key's names, such as {barcodes[0]!r}.")
    named = table.pop(headings["barcode"])
    listed = named.map(lambda typed: _among(barcodes, typed))
    if listed.isna().any():
        row = listed.index[listed.isna()][0]
        raise ValueError(f"Row {row} of {title} has the barcode {named[row]!r}, which is none of the key's {barcodes}.")
    rows = pd.DataFrame({"barcode": listed, "row": listed.index})
    if column := next((headings[heading] for heading in _FILE_HEADINGS if heading in headings), None):
        spellings = (named := table.pop(column)).map(_comparable)
        row_of = _match_rows(named[~spellings.duplicated()], files, title, every_row=True)
        rows["file"] = spellings.map({spellings[row]: file for file, row in row_of.items()})
    else:
        pairs = pairs.assign(sample=pairs["barcode"])
    if (repeats := rows[rows.drop(columns="row").duplicated(keep=False)]).size:
        raise ValueError(f"Rows {list(repeats['row'])} of {title} repeat a barcode. Keep one, or add a column 'file'.")
    pairs = pairs.merge(rows)
    return _with_columns(pairs.drop(columns="row"), table.loc[pairs["row"]], title, is_text=True)


def _among(names: list[str], typed: str) -> str | None:
    return typed if typed in names else next((name for name in names if _comparable(name) == _comparable(typed)), None)


def _read_sheet(sheet: pd.DataFrame | PathLike, names: list[str]) -> tuple[pd.DataFrame, str]:
    """Return the rows below the header, and what to call the sheet."""
    if isinstance(sheet, pd.DataFrame):
        title = "the sample sheet"
        indexed_by_name = not pd.api.types.is_numeric_dtype(sheet.index) and sheet.index.name not in sheet.columns
        table = sheet.reset_index() if indexed_by_name else sheet
        table = table.set_axis(pd.RangeIndex(1, len(table) + 1)).dropna(how="all")
    else:
        title = f"the sample sheet {sheet}"
        with naming(Path(sheet)):
            wanted = {base_name(_comparable(name)) for name in names}
            cells = read_cells(
                Path(sheet).expanduser(),
                lambda sheet: len(wanted & {base_name(_comparable(cell)) for cell in sheet.to_numpy().ravel()}),
            )
            table = _below_header(cells, names)
    if table.empty:
        raise ValueError(f"There are no rows in {title}. It needs a header and a row for each of {names}.")
    if table.columns.has_duplicates:
        raise ValueError(f"Two columns of {title} are named {table.columns[table.columns.duplicated()][0]!r}.")
    return storable_frame(table), title


def _with_columns(files: pd.DataFrame, rows: pd.DataFrame, title: str, *, is_text: bool) -> pd.DataFrame:
    """Add a row of the sheet to each row of ``files``."""
    joined = rows.reset_index(drop=True)
    # CATALYST's column is sample_id. It is kept too, since programs may ask for it.
    joined = joined.rename(columns=lambda name: "sample" if name.casefold() == "sample" else name)
    if "sample" not in joined and (ids := [name for name in joined.columns if simplify(name) == "sampleid"]):
        joined["sample"] = joined[ids[0]]
    if taken := [name for name in joined.columns if name != "sample" and name in (*files.columns, "event")]:
        raise ValueError(f"The column {taken[0]!r} of {title} would replace obs[{taken[0]!r}]. Rename it.")
    if is_text:
        _refuse_two_spellings(joined.drop(columns="sample", errors="ignore"), title)
        joined = joined.apply(lambda column: column.mask(column == "") if column.name == "sample" else _typed(column))
    if "sample" in joined:
        joined["sample"] = joined["sample"].astype(object).where(joined["sample"].notna(), files["sample"]).map(str)
    return files.assign(**{str(name): column for name, column in joined.items()})


def _comparable(name: object) -> str:
    """Reduce a name as typed into a sheet to what identifies the file."""
    # macOS stores accents in file names as separate characters.
    text = unicodedata.normalize("NFKC", str(name)).strip().replace("\\", "/")
    # A sheet is often made for another export of the same files.
    return re.sub(r"(?i)(\.(fcs|lmd|csv|tsv|txt|mqd))+$", "", text).casefold()


def _below_header(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Drop titles, empty rows and empty columns, and name the columns."""
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.empty:
        return cells
    headed = cells.map(simplify).isin(_FILE_HEADINGS).any(axis=1)
    widths = (cells != "").sum(axis=1)
    header: int = cells.index[headed if headed.any() else widths >= min(2, widths.max())][0]
    if cells.loc[header].map(_comparable).isin([_comparable(name) for name in names]).any():
        raise ValueError(f"row {header} names a file where the header should be. Add one, such as 'file,condition'.")
    headings = [heading or f"column {number}" for number, heading in enumerate(cells.loc[header], start=1)]
    return cells[cells.index > header].set_axis(headings, axis="columns")


def _key_column(table: pd.DataFrame, names: Sequence[str]) -> str:
    """Return the column that names the most files, and of those the one whose heading says so."""
    wanted = {base_name(_comparable(name)) for name in names}

    def fitness(column: str) -> tuple[bool, int, bool]:
        listed = {base_name(_comparable(name)) for name in table[column]}
        return simplify(column) in _FILE_HEADINGS, len(wanted & listed), simplify(column) in _SAMPLE_HEADINGS

    return max(table.columns, key=fitness)


def _match_rows(listed: pd.Series, names: Sequence[str], title: str, every_row: bool) -> dict[str, int]:
    rows_by_ending: dict[str, list[int]] = {}
    for row, entry in zip(listed.index, listed, strict=True):
        parts = _comparable(entry).split("/")
        for start in range(len(parts)):
            rows_by_ending.setdefault("/".join(parts[start:]), []).append(row)
    row_of: dict[str, int] = {}
    for name in names:
        rows = rows_by_ending.get(_comparable(name), [])
        if len(rows) > 1:
            rows = [row for row in rows if str(listed[row]).strip() == name] or rows
        if len(rows) > 1:
            raise ValueError(f"{name} is listed in rows {rows} of {title}. Keep one of them.")
        if rows:
            row_of[name] = rows[0]
    spare = {str(entry): row for row, entry in listed.drop(list(row_of.values())).items()}
    problems: list[str] = []
    for name in (name for name in names if name not in row_of):
        close = difflib.get_close_matches(name, spare, n=1) if len(problems) < 20 else []
        problems.append(f"{name} has no row." + (f" Is it row {spare[close[0]]}, {close[0]!r}?" if close else ""))
    unused = [f"In row {row}, {entry!r} is none of the files." for entry, row in spare.items()]
    if problems or (unused and every_row):
        raise ValueError(
            "\n  ".join([f"The column {listed.name!r} of {title} does not match the files:", *problems, *unused])
            + "\nCorrect the sheet, or pass a list of the files to read."
        )
    if unused:
        log.warning(f"Not read, though listed in {title}: {list(spare)}.")
    return row_of


def _refuse_two_spellings(table: pd.DataFrame, title: str) -> None:
    """Refuse "Ctrl" beside "ctrl", which would silently split a condition or unpair a donor."""
    for heading, column in table.items():
        spelling_of: dict[str, str] = {}
        for value in column[~column.isin(MISSING)].unique():
            plain = " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")
            if (other := spelling_of.setdefault(plain, value)) != value:
                raise ValueError(
                    f"The column {heading!r} of {title} has both {other!r} and {value!r}. "
                    "Spell them alike if they are the same, and more differently if they are not."
                )


def _typed(column: pd.Series) -> pd.Series:
    """Make numbers of a column if that loses nothing: 007, 1E2, and 1.1 beside 1.10 are identifiers."""
    given = column[~column.isin(MISSING)].astype(str)
    decimal = decimal_mark(given)
    if len(given) and decimal and not given.str.contains(r"^0\d|\d{16}|[a-zA-Z]").any():
        numbers = to_numbers(given, decimal)
        if numbers.notna().all() and numbers.nunique() == given.nunique():
            return numbers.reindex(column.index)
    return column.mask(column == "")
