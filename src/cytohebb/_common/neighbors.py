"""Building a kNN graph, storing it in scanpy's fields, and deciding whether a stored one may be used."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from ..core.fuzzy import fuzzy_graph
from ..core.graph import Graph, Union, directed, rename, unite
from ..core.knn import ALWAYS_EXACT, Neighbors, from_lists, nearest_neighbors, on_unit_sphere
from ..core.parallel import Workers
from . import log
from .arguments import check_whole, require_cells
from .labels import UNASSIGNED
from .matrix import Matrix, choose_matrix
from .memory import require_memory
from .results import GRAPH_KEY, Target
from .stored import read_entry

DEFAULT_K = 30
MAX_K = 2000
# scanpy measures distances in a PCA when there are more columns than this.
_SCANPY_N_PCS = 50
_N_REMEASURED = 200


@dataclass
class CellGraph:
    """A kNN graph in the cell order of its `Neighbors`. For the cosine metric, it is Euclidean on the unit sphere."""

    points: NDArray[np.floating]
    neighbors: Neighbors
    union: Union
    params: dict[str, Any]
    vacant_key: str | None = None  # where a tool may store it without replacing a graph of the user's

    @property
    def used(self) -> dict[str, Any]:
        """What a tool records about this graph."""
        names = ("markers", "layer", "use_rep", "n_pcs", "metric")
        return {"k": self.neighbors.indices.shape[1]} | {
            name: self.params[name] for name in names if name in self.params
        }

    def by_row(self, per_cell: NDArray[Any]) -> NDArray[Any]:
        """Put one value for each cell back into the order of ``obs``."""
        rows = np.empty_like(per_cell)
        rows[self.neighbors.order] = per_cell
        return rows

    def to_sparse(self, graph: Graph, workers: Workers, *, keep_zeros: bool = False) -> sparse.csr_matrix:
        """Put weights on this graph's cells into the order of ``obs``."""
        indptr, indices, weights = rename(graph, self.neighbors.order, workers, keep_zeros=keep_zeros)
        return sparse.csr_matrix((weights, indices, indptr), shape=(graph.n_nodes, graph.n_nodes))

    def store(self, target: Target, workers: Workers, **extra_params: Any) -> AnnData | None:
        """Write ``uns[key]`` and the two matrices in ``obsp``, as scanpy would."""
        _, indices, distances = self.neighbors
        if self.params["metric"] == "cosine":
            distances = distances * distances / np.float32(2)
        connectivities = self.to_sparse(fuzzy_graph(distances, self.union, workers), workers)
        stored_distances = self.to_sparse(directed(indices, distances), workers, keep_zeros=True)
        return target.write(
            self.params | extra_params,
            {"distances": stored_distances, "weights": connectivities},
            distances_key=target.fields["distances"][1],
            connectivities_key=target.fields["weights"][1],
        )

    def write_clustering(
        self,
        target: Target,
        groups: NDArray[np.int32],
        weights: Graph,
        params: dict[str, Any],
        workers: Workers,
        fields: dict[str, Any] | None = None,
        **tables: Any,
    ) -> AnnData | None:
        """Store the labels, parameters and weights of a tool that used this graph, and the graph if it is new.

        The groups are in the order of ``obs``, and the weights in that of the graph.
        """
        fields = (fields or {}) | target.clustering(groups) | {"weights": self.to_sparse(weights, workers)}
        result = target.write(self.used | params, fields, **tables)
        if self.vacant_key:
            self.store(Target(target.adata, self.vacant_key, "neighbors", copy=False), workers, automatic=True)
        log.info(f"found {len(fields['labels'].categories.difference([UNASSIGNED]))} clusters, in obs[{target.key!r}]")
        return result


def build_graph(matrix: Matrix, k: int, metric: str, exact: bool, seed: int, workers: Workers) -> CellGraph:
    """Search for neighbours."""
    k = check_whole("k", k, 1, MAX_K)
    if k >= len(matrix.values):
        raise ValueError(f"k={k} needs more than {k} cells, and there are {len(matrix.values)}. Use a smaller k.")
    require_memory(matrix.values.shape, k, searching=True, clustering=False)
    log.info(f"finding {k} neighbours of {len(matrix.values):,} cells on {matrix.describe()}")
    points = _points(matrix, metric)
    if metric in ("euclidean", "cosine"):
        neighbors = nearest_neighbors(points, k, exact=exact, seed=seed, workers=workers)
    else:
        neighbors = from_lists(points, *_by_scanpy(points, k, metric, exact, seed), seed, workers)
    params = {"n_neighbors": k + 1, "method": "umap", "metric": metric, "random_state": seed, "exact": bool(exact)}
    params |= matrix.source | {"checksum": checksum(matrix.values)}
    return CellGraph(points, neighbors, unite(neighbors.indices, workers), params)


