"""Manual gates as a label for each cell."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import default_markers, find_channel
from .._store.results import Target
from .._utils import log
from .._utils.names import storable_frame
from ._gate_tables import gates_from_channel, gates_from_table
from ._gating import apply_gating
from ._gating.shapes import GatePath
from ._paths import PathLike

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_GATING_SUFFIXES = (".wsp", ".xml")


def read_gates(
    adata: AnnData,
    source: PathLike | pd.DataFrame | pd.Series,
    *,
    gates: str | Sequence[str] | None = None,
    terminal_only: bool = False,
    names: Mapping[Any, str] | None = None,
    template: str | None = None,
    key_added: str = "gate",
    copy: bool = False,
) -> AnnData | None:
    """Label each cell with its manual gate.

    Gates are applied to the values as read, with their own compensation and transforms, so the result is the same
    before and after preprocessing. A gate whose count in a whole file departs from the one that FlowJo
    stored is refused.

    Parameters
    ----------
    adata
        Events by channels.
    source
        A FlowJo 10 workspace, a Gating-ML 2.0 file, the name of a label channel, or a table with a row for each event.
        The table is a file, a DataFrame or a Series, with a column of labels or a column of 0 and 1 for each gate.
    gates
        The gates to label cells with, by name or by the end of their path, as in "T cells/CD4+". The default is all.
        A cell gets the deepest of them that it is in, and of equally deep ones the first.
    terminal_only
        Leave out the gates that have others below them, so that what these leave over is not scored as a population.
    names
        The name for each number in a label channel or column. 0 means no gate unless it is named.
    template
        The sample of a workspace whose gates apply to all files. By default each file has its own.
    key_added
        Where to store the result.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    Sets ``obs[key_added]``, which is missing for cells in no gate, and ``obsm[f"{key_added}_membership"]``, a
    DataFrame with a column of True and False for every gate.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings(1_000)
    >>> table = adata.to_df().eval("x > 0").map({True: "right", False: "ungated"})
    >>> ch.io.read_gates(adata, table, key_added="side")
    >>> list(adata.obs["side"].cat.categories)
    ['right']
    >>> ch.io.read_gates(flow, "gating.wsp", gates=["B cells", "CD4 T cells"])  # doctest: +SKIP
    """
    target = Target(adata, key_added, "gate", copy)
    label_channel, departures = None, dict[GatePath, str]()
    if isinstance(source, pd.DataFrame | pd.Series):
        membership = gates_from_table(adata, source, names)
    elif not isinstance(source, str | os.PathLike):
        raise ValueError(f"source must be a file, a channel's name, a DataFrame or a Series, not {type(source)}.")
    elif (path := Path(source).expanduser()).suffix.lower() in _TABLE_SUFFIXES:
        membership = gates_from_table(adata, path, names)
    elif path.suffix.lower() in _GATING_SUFFIXES or path.is_file() or not isinstance(source, str):
        membership, departures = apply_gating(adata, path, template)
    else:
        membership = gates_from_channel(adata, source, names)
        label_channel = find_channel(adata, source)
    if not membership:
        raise ValueError(f"Found no gates in {source if isinstance(source, str | os.PathLike) else 'the table'}.")
    name_of = _short_names(list(membership))
    chosen = list(membership) if gates is None else _pick(gates, name_of)
    chosen = _terminal(chosen) if terminal_only else chosen
    if wrong := [gate for gate in chosen if gate in departures]:
        raise ValueError(
            f"The gate {name_of[wrong[0]]!r} {departures[wrong[0]]}, so it is not FlowJo's (one of {len(wrong)}). "
            "Check that these are the files of the workspace, and save it again in FlowJo. Or leave such gates out "
            "with gates=, or export the populations as FCS files."
        )
    membership = {gate: inside for gate, inside in membership.items() if gate not in departures}
    labels = _deepest({gate: membership[gate] for gate in chosen}, name_of)

    table = pd.DataFrame({name_of[gate]: inside for gate, inside in membership.items()}, index=adata.obs_names)
    fields = {"membership": storable_frame(table), "labels": labels, "colors": None}
    target.write({"gates": [name_of[gate] for gate in chosen]}, fields)
    adata = target.adata
    # Whatever the channel is called, the answer must not enter the distances that are scored against it.
    if label_channel is not None:
        others = np.arange(adata.n_vars) != label_channel
        adata.var["is_marker"] = default_markers(adata) & others
        if "kind" in adata.var:
            adata.var["kind"] = np.where(others, adata.var["kind"], "label").tolist()
        if "marker_class" in adata.var:
            adata.var["marker_class"] = np.where(others, adata.var["marker_class"], "none").tolist()
    return adata if copy else None


def _short_names(gates: list[GatePath]) -> dict[GatePath, str]:
    """Name each gate by as much of its path as tells it from the others."""
    uses = Counter(gate[start:] for gate in gates for start in range(len(gate)))
    starts = {gate: max((n for n in range(len(gate)) if uses[gate[n:]] == 1), default=0) for gate in gates}
    return {gate: "/".join(gate[start:]) for gate, start in starts.items()}


def _terminal(gates: list[GatePath]) -> list[GatePath]:
    """Leave out the gates that others divide. What those leave over, as of "Singlets", is no population."""
    parents = {gate[:depth] for gate in gates for depth in range(len(gate))}
    return [gate for gate in gates if gate not in parents]


def _pick(wanted: str | Sequence[str], name_of: dict[GatePath, str]) -> list[GatePath]:
    chosen = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        found = [gate for gate in name_of if name_of[gate] == name] or [
            gate for gate in name_of if name in ("/".join(gate[start:]) for start in range(len(gate)))
        ]
        if not found:
            raise KeyError(f"There is no gate {name!r}. Choose among {list(name_of.values())}.")
        if len(found) > 1:
            raise ValueError(f"Several gates are named {name!r}. Choose among {[name_of[gate] for gate in found]}.")
        chosen += found
    if not chosen:
        raise ValueError("gates is empty. Name at least one, or leave it out for all.")
    return chosen


def _deepest(membership: dict[GatePath, NDArray[np.bool_]], name_of: dict[GatePath, str]) -> pd.Categorical[str]:
    """Ties go by the order of the gates, since their sizes would change with a subsample."""
    gates = list(membership)
    codes = np.full(len(membership[gates[0]]), -1)
    depths = np.zeros(len(codes), dtype=np.int16)
    tied = np.zeros(len(codes), dtype=bool)
    for code, gate in sorted(enumerate(gates), key=lambda entry: -len(entry[1])):
        tied |= membership[gate] & (depths == len(gate))
        free = membership[gate] & (codes < 0)
        codes[free], depths[free] = code, len(gate)
    if tied.any():
        log.warning(
            f"{tied.sum():,} cells are in several equally deep gates and got the first. Order them with gates=."
        )
    return pd.Categorical.from_codes(codes, pd.Index([name_of[gate] for gate in gates])).remove_unused_categories()
