"""Which values and which graph a tool uses.

A graph that the user built lends its markers, k and metric to a call that leaves them open. One that a tool built for
itself is only a cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._store.results import GRAPH_KEY
from .._store.versions import read_entry
from .._utils import log
from .._utils.arguments import check_whole, require_cells
from ..core.knn import from_lists
from ..core.parallel import Workers
from .matrix import Matrix, choose_matrix
from .memory import require_memory
from .neighbors import DEFAULT_K, MAX_K, CellGraph, build_graph, checksum, points_for, read_lists

# scanpy measures distances in a PCA when there are more columns than this.
_SCANPY_N_PCS = 50
_N_REMEASURED = 200


def _lent(adata: AnnData, key: str | None) -> dict[str, Any] | None:
    """Return the parameters of the graph that the user has built or named, if any."""
    entry = read_entry(adata, key or GRAPH_KEY)
    if key is not None and "distances_key" not in entry:
        graphs = [name for name, value in adata.uns.items() if isinstance(value, dict) and "distances_key" in value]
        raise KeyError(f"neighbors_key={key!r} is not a neighbour graph. Choose among {graphs}.")
    params = entry.get("params", {})
    return params if entry and (key is not None or not params.get("automatic")) else None


def inherited_matrix(
    adata: AnnData,
    markers: str | Sequence[str] | None,
    layer: str | None,
    use_rep: str | None,
    neighbors_key: str | None = None,
) -> Matrix:
    """Return the values that a tool should use. What the call leaves open is taken from the user's graph."""
    require_cells(adata)
    asked: dict[str, Any] = {"markers": markers, "layer": layer, "use_rep": use_rep}
    asked = {name: value for name, value in asked.items() if value is not None}
    params = _lent(adata, neighbors_key)
    return choose_matrix(adata, **({} if params is None else _inherited(adata, params, asked, neighbors_key)) | asked)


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

    The stored one is used only if it agrees with the call and with today's values. Otherwise a new one is built, which
    replaces it only if a tool had built it, too.
    """
    matrix = inherited_matrix(adata, markers, layer, use_rep, neighbors_key)
    key = neighbors_key or GRAPH_KEY
    entry = read_entry(adata, key)
    params, lent = dict(entry.get("params", {})), _lent(adata, neighbors_key) or {}
    stored_k, metric = _stored_k(params), str(lent.get("metric", "euclidean"))
    k = (_stored_k(lent) or DEFAULT_K) if k is None else check_whole("k", k, 1, MAX_K)

    if entry:
        if k != stored_k or matrix.source != _source_of(adata, params):
            objection = "was built with another k or other markers"
        elif not lent and params.get("random_state") != seed:
            objection = "was built with another seed"
        elif params.get("stale") or ("checksum" in params and params["checksum"] != checksum(matrix.values)):
            objection = "was built before the values or the cells changed"
        elif (lists := read_lists(adata.obsp.get(entry.get("distances_key", "distances")), k)) is None:
            objection = f"does not hold {k} neighbours for every cell"
        elif "checksum" not in params and not _distances_hold(matrix.values, *lists, metric):
            objection = "holds distances that are not those of the present values"
        else:
            require_memory(matrix.values.shape, k, clustering=True)
            log.info(f"using the graph in uns[{key!r}]: {k} neighbours on {matrix.describe()}")
            indices, distances = lists
            distances = np.sqrt(2 * np.maximum(distances, 0)) if metric == "cosine" else distances
            neighbors = from_lists(points_for(matrix, metric), indices, distances, seed, workers)
            return CellGraph(matrix, neighbors, params | {"metric": metric}, workers)
        asked = any(value is not None for value in (markers, layer, use_rep))
        say = log.info if asked or k != stored_k or params.get("automatic") else log.warning
        say(f"The graph in uns[{key!r}] {objection}, so this run searches for neighbours again.")

    require_memory(matrix.values.shape, k, clustering=True)
    graph = build_graph(matrix, k, metric, params.get("exact", False), seed, workers)
    if params.get("automatic") or not (key in adata.uns or "distances" in adata.obsp or "connectivities" in adata.obsp):
        graph.vacant_key = key
    return graph


def own_graph(adata: AnnData, matrix: Matrix, k: int | None, key: str | None, seed: int, workers: Workers) -> CellGraph:
    """Search among some cells, for a graph that is not stored. The metric, and k unless given, are the user's."""
    params = _lent(adata, key) or {}
    k = min(_stored_k(params) or DEFAULT_K, len(matrix.values) - 1) if k is None else k
    return build_graph(matrix, k, str(params.get("metric", "euclidean")), params.get("exact", False), seed, workers)


def _stored_k(params: dict[str, Any]) -> int | None:
    return int(np.ravel(params["n_neighbors"])[0]) - 1 if "n_neighbors" in params else None


def _inherited(adata: AnnData, params: dict[str, Any], asked: dict[str, Any], named: str | None) -> dict[str, Any]:
    """Return the part of a stored graph's source that fills in what the call leaves open."""
    source, key = _source_of(adata, params), named or GRAPH_KEY
    if "use_rep" in asked or (asked and "use_rep" in source):
        return source if asked.get("use_rep") == source.get("use_rep") else {}
    if "markers" not in source or "markers" in asked:
        return source
    if gone := [name for name in source["markers"] if name not in adata.var_names]:
        raise KeyError(
            f"The graph in uns[{key!r}] was built on {gone}, which adata no longer has. Run ch.pp.neighbors again, or "
            "pass markers=."
        )
    # scanpy takes every column, which may include time or DNA.
    by_scanpy = "checksum" not in params and named is None
    # Names that occur twice cannot be asked for, so such a graph was built on the default markers.
    ambiguous = len(set(source["markers"])) < len(source["markers"])
    return {name: value for name, value in source.items() if name != "markers" or not (by_scanpy or ambiguous)}


def _source_of(adata: AnnData, params: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `choose_matrix` that a stored graph was built on."""
    if "markers" in params or "layer" in params:
        markers = {"markers": [str(name) for name in params.get("markers", adata.var_names)]}
        return markers | ({"layer": params["layer"]} if "layer" in params else {})
    use_rep, n_pcs = params.get("use_rep"), params.get("n_pcs")
    if use_rep is None and n_pcs != 0 and adata.n_vars > _SCANPY_N_PCS and "X_pca" in adata.obsm:
        use_rep = "X_pca"
    if use_rep in (None, "X"):
        return {"markers": [str(name) for name in adata.var_names]}
    return {"use_rep": use_rep} | ({"n_pcs": int(n_pcs)} if n_pcs else {})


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
