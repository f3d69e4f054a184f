from collections.abc import Sequence

from anndata import AnnData

from .._graph.finding import inherited_matrix
from .._graph.kdistance import suggest_eps
from .._store.results import Target
from .._utils import log
from .._utils.arguments import check_positive, check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ..core.dbscan import dbscan as find_clusters


@with_shared_text
def dbscan(
    adata: AnnData,
    *,
    eps: float | None = None,
    min_samples: int = 5,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "dbscan",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells by DBSCAN (Ester et al. 1996), on markers or on a map such as ``use_rep="X_tsne"``.

    Core points and clusters are those of scikit-learn. Memory grows linearly with the cells, whatever ``eps``. Time
    grows about linearly on a map, and up to quadratically on many markers.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    eps
        The radius of a neighbourhood. By default, the knee of the curve that :func:`cytohebb.pl.kdistance` draws.
    min_samples
        A core point has at least this many cells within ``eps``, itself included.
    {inherited}
    key_added
        Where to store the result.
    n_jobs
        Threads. By default as many as numba uses.
    copy
        Return a changed copy and leave ``adata`` as it is.

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, where noise is "unassigned", the core points to
    ``obs[f"{key_added}_core"]``, and the parameters, with the ``eps`` used, to ``uns[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.knots()
    >>> ch.tl.dbscan(adata)
    >>> adata.obs["dbscan"].nunique()
    3
    """
    target = Target(adata, key_added, "dbscan", copy)
    min_samples = check_whole("min_samples", min_samples, 1)
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    with computing(n_jobs) as workers:
        radius = suggest_eps(matrix, min_samples, workers).eps if eps is None else check_positive("eps", eps)
        log.info(f"running DBSCAN with eps={radius:.4g} on {matrix.describe()}")
        groups, is_core = find_clusters(matrix.values, radius, min_samples, workers)

    params = {"eps": radius, "eps_from_knee": eps is None, "min_samples": min_samples}
    return target.write(params | matrix.source, target.clustering(groups) | {"core": is_core})
