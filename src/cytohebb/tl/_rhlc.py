from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._common.arguments import check_choice, check_positive, check_seed, check_whole
from .._common.compute import computing
from .._common.docs import with_shared_text
from .._common.hierarchy import read_hierarchy
from .._common.neighbors import find_graph
from .._common.results import Target
from ..core.rhlc import by_valleys
from ..core.rhlc.components import by_components
from ..core.rhlc.constants import COMPONENT_EPOCHS, N_EPOCHS
from ..core.rhlc.hierarchy import MAX_RESOLUTION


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
    key_added: str = "rhlc",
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
        Higher values, up to 2, accept shallower valleys and give more clusters. :func:`recut` changes it afterwards.
    readout
        "valleys" merges across everything but valleys in density, and assigns every cell. "components" is the paper's:
        one distance scale for all cells, and a cluster for each group joined by strong links. Groups of under 10
        cells are then "unassigned", and there is no hierarchy or resolution.
    n_epochs
        Rounds of learning: by default 2, or 4 for "components". 0 switches the neurons off.
    key_added
        Where to store the result.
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
    target = Target(adata, key_added, "rhlc", copy)
    check_choice("readout", readout, ("valleys", "components"))
    resolution, seed = _check_resolution(resolution), check_seed(random_state)
    if readout == "components" and resolution != 1:
        raise ValueError('readout="components" has no resolution. Change k, or use the default read-out.')
    if n_epochs is None:
        n_epochs = COMPONENT_EPOCHS if readout == "components" else N_EPOCHS
    n_epochs = check_whole("n_epochs", n_epochs, 0, 100)
    with computing(n_jobs) as workers:
        graph = find_graph(
            adata,
            k=k,
            markers=markers,
            layer=layer,
            use_rep=use_rep,
            neighbors_key=neighbors_key,
            seed=seed,
            workers=workers,
        )
        params = {"resolution": resolution, "readout": readout, "n_epochs": n_epochs, "random_state": seed}
        if readout == "components":
            weights, groups = by_components(graph.neighbors, graph.union, n_epochs, seed, workers)
            return graph.write_clustering(target, groups, weights, params, workers, {"leaves": None})
        weights, leaves, hierarchy = by_valleys(graph.points, graph.neighbors, graph.union, n_epochs, seed, workers)
        n_branches = hierarchy.n_clusters_at(resolution)
        groups, fields = hierarchy.clusters_of_leaves(n_branches)[leaves], {"leaves": graph.by_row(leaves)}
        return graph.write_clustering(
            target, groups, weights, params, workers, fields, hierarchy=hierarchy._asdict(), n_branches=n_branches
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
        The number of clusters, at most the number of leaves.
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
    params: dict[str, Any] = {**entry["params"], "resolution": resolution, "n_clusters": n_clusters}
    if resolution is not None and n_clusters is None:
        n_branches = hierarchy.n_clusters_at(_check_resolution(resolution))
    elif n_clusters is not None and resolution is None:
        counts = hierarchy.cluster_counts(np.unique(leaves))
        if check_whole("n_clusters", n_clusters, 1) > counts[-1]:
            raise ValueError(
                f"n_clusters={n_clusters} is more than the {counts[-1]} that valleys separate in these cells. Ask for "
                "fewer, or use ch.tl.phenograph, which also divides populations that have no valley."
            )
        n_branches = int(np.searchsorted(counts, n_clusters)) + 1
    else:
        raise ValueError("Give either resolution or n_clusters.")
    fields = target.clustering(hierarchy.clusters_of_leaves(n_branches)[leaves]) | {"leaves": leaves}
    if target.key != key:
        fields["weights"] = None  # any that are there belong to another run
    return target.write(params, fields, hierarchy=hierarchy._asdict(), n_branches=n_branches)


def _check_resolution(resolution: float) -> float:
    if check_positive("resolution", resolution) > MAX_RESOLUTION:
        raise ValueError(f"The hierarchy ends at resolution {MAX_RESOLUTION:g}, so {resolution} is too high.")
    return float(resolution)
