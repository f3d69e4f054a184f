"""scikit-learn's methods that are told the number of clusters."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData

from .._graph.finding import find_graph, inherited_matrix
from .._store.results import Target
from .._utils import log
from .._utils.arguments import check_choice, check_seed, check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ..core.fuzzy import fuzzy_graph
from ..core.kmeans import best_kmeans
from ..core.parallel import one_library_thread

_MOST_CELLS = {
    "agglomerative": 20_000,  # two tables of all pairs, 3.2 GB in all
    "spectral": 10_000,  # the eigensolver factorises the graph, and with many markers the factors are nearly dense
}


@with_shared_text
def kmeans(
    adata: AnnData,
    *,
    n_clusters: int,
    n_init: int = 10,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "kmeans",
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells by k-means, which favours round clusters of like size.

    Time grows with cells x clusters x ``n_init``, memory with cells.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    n_clusters
        The number of clusters. :func:`silhouette` can pick it.
    n_init
        The number of starts, of which the best is kept.
    {inherited}
    key_added
        Where to store the result.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, and the parameters to ``uns[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.bit_patterns()
    >>> ch.tl.kmeans(adata, n_clusters=5)
    """
    target = Target(adata, key_added, "kmeans", copy)
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    params = {"n_clusters": check_whole("n_clusters", n_clusters, 1, adata.n_obs)}
    params |= {"n_init": check_whole("n_init", n_init, 1), "random_state": check_seed(random_state)}
    log.info(f"running k-means on {matrix.describe()}")
    with computing(n_jobs) as workers:
        groups = best_kmeans(matrix.values, params["n_clusters"], params["n_init"], params["random_state"], workers)
    return target.write(params | matrix.source, target.clustering(groups))


@with_shared_text
def agglomerative(
    adata: AnnData,
    *,
    n_clusters: int,
    linkage: Literal["ward", "average", "complete", "single"] = "ward",
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "agglomerative",
    copy: bool = False,
) -> AnnData | None:
    """Cluster up to 20,000 cells by merging the two closest clusters, over and over.

    Time and memory grow with the square of the cells, to 3.2 GB at the limit.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    n_clusters
        The number of clusters. :func:`silhouette` can pick it.
    linkage
        How the distance between two clusters is measured.
    {inherited}
    key_added
        Where to store the result.
    copy
        Return a changed copy and leave ``adata`` as it is.

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, and the parameters to ``uns[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.bit_patterns()
    >>> ch.tl.agglomerative(adata, n_clusters=5)
    """
    from sklearn.cluster import AgglomerativeClustering

    target = Target(adata, key_added, "agglomerative", copy)
    check_choice("linkage", linkage, ("ward", "average", "complete", "single"))
    check_size(adata, "agglomerative")
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    params = {"n_clusters": check_whole("n_clusters", n_clusters, 1, adata.n_obs), "linkage": linkage}
    log.info(f"running agglomerative clustering on {matrix.describe()}")
    groups = AgglomerativeClustering(**params).fit_predict(matrix.values) if adata.n_obs > 1 else np.zeros(1, int)
    return target.write(params | matrix.source, target.clustering(groups))


@with_shared_text
def spectral(
    adata: AnnData,
    *,
    n_clusters: int,
    k: int | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "spectral",
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster up to 10,000 cells by k-means on the leading eigenvectors of the neighbour graph.

    With many markers, memory grows up to the square of the cells and time up to the cube.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    n_clusters
        The number of clusters. :func:`silhouette` can pick it.
    {graph}
    key_added
        Where to store the result.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, the graph's weights, which are UMAP's, to
    ``obsp[f"{key_added}_connectivities"]``, and the parameters to ``uns[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.bit_patterns()
    >>> ch.tl.spectral(adata, n_clusters=5)
    """
    from sklearn.cluster import spectral_clustering

    target = Target(adata, key_added, "spectral", copy)
    check_size(adata, "spectral")
    seed = check_seed(random_state)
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
        params = {"n_clusters": check_whole("n_clusters", n_clusters, 1, adata.n_obs - 2), "random_state": seed}
        weights = fuzzy_graph(graph.neighbors.distances, graph.union, workers)
        with one_library_thread():
            by_row = spectral_clustering(graph.to_sparse(weights).astype(float), **params)
        return graph.write_clustering(target, by_row, graph.hand_over(weights), params)


def check_size(adata: AnnData, method: str) -> None:
    """Refuse more cells than a method can hold."""
    if method in _MOST_CELLS and len(adata) > _MOST_CELLS[method]:
        raise ValueError(
            f"{method} holds at most {_MOST_CELLS[method]:,} cells, and adata has {len(adata):,}. Take fewer with "
            "ch.pp.subsample, or use ch.tl.kmeans, ch.tl.phenograph or ch.tl.rhlc."
        )
