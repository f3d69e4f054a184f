"""Where a tool's result goes: which fields it takes, what it may replace, and the writing itself."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._utils.arguments import require_cells
from .._utils.layers import editable
from .groups import SKETCH_WEIGHT, TALLY, cell_weights, require_single_cells
from .labels import by_falling_size, check_key_added
from .record import SCALED_BY, STEPS
from .versions import read_entry, write_entry

GRAPH_KEY = "neighbors"

_LABELS = {"labels": ("obs", "{}"), "colors": ("uns", "{}_colors")}
_WEIGHTS = {"weights": ("obsp", "{}_connectivities")}
# What each tool writes beside uns[key]. A field is an attribute of the AnnData and a name in it.
_CLUSTERERS = {
    "rhlc": _LABELS | _WEIGHTS | {"leaves": ("obs", "{}_leaf")},
    "phenograph": _LABELS | _WEIGHTS,
    "spectral": _LABELS | _WEIGHTS,
    "dbscan": _LABELS | {"core": ("obs", "{}_core")},
    "kmeans": _LABELS,
    "agglomerative": _LABELS,
    "transfer": _LABELS | {"confidence": ("obs", "{}_confidence")},
}
_FIELDS = _CLUSTERERS | {
    "annotate": _LABELS | {"discarded": ("obs", "{}_discarded")},
    "classify": _LABELS | {"confidence": ("obs", "{}_confidence")},
    "gating": {"membership": ("obsm", "{}_membership")},
    "silhouette": _LABELS,
    "gate": _LABELS | {"membership": ("obsm", "{}_membership")},
    "barcode": _LABELS | {"separation": ("obs", "{}_separation"), "nearest": ("obs", "{}_nearest")},
    "clean": {
        "flags": ("obs", "{}"),
        "reasons": ("obs", "{}_reason"),
        "colors": ("uns", "{}_reason_colors"),
        "measures": ("obsm", "{}_measures"),
    },
    "neighbors": _WEIGHTS | {"distances": ("obsp", "{}_distances"), "values": ("obsm", "{}_markers")},
    "tsne": {"map": ("obsm", "{}")},
}
_AS_IN_SCANPY = {
    "neighbors": {
        "weights": ("obsp", "connectivities"),
        "distances": ("obsp", "distances"),
        "values": ("obsm", "X_markers"),
    },
    "tsne": {"map": ("obsm", "X_tsne")},
}
# Other functions read these by name, so they are taken even while they are absent.
_RESERVED = (GRAPH_KEY, "meta", "files", "beads", "batches", STEPS, SCALED_BY, SKETCH_WEIGHT, TALLY)


def fields_of(tool: str, key: str) -> dict[str, tuple[str, str]]:
    """Return the fields that a tool writes beside ``uns[key]``, by their roles."""
    if key == tool and tool in _AS_IN_SCANPY:
        return _AS_IN_SCANPY[tool]
    return {role: (slot, name.format(key)) for role, (slot, name) in _FIELDS.get(tool, {}).items()}


def result_columns(adata: AnnData) -> set[str]:
    """Return the names of all columns of ``obs`` that may be ours, and so are none of a sample sheet's."""
    keys = [key for key, entry in adata.uns.items() if isinstance(entry, dict) and "params" in entry]
    patterns = {name for fields in _FIELDS.values() for slot, name in fields.values() if slot == "obs"}
    return {"file", "event", "gate", SKETCH_WEIGHT, SCALED_BY} | {name.format(key) for name in patterns for key in keys}


class Target:
    """The place of one result. Make it before the work, since it refuses a key that holds something else.

    A tool replaces its own results and whatever bears its own name, and a clusterer replaces any clustering of ours.
    """

    def __init__(self, adata: AnnData, key: str, tool: str, copy: bool) -> None:
        require_cells(adata)
        require_single_cells(adata)
        check_key_added(key)
        if adata.isbacked and adata.is_view and not copy:
            raise ValueError("adata is a view of a file, which cannot take results. Load it with adata.to_memory().")
        self.adata, self.key, self.fields = adata, key, fields_of(tool, key)
        self._tool, self._copy = tool, copy
        entry = read_entry(adata, key)
        earlier = entry.get("tool", "neighbors" if "distances_key" in entry else "")
        replaces = earlier == tool or {earlier, tool} <= _CLUSTERERS.keys()
        self._replaced = {("uns", key), *fields_of(earlier, key).values()} if replaces else set()
        if key != tool:
            self._require_vacant()

    def _require_vacant(self) -> None:
        if self.key in _RESERVED:
            raise ValueError(f"key_added={self.key!r} has a meaning of its own in cytohebb. Choose another.")
        for slot, name in (("obs", self.key), ("uns", self.key), *self.fields.values()):
            # A palette without its column is only a leftover.
            is_palette = (slot, name) == self.fields.get("colors")
            if name in getattr(self.adata, slot) and (slot, name) not in self._replaced and not is_palette:
                raise ValueError(
                    f"key_added={self.key!r} is taken by adata.{slot}[{name!r}], which is no result of {self._tool}. "
                    "Choose another key_added, or delete that first."
                )

    def write(self, params: Mapping[str, Any], fields: Mapping[str, Any], **tables: Any) -> AnnData | None:
        """Store the result, and return what the tool returns. ``self.adata`` is then the object that holds it.

        A parameter that is None is left out, and a field that is None is removed.
        """
        if self._copy or self.adata.is_view:  # a backed object has obs and uns in memory, so it can take results
            self.adata = editable(self.adata, self._copy)
        values = dict.fromkeys(self._replaced - set(self.fields.values()))
        values |= {self.fields[role]: value for role, value in fields.items()}
        for (slot, name), value in values.items():
            if value is not None:
                getattr(self.adata, slot)[name] = value
            elif name in getattr(self.adata, slot):
                del getattr(self.adata, slot)[name]
        given = {name: value for name, value in params.items() if value is not None}
        write_entry(self.adata, self.key, {"tool": self._tool, "n_cells": self.adata.n_obs, "params": given} | tables)
        return self.adata if self._copy else None

    def clustering(self, groups: Any) -> dict[str, Any]:
        """Return the fields of a clustering. The earlier palette goes with the clusters that it belonged to."""
        return {"labels": by_falling_size(groups, cell_weights(self.adata)), "colors": None}
