from collections.abc import Sequence

from anndata import AnnData

from .._graph.matrix import choose_matrix
from .._graph.neighbors import DEFAULT_K, build_graph
from .._store.results import GRAPH_KEY, Target
from .._utils.arguments import check_seed
from .._utils.compute import computing
from .._utils.docs import with_shared_text


@with_shared_text
def neighbors(
    adata: AnnData,
    *,
    k: int = DEFAULT_K,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    metric: str = "euclidean",
    exact: bool = False,
    key_added: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find each cell's nearest neighbours, for our tools and for scanpy's.

    Time and memory grow about linearly with cells x k. An exact search grows with the square of the largest
    population.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    k
        Neighbours per cell, not counting the cell: ``k=30`` is scanpy's ``n_neighbors=31``. At most 2,000.
    {matrix}
    metric
        "euclidean" and "cosine" are fast. Any other metric goes through :func:`scanpy.pp.neighbors`.
    exact
        Find every true neighbour, and not about 99% of them. Up to 20,000 cells the search is always exact.
    key_added
        Store the graph in ``uns[key_added]``, with this prefix on its two matrices.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes ``obsp["distances"]`` (directed), ``obsp["connectivities"]`` (symmetric, UMAP's
    weights) and ``uns["neighbors"]``, whose ``params`` list the markers used.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings()
    >>> ch.pp.neighbors(adata, k=20)
    """
    target = Target(adata, GRAPH_KEY if key_added is None else key_added, "neighbors", copy)
    matrix = choose_matrix(adata, markers, layer, use_rep)
    with computing(n_jobs) as workers:
        return build_graph(matrix, k, metric, exact, check_seed(random_state), workers).store(target)
