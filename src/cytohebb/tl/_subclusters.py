"""Clustering some of the cells again, and writing their labels back among the others'."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._store.groups import cell_weights, read_groups
from .._store.labels import UNASSIGNED, by_falling_size
from .._utils.names import make_unique


class Restriction(NamedTuple):
    """The cells to cluster again, the groups that they are, and the column that has the labels of the others."""

    inside: NDArray[np.bool_]
    categories: list[str]
    key: str

    def labels(self, adata: AnnData, groups: NDArray[np.integer]) -> pd.Categorical[str]:
        """Name the groups of the cells inside as scanpy does, such as "3,0" and "3,1", and keep the other labels."""
        weights, (codes, outer) = cell_weights(adata), read_groups(adata, self.key)
        inner = by_falling_size(groups, weights[self.inside])
        names = [*outer, *(f"{'-'.join(self.categories)},{name}" for name in inner.categories)]
        codes[np.isin(codes, [code for code, name in enumerate(outer) if name == UNASSIGNED])] = -1
        codes[self.inside] = np.where(groups < 0, -1, len(outer) + inner.codes.astype(np.int64))
        ranked = by_falling_size(codes, weights)
        code_of_rank = np.empty(len(ranked.categories), np.int64)
        code_of_rank[ranked.codes] = codes
        in_order = make_unique([[*names, UNASSIGNED][code] for code in code_of_rank])
        return pd.Categorical.from_codes(ranked.codes, categories=pd.Index(in_order))

    def among_all(self, leaves: NDArray[np.int32]) -> NDArray[np.int32]:
        """Give the cells outside the leaf -1."""
        of_all = np.full(len(self.inside), -1, np.int32)
        of_all[self.inside] = leaves
        return of_all

    def links_among_all(self, links: sparse.csr_matrix) -> sparse.csr_matrix:
        """Give the cells outside no links."""
        indptr = links.indptr[np.r_[0, self.inside.cumsum()]]
        return sparse.csr_matrix(
            (links.data, np.flatnonzero(self.inside)[links.indices], indptr), (len(self.inside),) * 2
        )


def restrict(adata: AnnData, restrict_to: Any) -> Restriction:
    """Check ``restrict_to``, and find its cells."""
    if isinstance(restrict_to, str) or not isinstance(restrict_to, Sequence) or len(restrict_to) != 2:
        raise ValueError(
            f'restrict_to takes a column of obs and its groups, as in ("rhlc", ["0"]), not {restrict_to!r}.'
        )
    key, wanted = restrict_to
    categories = list(dict.fromkeys(map(str, wanted if pd.api.types.is_list_like(wanted) else [wanted])))
    codes, names = read_groups(adata, key)
    if unknown := [name for name in categories if name not in names]:
        raise KeyError(f"restrict_to: obs[{key!r}] has no group {unknown[0]!r}. Choose among {names}.")
    inside = np.isin(codes, [names.index(name) for name in categories])
    if inside.sum() < 2:
        raise ValueError(f"restrict_to={restrict_to!r} leaves {inside.sum()} cell(s). Name groups that have more.")
    return Restriction(inside, categories, key)
