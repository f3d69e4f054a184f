from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData

from .._graph.finding import find_graph
from .._store.results import Target
from .._utils.arguments import check_choice, check_positive, check_seed, check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ..core.communities import communities, modularity, plain_communities
from ..core.jaccard import jaccard_graph


@with_shared_text
def phenograph(
    adata: AnnData,
    *,
    k: int | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    resolution: float = 1.0,
    algorithm: Literal["leiden", "louvain"] = "leiden",
    prune: bool = False,
    min_cluster_size: int = 10,
    coarsen: bool = True,
    key_added: str = "phenograph",
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells by PhenoGraph: communities in a graph weighted by shared neighbours (Levine et al. 2015).

    Time grows with cells x k², memory with cells x k.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    {graph}
    resolution
        Higher values give more, smaller clusters.
    algorithm
        How communities are found.
    prune
        Keep only the links between mutual neighbours, and multiply their two weights in place of averaging them.
    min_cluster_size
        Clusters of this many cells or fewer become "unassigned".
    coarsen
        Gather cells into small groups before igraph clusters them, and move single cells afterwards. If False, the
        whole graph goes to leidenalg, run to convergence, or to igraph's Louvain, which takes many times longer.
    key_added
        Where to store the result.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, the Jaccard weights to
    ``obsp[f"{key_added}_connectivities"]``, and the parameters and the weighted modularity to ``uns[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.shapes()
    >>> ch.tl.phenograph(adata, resolution=0.5)
    """
    target = Target(adata, key_added, "phenograph", copy)
    check_choice("algorithm", algorithm, ("leiden", "louvain"))
    resolution, seed = check_positive("resolution", resolution), check_seed(random_state)
    min_cluster_size = check_whole("min_cluster_size", min_cluster_size, 0)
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
        weights = jaccard_graph(graph.neighbors.indices, graph.union, prune=bool(prune), workers=workers)
        groups = (communities if coarsen else plain_communities)(weights, algorithm, resolution, seed, workers)
        quality = modularity(weights, groups, resolution, workers)
        groups[np.bincount(groups)[groups] <= min_cluster_size] = -1

        params = {"resolution": resolution, "algorithm": algorithm, "prune": prune, "coarsen": coarsen}
        params |= {"min_cluster_size": min_cluster_size, "random_state": seed}
        return graph.write_clustering(
            target, graph.by_row(groups), graph.hand_over(weights), params, modularity=quality
        )
