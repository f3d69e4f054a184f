"""A labelled reference, prepared once for any number of queries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import find_antigen, select_channels
from .._store import record
from .._store.groups import cell_weights, read_groups
from .._store.labels import UNASSIGNED
from .._store.versions import read_entry
from .._utils import log
from .._utils.names import list_some
from ..core.parallel import Workers
from ..core.transfer import Reference, label, prepare
from .matrix import choose_matrix, source_of_clusters

MAX_REMOTENESS = 2.0
_MANY_REMOTE = 0.2
_GREY = "#d3d3d3"


class Transferred(NamedTuple):
    """Each cell's label and the confidence in it, the share of remote cells, and the parameters to record."""

    labels: pd.Categorical[str]
    confidence: NDArray[np.float32]
    remote_share: float
    params: dict[str, Any]


def warn_if_many_remote(shares: Mapping[str, float]) -> None:
    """Name the queries that the reference does not seem to fit."""
    if misfits := [f"{name} ({share:.0%})" for name, share in shares.items() if share > _MANY_REMOTE]:
        log.warning(
            f"Many cells of {list_some(misfits)} are unlike any in the reference, and stay unassigned. Check that "
            "both were stained, compensated and transformed alike."
        )


@dataclass(frozen=True)
class Labeller:
    """What a transfer needs of the reference. It can be pickled."""

    reference: Reference
    names: list[str]  # the last is "unassigned"
    colors: dict[str, str]
    transforms: list[str]  # of each marker in words, or "" if it has none of ours
    params: dict[str, Any]

    @classmethod
    def of(cls, adata: AnnData, key: str, seed: int, workers: Workers, **asked: Any) -> Self:
        """Index the cells of a reference. ``markers``, ``layer`` and ``use_rep`` default to those of the clustering."""
        markers, layer, use_rep = (asked.get(name) for name in ("markers", "layer", "use_rep"))
        source = source_of_clusters(adata, key, markers, layer, use_rep)
        if use_rep is None and (made_by := _map_of(adata, source[2])):
            # Two maps have nothing in common, so the cells are compared in what the map was made from.
            source = source_of_clusters(adata, made_by, None, None, None)
        matrix = choose_matrix(adata, *source)
        codes, names = read_groups(adata, key)
        if names == [UNASSIGNED] or adata.n_obs < 2:
            raise ValueError(f"The reference needs at least two cells, and a label in obs[{key!r}] for some of them.")
        palette = getattr(adata.obs[key].dtype, "categories", ()), adata.uns.get(f"{key}_colors", ())
        on_markers = "markers" in matrix.source
        return cls(
            reference=prepare(matrix.values, codes.astype(np.int32), cell_weights(adata), seed, workers),
            names=names if UNASSIGNED in names else [*names, UNASSIGNED],
            colors={str(name): str(color) for name, color in zip(*palette, strict=False)},
            transforms=list(_our_transforms(adata)[select_channels(adata, source[0], for_distances=True)])
            if on_markers
            else [],
            params=matrix.source | {"transferred_from": key, "n_reference": adata.n_obs, "random_state": seed},
        )

    def labels(self, query: AnnData, max_remoteness: float | None, workers: Workers) -> Transferred:
        """Label the cells of a query."""
        if (use_rep := self.params.get("use_rep")) is None:
            matrix = choose_matrix(query, list(query.var_names[self.columns_in(query)]), self.params.get("layer"))
        elif use_rep in query.obsm and query.obsm[use_rep].shape[1:] == self.reference.centre.shape:
            matrix = choose_matrix(query, use_rep=use_rep)
        else:
            raise KeyError(
                f"The reference's cells are compared in obsm[{use_rep!r}], and the query has no such entry of "
                f"{len(self.reference.centre)} columns. Project it into that space, or compare markers with markers=."
            )
        codes, confidence, remoteness = label(matrix.values, self.reference, workers)
        remote = remoteness > (max_remoteness or np.inf)
        codes[remote] = len(self.names) - 1
        unassigned = codes == len(self.names) - 1
        confidence[unassigned] = 0
        labels = pd.Categorical.from_codes(codes, pd.Index(self.names if unassigned.any() else self.names[:-1]))
        limit = {} if max_remoteness is None else {"max_remoteness": max_remoteness}
        return Transferred(labels, confidence, float(remote.mean()), self.params | matrix.source | limit)

    def palette(self, names: Iterable[str]) -> list[str]:
        """Return the reference's colours for these labels."""
        return [self.colors.get(name, _GREY) for name in names]

    def columns_in(self, query: AnnData) -> NDArray[np.intp]:
        """Return the query's columns for the reference's markers, after checking that they are on the same scales."""
        names = self.params.get("markers", [])
        found = [find_antigen(query, name) for name in names]
        if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
            raise KeyError(
                f"The query has no single channel for the reference's {list_some(missing)}. Its channels are "
                f"{list(query.var_names)}. Rename them, or name the shared ones with markers=."
            )
        columns = np.array(found, np.intp)
        for name, theirs, ours in zip(names, _our_transforms(query)[columns], self.transforms, strict=True):
            if theirs and ours and theirs != ours:
                raise ValueError(
                    f"{name} is transformed by {theirs} in the query and by {ours} in the reference, so their values "
                    "cannot be compared. Transform both alike."
                )
        return columns


def _our_transforms(adata: AnnData) -> NDArray[np.object_]:
    return np.where(record.has_transform(adata), record.transforms_in_words(adata), "")


def _map_of(adata: AnnData, use_rep: str | None) -> str | None:
    """Return the key in ``uns`` of the t-SNE or UMAP that an entry of ``obsm`` is, if it is one."""
    if use_rep is not None and read_entry(adata, use_rep).get("tool") == "tsne":
        return use_rep
    return {"X_tsne": "tsne", "X_umap": "neighbors"}.get(use_rep or "")
