"""Building a kNN graph, and storing it in scanpy's fields."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._store.labels import UNASSIGNED
from .._store.results import Target
from .._utils import log
from .._utils.arguments import check_whole
from ..core.fuzzy import fuzzy_graph
from ..core.graph import Graph, Union, directed, rename, unite
from ..core.knn import ALWAYS_EXACT, Neighbors, from_lists, nearest_neighbors, on_unit_sphere
from ..core.parallel import Workers
from .matrix import Matrix
from .memory import require_memory

DEFAULT_K = 30
MAX_K = 2000


@dataclass
class CellGraph:
    """A kNN graph in the cell order of its `Neighbors`. For the cosine metric, it is Euclidean on the unit sphere."""

    matrix: Matrix
    neighbors: Neighbors
    params: dict[str, Any]
    workers: Workers
    vacant_key: str | None = None  # where a tool may store it without replacing a graph of the user's

    @property
    def used(self) -> dict[str, Any]:
        """What a tool records about this graph."""
        return {"k": self.neighbors.indices.shape[1]} | self.matrix.source | {"metric": self.params["metric"]}

    @cached_property
    def union(self) -> Union:
        """The links in both directions. They are made late, when RHLC's neurons have freed their memory."""
        return unite(self.neighbors.indices, self.workers)

    @cached_property
    def points(self) -> NDArray[np.floating]:
        """The values in which the distances are Euclidean."""
        return points_for(self.matrix, self.params["metric"])

    def by_row(self, per_cell: NDArray[Any]) -> NDArray[Any]:
        """Put one value for each cell back into the order of ``obs``."""
        rows = np.empty_like(per_cell)
        rows[self.neighbors.order] = per_cell
        return rows

    def to_sparse(self, graph: Graph, *, keep_zeros: bool = False) -> sparse.csr_matrix:
        """Put a copy of weights on this graph's cells into the order of ``obs``."""
        copy = Graph(graph.indptr, graph.indices.copy(), graph.weights.copy())
        return self._matrices([copy], keep_zeros=keep_zeros)[0]

    def _matrices(self, graphs: list[Graph], *, keep_zeros: bool = False) -> list[sparse.csr_matrix]:
        """Do the same with no copy, which uses up the graphs. They must have the same links."""
        matrices = []
        for indptr, indices, weights in rename(graphs, self.neighbors.order, self.workers):
            matrices.append(sparse.csr_matrix((weights, indices, indptr.copy()), shape=(len(indptr) - 1,) * 2))
            if not (keep_zeros or weights.min() > 0):
                matrices[-1].eliminate_zeros()
        return matrices

    def _as_in_scanpy(self, *beside: Graph) -> list[sparse.csr_matrix]:
        """Return the distances, the connectivities and other weights on the union. This uses up the graph."""
        _, indices, distances = self.neighbors
        if self.params["metric"] == "cosine":
            distances = distances * distances / np.float32(2)
        fuzzy = fuzzy_graph(distances, self.union, self.workers)
        del self.union
        lists = self._matrices([directed(indices, distances)], keep_zeros=True)
        self.neighbors = self.neighbors._replace(indices=indices[:0].copy(), distances=distances[:0].copy())
        del indices, distances
        return lists + self._matrices([fuzzy, *beside])

    def store(self, target: Target) -> AnnData | None:
        """Write ``uns[key]`` and the two matrices in ``obsp``, as scanpy would. This uses up the graph."""
        return self._write(target, *self._as_in_scanpy())

    def _write(self, target: Target, distances: Any, connectivities: Any, **extra_params: Any) -> AnnData | None:
        # scanpy's tools go back to the values by use_rep alone, so some of the channels need an entry of their own.
        source, values = self.matrix.source, None
        if "use_rep" not in source:
            is_all_of_x = source == {"markers": list(target.adata.var_names)}
            values = None if is_all_of_x else self.matrix.values
            source = source | {"use_rep": "X" if is_all_of_x else target.fields["values"][1]}
        return target.write(
            self.params | source | extra_params,
            {"distances": distances, "weights": connectivities, "values": values},
            distances_key=target.fields["distances"][1],
            connectivities_key=target.fields["weights"][1],
        )

    def hand_over(self, weights: Graph) -> list[sparse.csr_matrix]:
        """Return a tool's weights as a matrix, and then the graph's own two if it is new. This uses up both."""
        if self.vacant_key and weights.indices is self.union.indices:
            *own, links = self._as_in_scanpy(weights)
            return [links, *own]
        return self._matrices([weights]) + (self._as_in_scanpy() if self.vacant_key else [])

    def write_clustering(
        self,
        target: Target,
        groups: NDArray[np.int32],
        matrices: list[sparse.csr_matrix],
        params: dict[str, Any],
        fields: dict[str, Any] | None = None,
        **tables: Any,
    ) -> AnnData | None:
        """Store a tool's labels, in the order of ``obs``, its parameters, and any matrices from `hand_over`."""
        links, *own = matrices or [None]
        fields = (fields or {}) | target.clustering(groups) | {"weights": links}
        result = target.write(self.used | params, fields, **tables)
        if own and self.vacant_key:
            self._write(Target(target.adata, self.vacant_key, "neighbors", copy=False), *own, automatic=True)
        log.info(f"found {len(fields['labels'].categories.difference([UNASSIGNED]))} clusters, in obs[{target.key!r}]")
        return result


