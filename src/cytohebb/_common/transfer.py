"""A labelled reference, prepared once for any number of queries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from ..core.parallel import Workers
from ..core.transfer import Reference, label, prepare
from . import history, log
from .channels import antigen_names, find_channel, list_some, select_channels
from .groups import cell_weights, clustered_on, read_groups
from .labels import UNASSIGNED
from .matrix import choose_matrix

MAX_REMOTENESS = 2.0
_MANY_REMOTE = 0.2
_GREY = "#d3d3d3"


class Transferred(NamedTuple):
    """Each cell's label and the confidence in it, the share of remote cells, and the parameters to record."""

    labels: "pd.Categorical[str]"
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
    antigens: list[str]
    transforms: list[str]
    params: dict[str, Any]

    @classmethod
    def of(
        cls,
        adata: AnnData,
        key: str,
        markers: str | Sequence[str] | None,
        layer: str | None,
        seed: int,
        workers: Workers,
    ) -> Self:
        """Index the cells of a reference. The markers and the layer default to those that ``key`` was clustered on."""
        markers, layer = clustered_on(adata, key, markers, layer)
        matrix = choose_matrix(adata, markers, layer)
        codes, names = read_groups(adata, key)
        if names == [UNASSIGNED] or adata.n_obs < 2:
            raise ValueError(f"The reference needs at least two cells, and a label in obs[{key!r}] for some of them.")
        palette = getattr(adata.obs[key].dtype, "categories", ()), adata.uns.get(f"{key}_colors", ())
        columns = select_channels(adata, markers)
        return cls(
            reference=prepare(matrix.values, codes.astype(np.int32), cell_weights(adata), seed, workers),
            names=names if UNASSIGNED in names else [*names, UNASSIGNED],
            colors={str(name): str(color) for name, color in zip(*palette, strict=False)},
            antigens=[antigen_names(adata)[column] for column in columns],
            transforms=list(history.recorded_transforms(adata)[columns]),
            params=matrix.source | {"transferred_from": key, "n_reference": adata.n_obs, "random_state": seed},
        )

    def labels(self, query: AnnData, max_remoteness: float | None, workers: Workers) -> Transferred:
        """Label the cells of a query."""
        matrix = choose_matrix(query, list(query.var_names[self.columns_in(query)]), self.params.get("layer"))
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
        names = self.params["markers"]
        found = [_find(query, *spellings) for spellings in zip(names, self.antigens, strict=True)]
        if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
            raise KeyError(
                f"The query has no single channel for the reference's {list_some(missing)}. Its channels are "
                f"{list(query.var_names)}. Rename them, or name the shared ones with markers=."
            )
        columns = np.array(found)
        for name, theirs, ours in zip(names, history.recorded_transforms(query)[columns], self.transforms, strict=True):
            if theirs != ours and history.is_our_transform(theirs) and history.is_our_transform(ours):
                raise ValueError(
                    f"{name} is transformed by {theirs} in the query and by {ours} in the reference, so their values "
                    "cannot be compared. Transform both alike."
                )
        return columns


def _find(adata: AnnData, name: str, antigen: str) -> int | None:
    """Find a marker by its full name, or else without the metal or dye, which may differ between panels."""
    for spelling in (name, antigen):
        try:
            return find_channel(adata, spelling)
        except (KeyError, ValueError):
            continue
    return None