def inherited_matrix(
    adata: AnnData,
    markers: str | Sequence[str] | None,
    layer: str | None,
    use_rep: str | None,
    neighbors_key: str | None = None,
) -> Matrix:
    """Return the values that a tool should use. What the call leaves open is taken from the stored graph."""
    require_cells(adata)
    key = neighbors_key or GRAPH_KEY
    entry = read_entry(adata, key)
    if neighbors_key is not None and "distances_key" not in entry:
        graphs = [name for name, value in adata.uns.items() if isinstance(value, dict) and "distances_key" in value]
        raise KeyError(f"neighbors_key={neighbors_key!r} is not a neighbour graph. Choose among {graphs}.")
    params = entry.get("params", {})
    asked: dict[str, Any] = {"markers": markers, "layer": layer, "use_rep": use_rep}
    asked = {name: value for name, value in asked.items() if value is not None}
    stored_source = _source_of(adata, params) if entry else {}
    return choose_matrix(adata, **(_inherited(adata, stored_source, params, asked, key, neighbors_key) | asked))


def checksum(values: NDArray[np.floating]) -> int:
    """Return a number that changes with the values and with their order."""
    return zlib.crc32(values.data)


def find_graph(
    adata: AnnData,
    *,
    k: int | None,
    markers: str | Sequence[str] | None,
    layer: str | None,
    use_rep: str | None,
    neighbors_key: str | None,
    seed: int,
    workers: Workers,
) -> CellGraph:
    """Return the graph that a tool should use.

    What the call leaves open is taken from the stored graph. That graph is used only if it agrees with the call and
    with today's values; otherwise a new one is built, which replaces it only if a tool had built it, too.
    """
    matrix = inherited_matrix(adata, markers, layer, use_rep, neighbors_key)
    key = neighbors_key or GRAPH_KEY
    entry = read_entry(adata, key)
    params = dict(entry.get("params", {}))
    stored_k = _stored_k(params)
    k = (stored_k or DEFAULT_K) if k is None else check_whole("k", k, 1, MAX_K)
    metric = str(params.get("metric", "euclidean"))

    if entry:
        if k != stored_k or matrix.source != _source_of(adata, params):
            objection = "was built with another k or other markers"
        elif params.get("stale") or ("checksum" in params and params["checksum"] != checksum(matrix.values)):
            objection = "was built before the values or the cells changed"
        elif (lists := _read_lists(adata.obsp.get(entry.get("distances_key", "distances")), k)) is None:
            objection = f"does not hold {k} neighbours for every cell"
        elif "checksum" not in params and not _distances_hold(matrix.values, *lists, metric):
            objection = "holds distances that are not those of the present values"
        else:
            require_memory(matrix.values.shape, k, searching=False, clustering=True)
            log.info(f"using the graph in uns[{key!r}]: {k} neighbours on {matrix.describe()}")
            indices, distances = lists
            distances = np.sqrt(2 * np.maximum(distances, 0)) if metric == "cosine" else distances
            points = _points(matrix, metric)
            neighbors = from_lists(points, indices, distances, seed, workers)
            return CellGraph(points, neighbors, unite(neighbors.indices, workers), params | matrix.source)
        asked = any(value is not None for value in (markers, layer, use_rep))
        say = log.info if asked or k != stored_k or params.get("automatic") else log.warning
        say(f"The graph in uns[{key!r}] {objection}, so this run searches for neighbours again.")

    require_memory(matrix.values.shape, k, searching=True, clustering=True)
    graph = build_graph(matrix, k, metric, params.get("exact", False), seed, workers)
    if params.get("automatic") or not (key in adata.uns or "distances" in adata.obsp or "connectivities" in adata.obsp):
        graph.vacant_key = key
    return graph