def build_graph(matrix: Matrix, k: int, metric: str, exact: bool, seed: int, workers: Workers) -> CellGraph:
    """Search for neighbours."""
    k = check_whole("k", k, 1, MAX_K)
    if k >= len(matrix.values):
        raise ValueError(f"k={k} needs more than {k} cells, and there are {len(matrix.values)}. Use a smaller k.")
    require_memory(matrix.values.shape, k, clustering=False)
    log.info(f"finding {k} neighbours of {len(matrix.values):,} cells on {matrix.describe()}")
    points = points_for(matrix, metric)
    if metric in ("euclidean", "cosine"):
        neighbors = nearest_neighbors(points, k, exact=exact, seed=seed, workers=workers)
    else:
        neighbors = from_lists(points, *_by_scanpy(points, k, metric, exact, seed), seed, workers)
    params = {"n_neighbors": k + 1, "method": "umap", "metric": metric, "random_state": seed, "exact": bool(exact)}
    return CellGraph(matrix, neighbors, params | {"checksum": checksum(matrix.values)}, workers)


def checksum(values: NDArray[np.floating]) -> int:
    """Return a number that changes with the values and with their order."""
    return zlib.crc32(values.data)


def points_for(matrix: Matrix, metric: str) -> NDArray[np.floating]:
    """Return the points whose Euclidean neighbours are those under this metric."""
    return on_unit_sphere(matrix.values) if metric == "cosine" else matrix.values


def read_lists(distances: Any, k: int) -> tuple[NDArray[np.int32], NDArray[np.float32]] | None:
    """Return each cell's k nearest in a sparse matrix of distances, or None if some cell has fewer."""
    if not sparse.issparse(distances):
        return None
    distances = distances.tocsr()
    lengths = np.diff(distances.indptr)
    if lengths.min() < k or lengths.min() != lengths.max():
        return None
    indices = distances.indices.astype(np.int32, copy=False).reshape(len(lengths), -1)
    values = distances.data.astype(np.float32, copy=False).reshape(indices.shape)
    is_self = indices == np.arange(len(lengths), dtype=np.int32)[:, None]
    if lengths[0] > k or is_self.any() or (values[:, 1:] < values[:, :-1]).any():
        nearest = np.argsort(np.where(is_self, np.inf, values), axis=1, kind="stable")[:, :k]
        if np.take_along_axis(is_self, nearest, axis=1).any():
            return None
        indices, values = (np.take_along_axis(table, nearest, axis=1) for table in (indices, values))
    return indices, values


def _by_scanpy(
    points: NDArray[np.floating], k: int, metric: str, exact: bool, seed: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    import scanpy as sc

    scratch = AnnData(points)
    transformer = "sklearn" if exact or len(points) <= ALWAYS_EXACT else None
    try:
        sc.pp.neighbors(scratch, k + 1, use="X", metric=metric, transformer=transformer, rng=seed)
    except (ValueError, TypeError) as error:
        raise ValueError(f"metric={metric!r} does not work here: {error}") from error
    lists = read_lists(scratch.obsp["distances"], k)
    if lists is None or not np.isfinite(lists[1]).all():
        raise ValueError(f"metric={metric!r} leaves some cells with fewer than {k} neighbours. Use another metric.")
    return lists
