"""Matching the channels of several files by name."""

from collections.abc import Mapping, Sequence

import pandas as pd

from .._panel.kinds import describe_channels
from .._utils import log
from .._utils.errors import with_remedies
from ._keywords import parameter_values

# FCS 3.2 can say outright what a channel is for.
_KIND_BY_TYPE = {
    "time": "time",
    "index": "event",
    "forward scatter": "scatter",
    "side scatter": "scatter",
    "classification": "label",
    "calculated": "derived",
}


def read_panel(keywords: dict[str, str], rename: Mapping[str, str]) -> pd.DataFrame:
    """Describe the channels of one file, as ``var`` does."""
    channels = [name or f"P{number}" for number, name in enumerate(parameter_values(keywords, "n"), start=1)]
    markers = [
        rename.get(marker, rename.get(channel, marker))
        for channel, marker in zip(channels, parameter_values(keywords, "s"), strict=True)
    ]
    panel = describe_channels(channels, markers)
    declared = pd.Series(parameter_values(keywords, "type"), index=panel.index).str.lower().map(_KIND_BY_TYPE)
    panel["kind"] = declared.astype(object).where(declared.notna(), panel["kind"]).tolist()
    panel["is_marker"] = panel["kind"] == "marker"
    return panel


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
    if (moved := shared & (detectors.nunique(axis=1) > 1)).any():
        log.warning(f"Matched by name, but measured on different detectors:\n{detectors[moved].to_string()}")
    return panels[0][shared[panels[0].index]].copy()
