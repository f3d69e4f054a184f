"""The channels of an AnnData: which are markers, and finding one by the name that people call it."""

import difflib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.layers import var_of
from .kinds import MEASURED, SAME_ANTIBODY, describe_channels
from .rules import BY_EITHER_NAME, antigen_of, kind_among, mass_of, plain_name

# With fewer type markers than this, or that many beside three times as many state markers, those count too.
_LEAST_TYPES = 2


def select_channels(
    adata: AnnData, markers: str | Sequence[str] | None, *, for_distances: bool = False
) -> NDArray[np.intp]:
    """Return the column numbers of the named channels, in the order given, or of the default markers."""
    if markers is None:
        columns = np.flatnonzero(type_markers(adata) if for_distances else default_markers(adata))
        if not len(columns):
            raise ValueError(f"None of the channels {list(adata.var_names)} is a marker. Name some with markers=.")
        return columns
    names = [markers] if isinstance(markers, str) else list(markers)
    if not names:
        raise ValueError("markers is empty. Name at least one, or leave it out for the default markers.")
    found = [find_channel(adata, name) for name in names]
    column, uses = Counter(found).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"The channel {adata.var_names[column]!r} is named {uses} times. Name it once.")
    return np.array(found, dtype=np.intp)


def find_channel(adata: AnnData, name: str) -> int:
    """Return the number of the one channel that goes by this name; a closer kind of match hides the looser ones."""
    if not isinstance(name, str):
        raise ValueError(f"Channels are named by strings, not {name!r}. Choose among {list(adata.var_names)}.")
    channels, markers = channel_names(adata)
    spellings = list(zip(map(str, adata.var_names), channels, markers, strict=True))
    wanted = plain_name(name)
    for matches in (
        lambda names: name == names[0],
        lambda names: name in names,
        lambda names: wanted in map(plain_name, names),
        lambda names: wanted in (plain_name(antigen_of(spelling)) for spelling in names),
    ):
        found = [column for column, names in enumerate(spellings) if name.strip() and matches(names)]
        # An antibody's name means the channel that counts, and not its height, its raw copy or another isotope.
        if len(found) > 1 and not adata.var_names[found].has_duplicates:
            found = [column for column in found if _described(adata)["marker_class"].iloc[column] != "none"] or found
        if len(found) == 1:
            return found[0]
        if found:
            fitting = adata.var_names[found]
            remedy = "Use one of these" if fitting.is_unique else "Run adata.var_names_make_unique() first"
            raise ValueError(f"The name {name!r} fits several channels: {list(fitting)}. {remedy}.")
    close = [
        names[0]
        for names in spellings
        if wanted in plain_name(names[0])
        or difflib.get_close_matches(wanted, [plain_name(antigen_of(names[0]))], 1, 0.8)
    ]
    hint = f" Did you mean one of {close}?" if close else ""
    raise KeyError(f"No channel is named {name!r}.{hint} The channels are {list(adata.var_names)}.")


def find_antigen(adata: AnnData, name: str) -> int | None:
    """Find another panel's marker by its full name, or else without the metal or dye. None if no one channel fits."""
    for spelling in (name, antigen_of(name)):
        with suppress(KeyError, ValueError):
            return find_channel(adata, spelling)
    return None


def channel_names(adata: AnnData) -> tuple[list[str], list[str]]:
    """Return the detector names and the marker names; ``var_names`` stand in where ``var`` has neither."""
    var: Any = adata.var
    channels = [str(name) for name in var.get("channel", adata.var_names)]
    return channels, ["" if pd.isna(name) else str(name).strip() for name in var.get("marker", adata.var_names)]


def channel_masses(adata: AnnData) -> list[int | None]:
    """Return the mass of each channel's isotope, or None where its names give none."""
    return [mass_of(channel) or mass_of(marker) for channel, marker in zip(*channel_names(adata), strict=True)]


def _described(adata: AnnData) -> pd.DataFrame:
    """Return ``var``, completed from the channels' names where no reader of ours has described them."""
    if {"kind", "is_marker", "marker_class"} <= set((var := var_of(adata)).columns):
        return var
    by_name = describe_channels(*channel_names(adata)).set_axis(var.index)
    # Stored results of format version 1 have kinds, and all their markers were of one class.
    if "kind" in var or not is_from_cytometer(adata):
        by_name["kind"] = var.get("kind", by_name["kind"] if is_from_cytometer(adata) else "marker")
        by_name["is_marker"] = by_name["kind"].isin(MEASURED)
        by_name["marker_class"] = np.where(by_name["is_marker"], "type", "none")
    return by_name.assign(**{name: var[name] for name in ("is_marker", "marker_class") if name in var})


def channel_kinds(adata: AnnData) -> list[str]:
    """Return what each channel measures, going by its names where no reader of ours has noted it."""
    var = adata.var if "kind" in adata.var else describe_channels(*channel_names(adata))
    return [str(kind) for kind in var["kind"]]


def antigen_names(adata: AnnData) -> list[str]:
    """Return the channels' names without their metals and fluorochromes, as far as the markers stay distinct."""
    names = [antigen_of(str(name)) or str(name) for name in adata.var_names]
    uses = Counter(name for name, role in zip(names, _described(adata)["marker_class"], strict=True) if role != "none")
    return [short if uses[short] < 2 else str(name) for short, name in zip(names, adata.var_names, strict=True)]


def _roles(adata: AnnData) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell for each channel whether it is measured, a type marker or a state marker.

    Users may edit ``is_marker`` or ``marker_class``, so the first counts where it departs from the channel's kind.
    """
    var = _described(adata)
    flags, classes = var["is_marker"].to_numpy(dtype=bool, na_value=True), var["marker_class"].astype(str).to_numpy()
    is_edited, is_state = flags != var["kind"].isin(MEASURED).to_numpy(), classes == "state"
    measured = np.where(is_edited, flags, (classes != "none") | (var["kind"] == SAME_ANTIBODY))
    return measured, measured & ~is_state & (is_edited | (classes != "none")), measured & is_state


def default_markers(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether it is transformed and reported by default."""
    return _roles(adata)[0]


def state_markers(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether it is measured within populations."""
    return _roles(adata)[2]


def type_markers(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether it enters distances by default."""
    _, types, states = _roles(adata)
    are_too_few = types.sum() < _LEAST_TYPES or (types.sum() == _LEAST_TYPES and states.sum() >= 3 * _LEAST_TYPES)
    return types | states if are_too_few else types


def is_from_cytometer(adata: AnnData) -> bool:
    """Tell an object that a reader of FCS files made, ours or another, from a bare matrix."""
    if "channel" in adata.var or {"file", "event"} <= set(adata.obs.columns):
        return True
    # anndata.concat can drop all but the names.
    return any(kind_among(BY_EITHER_NAME, str(name)) in ("scatter", "length") for name in adata.var_names)
