"""A user's table of channels, markers and classes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._panel.kinds import KINDS, MARKER
from .._panel.rules import uncompensated_name
from .._utils.names import simplify
from ._csv import from_text
from ._delimited import MISSING, read_cells
from ._keywords import naming
from ._numbers import decimal_mark, to_numbers
from ._paths import PathLike

# CATALYST's are fcs_colname, antigen and marker_class.
_HEADINGS = {
    "channel": ("channel", "fcscolname", "channelname", "detector", "pnn", "parameter"),
    "marker": ("marker", "antigen", "markername", "antibody", "pns", "target"),
    "class": ("class", "markerclass", "kind"),
    "cofactor": ("cofactor",),
    "threshold": ("threshold",),
}
_CLASSES = ("type", "state", "none", *KINDS)


class Entry(NamedTuple):
    """A row of a panel. What it leaves to us is empty or None."""

    channel: str
    marker: str
    role: str
    cofactor: float | None
    threshold: float | None = None


def read_panel_table(source: pd.DataFrame | PathLike | None) -> list[Entry]:
    """Read and check a panel."""
    if source is None:
        return []
    if isinstance(source, pd.DataFrame):
        table = source.reset_index() if simplify(str(source.index.name)) in _HEADINGS["channel"] else source
        rows = [list(map(str, table.columns)), *table.astype(object).fillna("").map(str).to_numpy().tolist()]
        with naming(Path("the panel")):
            return _entries(pd.DataFrame(rows).map(str.strip))
    with naming(path := Path(source).expanduser()):
        return _entries(read_cells(path, lambda cells: bool(_is_header(cells).any())))


def _is_header(cells: pd.DataFrame) -> pd.Series:
    return cells.map(simplify).isin(_HEADINGS["channel"]).any(axis=1) & (cells != "").sum(axis=1).gt(1)


def _entries(cells: pd.DataFrame) -> list[Entry]:
    if not (is_header := _is_header(cells)).any():
        raise ValueError(
            "it has no column 'channel' beside 'marker' or 'class'. Start from cytohebb info --out panel.csv."
        )
    first = int(is_header.to_numpy().argmax())
    headings, body = [simplify(cell) for cell in cells.iloc[first]], cells.iloc[first + 1 :]
    places = {name: [headings.index(word) for word in words if word in headings] for name, words in _HEADINGS.items()}
    table = pd.DataFrame({name: body.iloc[:, found[0]] if found else "" for name, found in places.items()}, body.index)
    table = table.mask(table.isin(MISSING), "").map(from_text)
    table = table[(table != "").any(axis=1)]
    table["class"] = table["class"].str.lower()
    cofactors, thresholds = (_numbers(table[name][table[name] != ""]) for name in ("cofactor", "threshold"))
    faults = {
        "names no channel": table["channel"] == "",
        "names a channel again": table["channel"].map(simplify).duplicated(),
        f"has a class that is none of {list(_CLASSES)}": ~table["class"].isin(["", *_CLASSES]),
        "has a cofactor that is no number above 0": ~(cofactors.gt(0) & np.isfinite(cofactors)),
        "has a threshold that is no number": ~np.isfinite(thresholds),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(
                f"row {rows.idxmax()} ({', '.join(filter(None, table.loc[rows.idxmax()]))}) {fault}. Correct it."
            )
    if table.empty:
        raise ValueError("it has no rows. List the channels below the header.")
    return [
        Entry(channel, marker, role, *(float(each[row]) if row in each else None for each in (cofactors, thresholds)))
        for row, channel, marker, role, *_ in table.itertuples()
    ]


def _numbers(given: pd.Series) -> pd.Series:
    return to_numbers(given, decimal_mark(given) or ".") if len(given) else pd.Series(dtype=float)


def match_entries(entries: list[Entry], channels: list[str], markers: list[str]) -> dict[int, Entry]:
    """Find each entry's channel: by its detector, then without a mark of compensation, then by its marker."""
    matched: dict[int, Entry] = {}
    for names, spell in ((channels, str), (channels, simplify), (channels, _plain), (markers, simplify)):
        for entry in [entry for entry in entries if entry not in matched.values()]:
            found = [place for place, name in enumerate(names) if spell(name) == spell(entry.channel)]
            if len(found) == 1 and found[0] not in matched:
                matched[found[0]] = entry
    return matched


def _plain(channel: str) -> str:
    return simplify(uncompensated_name(channel))


def panel_to_edit(var: pd.DataFrame) -> pd.DataFrame:
    """Return our reading of a panel as a table that `read_panel_table` takes."""
    classes = var["marker_class"].astype(object).where(var["kind"] == MARKER, var["kind"].astype(object))
    cofactors = var.get("arcsinh_cofactor", var.get("cofactor", np.nan))
    table = pd.DataFrame({"channel": var["channel"], "marker": var["marker"], "class": classes, "cofactor": cofactors})
    return table.reset_index(drop=True)
