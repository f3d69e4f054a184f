from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._graph.finding import find_graph, inherited_matrix, own_graph
from .._graph.neighbors import points_for
from .._store.hierarchy import read_hierarchy
from .._store.results import Target
from .._utils.arguments import check_choice, check_positive, check_seed, check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ..core.rhlc import explore, read_out
from ..core.rhlc.components import by_components
from ..core.rhlc.constants import ALGORITHM_VERSION, COMPONENT_EPOCHS, N_EPOCHS, SKETCH_CELLS
from ..core.rhlc.hierarchy import MAX_RESOLUTION
from ._subclusters import Restriction, restrict

_LEAST_SKETCH = 1000


@with_shared_text
def rhlc(
    adata: AnnData,
    *,
    k: int | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    resolution: float = 1.0,
    readout: Literal["valleys", "components"] = "valleys",
    n_epochs: int | None = None,
    sketch: bool | int = False,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    key_added: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells by Rulkov Hebbian learning (after Lorimer et al. 2016), which favours no cluster shape.

    Time and memory grow about linearly with cells x k. See :doc:`/rhlc` for the method and where it fails.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    {graph}
    resolution
        Higher values, up to 2, accept shallower valleys and give more clusters. Lower ones join the most similar
        clusters. :func:`recut` changes it afterwards.
    readout
        "valleys" merges across everything but valleys in density, and assigns every cell. "components" is the paper's:
        one distance scale for all cells, and a cluster for each group joined by strong links. Groups of under 10
        cells are then "unassigned", and there is no hierarchy or resolution.
    n_epochs
        Rounds of learning: by default 1, or 4 for "components". 0 switches the neurons off.
    sketch
        Learn the islands on this many random cells, or with True on 50,000, and build no graph of all. The cuts and
        the tree still see every cell. At a million cells it is several times as fast, and stores nothing in ``obsp``.
    restrict_to
        A column of ``obs`` and some of its groups, such as ``("rhlc", ["3"])``. Only their cells are clustered, at
        their own scale, into "3,0", "3,1" and so on. The other cells keep their labels from that column.
    key_added
        Where to store the result: by default "rhlc", or "rhlc_R" with ``restrict_to``, as in scanpy.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, the learned weights to
    ``obsp[f"{key_added}_connectivities"]``, the parameters and the hierarchy to ``uns[key_added]``, and each cell's
    leaf of the hierarchy to ``obs[f"{key_added}_leaf"]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings()
    >>> ch.tl.rhlc(adata)
    """
    default_key = "rhlc" if restrict_to is None else "rhlc_R"
    target = Target(adata, default_key if key_added is None else key_added, "rhlc", copy)
    some = None if restrict_to is None else restrict(adata, restrict_to)
    check_choice("readout", readout, ("valleys", "components"))
    resolution, seed = _check_resolution(resolution), check_seed(random_state)
    if readout == "components" and resolution != 1:
        raise ValueError('readout="components" has no resolution. Change k, or use the default read-out.')
    n_sketched = SKETCH_CELLS if sketch is True else sketch and check_whole("sketch", sketch, _LEAST_SKETCH)
    if readout == "components" and n_sketched:
        raise ValueError('readout="components" reads its clusters from a graph of all cells. Leave out sketch.')
    if n_epochs is None:
        n_epochs = COMPONENT_EPOCHS if readout == "components" else N_EPOCHS
    n_epochs = check_whole("n_epochs", n_epochs, 0, 100)
    params: dict[str, Any] = {"resolution": resolution, "readout": readout, "n_epochs": n_epochs, "random_state": seed}
    params["sketch"] = n_sketched or None
    tables: dict[str, Any] = {"algorithm_version": ALGORITHM_VERSION}
    with computing(n_jobs) as workers:
        source: dict[str, Any] = {
            "markers": markers,
            "layer": layer,
            "use_rep": use_rep,
            "neighbors_key": neighbors_key,
        }
        rows = None
        if some is None and not n_sketched:
            graph = find_graph(adata, k=k, **source, seed=seed, workers=workers)
            matrix = graph.matrix
        else:
            matrix = inherited_matrix(adata, **source)
            matrix = matrix if some is None else matrix.of_rows(some.inside)
            if 0 < n_sketched < len(matrix.values):
                drawn = np.random.default_rng(seed).choice(len(matrix.values), n_sketched, replace=False)
                rows = np.sort(drawn).astype(np.int32)
            graph = own_graph(adata, matrix if rows is None else matrix.of_rows(rows), k, neighbors_key, seed, workers)
        if readout == "components":
            weights, groups = by_components(graph.neighbors, graph.union, n_epochs, seed, workers)
            leaves, groups, matrices = None, graph.by_row(groups), graph.hand_over(weights)
        else:
            points = points_for(matrix, graph.params["metric"])
            weights, terrain = explore(points, graph.neighbors, lambda: graph.union, n_epochs, seed, workers, rows)
            with workers.beside(lambda: [] if n_sketched else graph.hand_over(weights), len(points)) as handed_over:
                leaves, tree = read_out(points, terrain, workers)
                del terrain
                matrices = handed_over()
            tables |= {"hierarchy": tree._asdict(), "n_branches": tree.n_clusters_at(resolution)}
            groups = tree.clusters_of_leaves(tables["n_branches"])[leaves]
        if some is None:
            return graph.write_clustering(target, groups, matrices, params, {"leaves": leaves}, **tables)
    links = some.links_among_all(matrices[0]) if matrices else None
    params |= {"restrict_key": some.key, "restrict_categories": some.categories}
    fields = {"labels": some.labels(adata, groups), "colors": None, "weights": links}
    return target.write(
        graph.used | params, fields | {"leaves": None if leaves is None else some.among_all(leaves)}, **tables
    )


def recut(
    adata: AnnData,
    *,
    resolution: float | None = None,
    n_clusters: int | None = None,
    key: str = "rhlc",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Read another clustering from RHLC's stored hierarchy, with no new simulation.

    The result equals that of :func:`rhlc` at this resolution. It also works on a subset or a reloaded file.

    Parameters
    ----------
    adata
        An object on which :func:`rhlc` has run.
    resolution
        Above 0 and up to 2. Give this or ``n_clusters``.
    n_clusters
        The number of clusters, up to a few hundred. A few give the lineages. Beyond the last valley, the tree divides
        populations that have none; :func:`cytohebb.get.splits` tells which. For a run with ``restrict_to``, it counts
        the subclusters.
    key
        The ``key_added`` of the run.
    key_added
        Where to store the result. By default it replaces ``obs[key]``.
    copy
        Return a changed copy and leave ``adata`` as it is.

    Returns
    -------
    The copy if ``copy=True``. Writes the labels, parameters and hierarchy as :func:`rhlc` does.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.shapes()
    >>> ch.tl.rhlc(adata)
    >>> ch.tl.recut(adata, n_clusters=4, key_added="coarse")
    """
    leaves, hierarchy, entry = read_hierarchy(adata, key)
    target = Target(adata, key if key_added is None else key_added, "rhlc", copy)
    inside = leaves >= 0
    params: dict[str, Any] = {**entry["params"], "resolution": resolution, "n_clusters": n_clusters}
    if resolution is not None and n_clusters is None:
        n_branches = hierarchy.n_clusters_at(_check_resolution(resolution))
    elif n_clusters is not None and resolution is None:
        counts = hierarchy.cluster_counts(leaves[inside])
        if check_whole("n_clusters", n_clusters, 1) > counts[-1]:
            raise ValueError(
                f"n_clusters={n_clusters} is more than the {counts[-1]} leaves that the tree has for these cells. "
                "Ask for fewer, or divide one cluster further with ch.tl.rhlc(adata, restrict_to=...)."
            )
        n_branches = int(np.searchsorted(counts, n_clusters)) + 1
    else:
        raise ValueError("Give either resolution or n_clusters.")
    groups = hierarchy.clusters_of_leaves(n_branches)[leaves[inside]]
    if "restrict_key" in params:
        some = Restriction(inside, list(params["restrict_categories"]), key)
        fields = {"labels": some.labels(adata, groups), "colors": None, "leaves": leaves}
    else:
        fields = target.clustering(groups) | {"leaves": leaves}
    if target.key != key:
        fields["weights"] = None  # any that are there belong to another run
    tables = {"algorithm_version": entry["algorithm_version"], "hierarchy": hierarchy._asdict()}
    return target.write(params, fields, **tables, n_branches=n_branches)


def _check_resolution(resolution: float) -> float:
    if check_positive("resolution", resolution) > MAX_RESOLUTION:
        raise ValueError(f"The hierarchy ends at resolution {MAX_RESOLUTION:g}, so {resolution} is too high.")
    return float(resolution)
