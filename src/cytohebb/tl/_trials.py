"""Running a clusterer many times over, without touching the user's object."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._graph.finding import find_graph, inherited_matrix
from .._graph.neighbors import MAX_K, checksum
from .._store.results import GRAPH_KEY
from .._utils.arguments import check_choice, check_seed, check_whole
from .._utils.compute import computing
from ..core.graph import directed
from ._dbscan import dbscan
from ._partitions import agglomerative, check_size, kmeans, spectral
from ._phenograph import phenograph
from ._rhlc import rhlc

CLUSTERERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (rhlc, phenograph, dbscan, kmeans, agglomerative, spectral)
}
_SOURCE = ("markers", "layer", "use_rep", "neighbors_key")


class Trials:
    """A clusterer, and a stand-in for ``adata`` that holds the chosen values and one search for neighbours.

    ``grid`` holds the values of the options that will vary, and ``fixed`` the other options. ``source`` says which
    values were chosen.
    """

    def __init__(
        self, adata: AnnData, method: str, grid: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any]
    ) -> None:
        check_choice("method", method, CLUSTERERS)
        self._cluster = CLUSTERERS[method]
        accepted = _check_options(method, grid, fixed)
        check_size(adata, method)
        source = {name: fixed.get(name) for name in _SOURCE if name in accepted}
        self._fixed = {name: value for name, value in fixed.items() if name not in _SOURCE}
        if "k" not in accepted:
            values, self.source = inherited_matrix(adata, **source)
            self._stand_in = _holding(values)
            return

        largest_k = max(check_whole("k", k, 1, MAX_K) for k in grid["k"]) if "k" in grid else fixed.get("k")
        seed = check_seed(fixed.get("random_state", 0))
        with computing(fixed.get("n_jobs")) as workers:
            graph = find_graph(adata, k=largest_k, **source, seed=seed, workers=workers)
            _, indices, distances = graph.neighbors
            self._stand_in = _holding(graph.points)
            self._stand_in.obsp["distances"] = graph.to_sparse(directed(indices, distances), keep_zeros=True)
        self._fixed["k"], self._checksum = indices.shape[1], checksum(np.ascontiguousarray(graph.points))
        self.source = {name: value for name, value in graph.used.items() if name != "k"}

    def run(self, **varied: Any) -> pd.Categorical:
        """Return each cell's cluster."""
        options = self._fixed | varied
        if "k" in options:
            # A tool reads the nearest k from longer lists.
            params = {"n_neighbors": options["k"] + 1, "use_rep": "values", "checksum": self._checksum}
            self._stand_in.uns[GRAPH_KEY] = {"params": params}
        self._cluster(self._stand_in, use_rep="values", key_added="trial", **options)
        return pd.Categorical(self._stand_in.obs["trial"])


def _holding(values: NDArray[np.floating]) -> AnnData:
    stand_in = AnnData(shape=(len(values), 0))
    stand_in.obsm["values"] = values
    return stand_in


def _check_options(method: str, grid: Mapping[str, Any], fixed: Mapping[str, Any]) -> list[str]:
    """Return the names of the method's options, once the given ones are known to make a valid call."""
    parameters = inspect.signature(CLUSTERERS[method]).parameters
    accepted = [name for name in parameters if name not in ("adata", "key_added", "copy")]
    for name in [*grid, *fixed]:
        if name not in accepted:
            raise KeyError(f"{name!r} is not an option of {method} here. Choose among {accepted}.")
    for name in grid:
        if name in _SOURCE:
            raise ValueError(f"{name} chooses the data, so it cannot vary. Make one call for each of its values.")
        if name in fixed:
            raise ValueError(f"{name} is both in the grid and fixed. Give it once.")
    for name in accepted:
        if parameters[name].default is inspect.Parameter.empty and name not in [*grid, *fixed]:
            raise ValueError(f"{method} needs {name}. Put it in the grid, or give it as {name}=.")
    return accepted
