"""Matching the channels of several files by name."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .._panel.kinds import describe_channels
from .._panel.rules import uncompensated_name
from .._utils import log
from .._utils.errors import with_remedies
from ._keywords import DataSet, parameter_values
from ._panel_table import Entry, match_entries

# A table with this many type markers is the whole panel, and a shorter one corrects some channels.
_WHOLE_PANEL = 3


def read_panel(keywords: dict[str, str], rename: Mapping[str, str], entries: Sequence[Entry] = ()) -> pd.DataFrame:
    """Describe the channels of one file, as ``var`` does."""
    channels = [name or f"P{number}" for number, name in enumerate(parameter_values(keywords, "n"), start=1)]
    markers = parameter_values(keywords, "s")
    matched = match_entries(list(entries), channels, markers)
    unlisted = Entry("", "", "none" if sum(entry.role == "type" for entry in entries) >= _WHOLE_PANEL else "", None)
    rows = [matched.get(place, unlisted) for place in range(len(channels))]
    markers = [
        rename.get(marker, rename.get(channel, row.marker or marker))
        for channel, marker, row in zip(channels, markers, rows, strict=True)
    ]
    panel = describe_channels(channels, markers, parameter_values(keywords, "type"), [row.role for row in rows])
    if any(entry.cofactor for entry in entries):
        panel["cofactor"] = [row.cofactor or np.nan for row in rows]
    if any(entry.threshold is not None for entry in entries):
        panel["threshold"] = np.array([row.threshold for row in rows], dtype=float)
    return panel


def check_entries(data_sets: Sequence[DataSet], entries: list[Entry]) -> None:
    """Refuse a row of a panel that fits no channel of any file."""
    names = {tuple(tuple(parameter_values(each.keywords, part)) for part in "ns") for each in data_sets if entries}
    used = {entry for channels, markers in names for entry in match_entries(entries, [*channels], [*markers]).values()}
    if unknown := [entry.channel for entry in entries if entry not in used]:
        known = list(dict.fromkeys(channel for channels, _ in sorted(names) for channel in channels))
        raise KeyError(
            f"The panel lists {unknown}, which no file has. Correct or delete these rows. The files have {known}."
        )


def align_compensated(panels: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Let Comp-PE-A in some files be the PE-A of the others."""
    if len({frozenset(panel.index) for panel in panels}) == 1:
        return panels
    return [
        panel.rename(
            index={name: plain for name in panel.index if (plain := uncompensated_name(name)) not in panel.index}
        )
        for panel in panels
    ]


def merge_panels(panels: Sequence[pd.DataFrame], files: Sequence[str], channels: str) -> pd.DataFrame:
    """Return the channels that all files have, in the order of the first."""
    if channels not in ("same", "common"):
        raise ValueError(f"channels must be 'same' or 'common', not {channels!r}.")
    # One column for each distinct panel, so that the table stays small with hundreds of files.
    groups: dict[frozenset[object], list[int]] = {}
    for number, panel in enumerate(panels):
        groups.setdefault(frozenset(panel["channel"].items()), []).append(number)
    detectors = pd.DataFrame(
        {
            files[first] + (f" (+{len(others)} more)" if others else ""): panels[first]["channel"]
            for first, *others in groups.values()
        }
    )
    shared = detectors.notna().all(axis=1)
    if not shared.any() or (channels == "same" and not shared.all()):
        raise with_remedies(
            ValueError,
            "The files have different panels. These channels, shown with their detectors, are not in all of them:\n\n"
            f"{detectors[~shared].fillna('-').to_string()}\n\nUnify spellings with ",
            python="rename={'old': 'new'}, or keep only the shared channels with channels='common'.",
            option="--rename OLD=NEW, or keep only the shared channels with --common-channels.",
        )
    if not shared.all():
        log.warning(f"Left out the channels that not all files have: {list(detectors.index[~shared])}.")
    if (moved := shared & (detectors.map(uncompensated_name, na_action="ignore").nunique(axis=1) > 1)).any():
        log.warning(f"Matched by name, but measured on different detectors:\n{detectors[moved].to_string()}")
    return panels[0][shared[panels[0].index]].copy()