def graph_within(
    adata: AnnData,
    inside: NDArray[np.bool_],
    matrix: Matrix,
    k: int | None,
    key: str | None,
    seed: int,
    workers: Workers,
) -> CellGraph:
    """Search for neighbours among some of the cells. The metric, and k unless given, are those of the stored graph."""
    params = read_entry(adata, key or GRAPH_KEY).get("params", {})
    matrix = matrix._replace(values=matrix.values[inside])
    k = min(_stored_k(params) or DEFAULT_K, len(matrix.values) - 1) if k is None else k
    return build_graph(matrix, k, str(params.get("metric", "euclidean")), params.get("exact", False), seed, workers)


def _stored_k(params: dict[str, Any]) -> int | None:
    return int(np.ravel(params["n_neighbors"])[0]) - 1 if "n_neighbors" in params else None


def _inherited(
    adata: AnnData, source: dict[str, Any], params: dict[str, Any], asked: dict[str, Any], key: str, named: str | None
) -> dict[str, Any]:
    """Return the part of a stored graph's source that fills in what the call leaves open."""
    if "use_rep" in asked or (asked and "use_rep" in source):
        return source if asked.get("use_rep") == source.get("use_rep") else {}
    if "markers" not in source or "markers" in asked:
        return source
    gone = [name for name in source["markers"] if name not in adata.var_names]
    if gone and not params.get("automatic"):
        raise KeyError(
            f"The graph in uns[{key!r}] was built on {gone}, which adata no longer has. Run ch.pp.neighbors again, or "
            "pass markers=."
        )
    # scanpy takes every column, which may include time or DNA.
    by_scanpy = "checksum" not in params and named is None
    # Names that occur twice cannot be asked for, so such a graph was built on the default markers.
    ambiguous = len(set(source["markers"])) < len(source["markers"])
    return {name: value for name, value in source.items() if name != "markers" or not (gone or by_scanpy or ambiguous)}


def _points(matrix: Matrix, metric: str) -> NDArray[np.floating]:
    return on_unit_sphere(matrix.values) if metric == "cosine" else matrix.values


def _source_of(adata: AnnData, params: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `choose_matrix` that a stored graph was built on."""
    if "markers" in params:
        markers = {"markers": [str(name) for name in params["markers"]]}
        return markers | ({"layer": params["layer"]} if "layer" in params else {})
    use_rep, n_pcs = params.get("use_rep"), params.get("n_pcs")
    if use_rep is None and n_pcs != 0 and adata.n_vars > _SCANPY_N_PCS and "X_pca" in adata.obsm:
        use_rep = "X_pca"
    if use_rep in (None, "X"):
        return {"markers": [str(name) for name in adata.var_names]}
    return {"use_rep": use_rep} | ({"n_pcs": int(n_pcs)} if n_pcs else {})


def _read_lists(distances: Any, k: int) -> tuple[NDArray[np.int32], NDArray[np.float32]] | None:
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


def _distances_hold(
    values: NDArray[np.floating], indices: NDArray[np.int32], distances: NDArray[np.float32], metric: str
) -> bool:
    """Measure some links of a graph that has no checksum again. One whose metric scikit-learn lacks is trusted."""
    from sklearn.metrics.pairwise import PAIRED_DISTANCES, paired_distances

    if metric not in PAIRED_DISTANCES:
        return True
    rows = slice(None, None, len(values) // _N_REMEASURED + 1)
    measured = paired_distances(values[rows].astype(float), values[indices[rows, -1]].astype(float), metric=metric)
    return np.allclose(distances[rows, -1], measured, rtol=0.01, atol=0.01 * measured.mean())


def _by_scanpy(
    points: NDArray[np.floating], k: int, metric: str, exact: bool, seed: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    import scanpy as sc

    scratch = AnnData(points)
    transformer = "sklearn" if exact or len(points) <= ALWAYS_EXACT else None
    try:
        sc.pp.neighbors(scratch, k + 1, use_rep="X", metric=metric, transformer=transformer, random_state=seed)
    except (ValueError, TypeError) as error:
        raise ValueError(f"metric={metric!r} does not work here: {error}") from error
    lists = _read_lists(scratch.obsp["distances"], k)
    if lists is None or not np.isfinite(lists[1]).all():
        raise ValueError(f"metric={metric!r} leaves some cells with fewer than {k} neighbours. Use another metric.")
    return lists
