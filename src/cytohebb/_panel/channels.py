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

from .._utils.names import simplify
from .kinds import kinds_by_name
from .rules import BY_EITHER_NAME, antigen_of, kind_among


def select_channels(adata: AnnData, markers: str | Sequence[str] | None) -> NDArray[np.intp]:
    """Return the column numbers of the named channels, in the order given, or of the default markers."""
    if markers is None:
        columns = np.flatnonzero(default_markers(adata))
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
    wanted = simplify(name)
    for matches in (
        lambda names: name == names[0],
        lambda names: name in names,
        lambda names: wanted in map(simplify, names),
        lambda names: wanted in (simplify(antigen_of(spelling)) for spelling in names),
    ):
        found = [column for column, names in enumerate(spellings) if name.strip() and matches(names)]
        if len(found) == 1:
            return found[0]
        if found:
            fitting = adata.var_names[found]
            remedy = "Use one of these" if fitting.is_unique else "Run adata.var_names_make_unique() first"
            raise ValueError(f"The name {name!r} fits several channels: {list(fitting)}. {remedy}.")
    close = [
        names[0]
        for names in spellings
        if wanted in simplify(names[0]) or difflib.get_close_matches(wanted, [simplify(antigen_of(names[0]))], 1, 0.8)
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


def channel_kinds(adata: AnnData) -> list[str]:
    """Return what each channel measures, going by its names where no reader of ours has noted it."""
    return [str(kind) for kind in adata.var["kind"]] if "kind" in adata.var else kinds_by_name(*channel_names(adata))


def antigen_names(adata: AnnData) -> list[str]:
    """Return the channels' names without their metals and fluorochromes."""
    return [antigen_of(str(name)) or str(name) for name in adata.var_names]


def default_markers(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether transforms and distances use it by default."""
    if "is_marker" in adata.var:
        return adata.var["is_marker"].to_numpy(dtype=bool, na_value=True)
    if is_from_cytometer(adata):
        return np.array([kind == "marker" for kind in kinds_by_name(*channel_names(adata))], dtype=bool)
    return np.ones(adata.n_vars, dtype=bool)


def is_from_cytometer(adata: AnnData) -> bool:
    """Tell an object that a reader of FCS files made, ours or another, from a bare matrix."""
    if "channel" in adata.var or {"file", "event"} <= set(adata.obs.columns):
        return True
    # anndata.concat can drop all but the names.
    return any(kind_among(BY_EITHER_NAME, str(name)) in ("scatter", "length") for name in adata.var_names)
