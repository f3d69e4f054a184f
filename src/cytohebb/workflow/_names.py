"""The table in which users name, merge and discard clusters."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from .._store.labels import UNASSIGNED
from .._utils.names import simplify
from ..io._csv import from_text
from ..io._delimited import read_cells
from ..io._keywords import naming
from ..io._paths import PathLike
from ..tl._annotate import is_discarding
from ._model import Model

NAMES = "names.csv"
# CATALYST's table for merging has original_cluster and new_cluster.
_HEADINGS = ("cluster", "clusterid", "originalcluster", "oldcluster"), ("name", "newcluster", "population", "celltype")


def with_names(model: Model, source: Mapping[Any, str] | PathLike) -> Model:
    """Return the model with these names, and no others."""
    clusters, given = model.fitted.clusters, dict[str, str]()
    title = "The names" if isinstance(source, Mapping) else str(source)
    for cluster, text in source.items() if isinstance(source, Mapping) else _read(Path(source).expanduser()):
        # A spreadsheet may save 3 as 3.0.
        number, name = re.sub(r"[.,]0+$", "", str(cluster).strip()), " ".join(str(text).split())
        name = UNASSIGNED if is_discarding(name) else name
        if number == UNASSIGNED and name in ("", UNASSIGNED):
            continue
        if number not in clusters:
            raise KeyError(f"{title}: there is no cluster {number!r}. The run has 0 to {len(clusters) - 1}.")
        if given.setdefault(number, name) != name:
            raise ValueError(f"{title}: cluster {number} is both {given[number]!r} and {name!r}. Keep one row.")
        if name in ("-1", "-1.0"):
            raise ValueError(f"{title}: {name} stands for no label. To discard cluster {number}, name it 'discard'.")
    spellings: dict[str, str] = {}
    for name in given.values():
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise ValueError(f"{title}: spell {other!r} and {name!r} alike to merge them, or more differently.")
    named = model.with_changes(
        clusters={number: each.model_copy(update={"name": given.get(number, "")}) for number, each in clusters.items()}
    )
    if not named.populations:
        raise ValueError(f"{title}: every cluster is discarded. Keep at least one.")
    return named


def _read(path: Path) -> Iterator[tuple[str, str]]:
    with naming(path):
        cells = read_cells(path, lambda sheet: bool(sheet.map(simplify).isin(_HEADINGS[0]).any(axis=None)))
        rows = enumerate(cells.to_numpy().tolist(), start=1)
        for _, row in rows:
            headings = [simplify(cell) for cell in row]
            found = [[headings.index(word) for word in words if word in headings] for words in _HEADINGS]
            if all(found):
                break
        else:
            raise ValueError(f"it has no columns 'cluster' and 'name'. Start from the {NAMES} of the results.")
        width = max(place for place, heading in enumerate(headings) if heading) + 1
        for number, row in rows:
            if any(row[width:]):
                raise ValueError(f"row {number} has more cells than the header. Put a name with a comma in quotes.")
            cluster, name = (row[places[0]] for places in found)
            if cluster or name:
                yield cluster, from_text(name)


def names_to_edit(model: Model, clusters: pd.DataFrame) -> pd.DataFrame:
    """Return each cluster's present name, beside what helps to choose one."""
    names = {
        number: "discard" if each.name == UNASSIGNED else each.name for number, each in model.fitted.clusters.items()
    }
    table = clusters.loc[list(names)].assign(name=list(names.values()))
    return table[[column for column in ("name", "n_cells", "description", "suggestion", "gate") if column in table]]
