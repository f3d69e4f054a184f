from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._graph.finding import inherited_matrix
from .._graph.matrix import source_of_clusters
from .._store.labels import read_labels
from .._store.results import Target
from .._utils import log
from .._utils.arguments import check_choice, check_seed, check_whole
from .._utils.docs import with_shared_text
from ..core.parallel import one_library_thread
from ._trials import Trials

_WORKING_MEGABYTES = 64


@with_shared_text
def silhouette(
    adata: AnnData,
    *,
    clusters: str | Sequence[str] | None = None,
    n_clusters: Iterable[int] | None = None,
    method: Literal["kmeans", "agglomerative", "spectral"] = "kmeans",
    subsample: int = 10_000,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "silhouette",
    random_state: int = 0,
    copy: bool = False,
) -> AnnData | None:
    """Score clusterings by their mean silhouette, or pick the number of clusters with the highest. It needs no gates.

    The silhouette, from -1 to 1, says how much nearer a cell is to its own cluster than to the next. It rewards round
    clusters. Cells in no cluster are left out. Time grows with the square of ``subsample``.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    clusters
        The column, or columns, of ``adata.obs`` to score. If all were clustered on the same markers and layer, these
        come before those of the stored graph.
    n_clusters
        The numbers of clusters to try. With neither this nor ``clusters``, 2 to 10.
    method
        The clusterer for ``n_clusters``.
    subsample
        Score at most this many random cells.
    {inherited}
    key_added
        Where to store the result.
    random_state
        The seed.
    copy
        Return a changed copy and leave ``adata`` as it is.

    Returns
    -------
    The copy if ``copy=True``. ``uns[key_added]`` holds ``"scores"``, a table with a row for each clustering and the
    columns ``n_clusters`` and ``silhouette``; ``"n_clusters"``, that of the best row; and ``"params"``. When numbers of
    clusters were tried, the best labels go to ``obs[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.knots()
    >>> ch.tl.tsne(adata, perplexity=20)
    >>> ch.tl.silhouette(adata, n_clusters=range(2, 7), use_rep="X_tsne")
    >>> adata.uns["silhouette"]["n_clusters"]
    3
    """
    target = Target(adata, key_added, "silhouette", copy)
    check_choice("method", method, ("kmeans", "agglomerative", "spectral"))
    subsample, seed = check_whole("subsample", subsample, 3), check_seed(random_state)
    keys = [clusters] if isinstance(clusters, str) else [] if clusters is None else list(clusters)
    if len({repr(source_of_clusters(adata, key, None, None, None)) for key in keys}) == 1:
        markers, layer, use_rep = source_of_clusters(adata, keys[0], markers, layer, use_rep)
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    log.info(f"measuring silhouettes on {matrix.describe()}")
    params = {"subsample": subsample, "random_state": seed} | matrix.source
    candidates: dict[str, NDArray[np.integer]]
    if clusters is None:
        counts = _check_counts(range(2, 11) if n_clusters is None else n_clusters, adata.n_obs)
        fixed = {} if method == "agglomerative" else {"random_state": seed}
        trials = Trials(AnnData(matrix.values), method, {"n_clusters": counts}, fixed)
        candidates = {
            f"{method} {count}": trials.run(n_clusters=count).codes
            for count in log.progress(counts, method, unit="run")
        }
    elif n_clusters is not None:
        raise ValueError("Give either clusters, to score them, or n_clusters, to pick among those numbers.")
    else:
        candidates = {key: read_labels(adata, key)[0] for key in keys}
    if not candidates:
        raise ValueError("There is nothing to score. Name at least one column in clusters, or number in n_clusters.")

    shuffled = np.random.default_rng(seed).permutation(adata.n_obs)
    scores = pd.DataFrame(
        [
            (int(groups.max()) + 1, _score(matrix.values, groups, shuffled[groups[shuffled] >= 0][:subsample], name))
            for name, groups in candidates.items()
        ],
        index=pd.Index(list(candidates), name="clustering"),
        columns=["n_clusters", "silhouette"],
    )
    best = int(scores["silhouette"].argmax())
    fields = {}
    if clusters is None:
        params["method"], fields = method, target.clustering(candidates[scores.index[best]])
    return target.write(params, fields, scores=scores, n_clusters=int(scores["n_clusters"].iloc[best]))


def _check_counts(n_clusters: Iterable[int], n_cells: int) -> list[int]:
    if not isinstance(n_clusters, Iterable):
        raise ValueError(f"n_clusters must list the numbers to try, such as range(2, 11), not {n_clusters!r}.")
    return [check_whole("n_clusters", count, 2, n_cells - 1) for count in n_clusters]


def _score(values: NDArray[np.floating], groups: NDArray[np.integer], rows: NDArray[np.int64], name: str) -> float:
    from sklearn import config_context
    from sklearn.metrics import silhouette_score

    n_groups = len(np.unique(groups[rows]))
    if not 2 <= n_groups < len(rows):
        raise ValueError(
            f"{name!r} has {n_groups} clusters among the {len(rows)} cells scored. A silhouette needs at least 2, and "
            "fewer clusters than cells. Use another clustering, or a larger subsample."
        )
    with config_context(working_memory=_WORKING_MEGABYTES), one_library_thread():
        return float(silhouette_score(values[rows], groups[rows]))
