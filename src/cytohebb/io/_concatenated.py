"""Files that hold several samples, which a channel numbers."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._panel.rules import SAMPLE_CHANNEL, words_of
from .._utils import log
from ._obs import build_obs
from ._paths import PathLike
from ._sample_sheet import join_sample_sheet

NUMBER = "sample number"
_MOST_SAMPLES = 2000


def sample_channel(var: pd.DataFrame) -> int | None:
    """Return the place of the channel that numbers the samples, if there is one."""
    names = zip(var.index, var["channel"], var["kind"], strict=True)
    found = (
        place
        for place, (name, channel, kind) in enumerate(names)
        if kind == "label" and any(re.fullmatch(SAMPLE_CHANNEL, words_of(str(each))) for each in (name, channel))
    )
    return next(found, None)


def sample_numbers(values: NDArray[np.floating]) -> NDArray[np.int64] | None:
    """Return each event's sample, or None if the values form no groups. FlowJo scatters each around a level."""
    levels = np.unique(values)
    if not np.isfinite(levels).all():
        return None
    if len(levels) <= min(_MOST_SAMPLES, max(len(values) // 2, 1)) and not (levels % 1).any():
        runs = np.diff(levels) == 1
        if len(levels) < 50 or runs.all() or not runs.any() or _groups(levels) is None:
            return values.astype(np.int64)
    starts = _groups(levels)
    return None if starts is None else np.searchsorted(starts, values, side="right").astype(np.int64)


def _groups(levels: NDArray[np.floating]) -> NDArray[np.floating] | None:
    """Return where each group starts, if the gaps between groups are far wider than any within."""
    gaps = np.diff(levels)
    widest = np.sort(gaps)[::-1][: _MOST_SAMPLES + 1]
    if len(widest) < 2 or (drops := widest[:-1] / widest[1:]).max() < 5:
        return None
    return levels[np.r_[True, gaps >= widest[drops.argmax()]]]


def split_table(
    files: pd.DataFrame, numbers: list[NDArray[np.int64] | None], channel: str, sheet: pd.DataFrame | PathLike | None
) -> pd.DataFrame | None:
    """Return a row for each sample of each file, or None if no file has several.

    The sheet may list the files, the samples as they are named here, or the numbers within a single file.
    """
    for file in files["file"][[each is None for each in numbers]]:
        log.warning(f"The values of {channel} in {file} form no groups, so it is read as one sample.")
    distinct = [[0] if each is None or not len(each) else np.unique(each).tolist() for each in numbers]
    if max(map(len, distinct)) == 1:
        return None
    log.info(f"Split the files by their channel {channel}.")

    def split(table: pd.DataFrame) -> pd.DataFrame:
        rows = (
            table.assign(**{NUMBER: pd.Series(distinct, table.index)})
            .explode(NUMBER, ignore_index=True)
            .astype({NUMBER: np.int64})
        )
        has_several = rows["file"].duplicated(keep=False)
        return rows.assign(sample=rows["sample"].mask(has_several, rows["sample"] + "_" + rows[NUMBER].astype(str)))

    table = split(files)
    if sheet is None:
        return table
    with suppress(ValueError):
        return split(join_sample_sheet(files, sheet, by="file", every_row=False))
    with suppress(ValueError):
        if len(files) == 1:
            numbered = table.astype({NUMBER: str})
            return join_sample_sheet(numbered, sheet, by=NUMBER, every_row=False).astype({NUMBER: np.int64})
    return join_sample_sheet(table, sheet, by="sample", every_row=False)


def split_obs(obs: pd.DataFrame, samples: pd.DataFrame, channels: list[NDArray[np.floating]]) -> pd.DataFrame:
    """Give each event the columns of its sample in place of its file's. ``channels`` has each file's sample channel."""
    rows, files = [], samples["file"].to_numpy()
    places = np.split(np.arange(len(files)), np.flatnonzero(files[1:] != files[:-1]) + 1)
    for own, values in zip(places, channels, strict=True):
        numbers = sample_numbers(values) if len(own) > 1 else np.zeros(len(values), np.int64)
        rows.append(own[np.unique(np.asarray(numbers), return_inverse=True)[1]])
    described = build_obs(samples.drop(columns=NUMBER), [1] * len(samples)).iloc[np.concatenate(rows)]
    return described.set_axis(obs.index).assign(event=obs["event"])
