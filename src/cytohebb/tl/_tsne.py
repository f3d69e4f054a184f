from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData

from .._graph.finding import inherited_matrix
from .._graph.matrix import choose_matrix
from .._graph.neighbors import MAX_K
from .._store.results import Target
from .._utils import log
from .._utils.arguments import check_choice, check_positive, check_seed, check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ..core.tsne import NEIGHBORS_PER_PERPLEXITY, Settings, embed, embed_subsample

_MAX_PERPLEXITY = MAX_K // NEIGHBORS_PER_PERPLEXITY


@with_shared_text
def tsne(
    adata: AnnData,
    *,
    perplexity: float = 30,
    n_iter: int = 750,
    init: Literal["pca", "random"] = "pca",
    subsample: int | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Map the cells into the plane by t-SNE (van der Maaten and Hinton 2008), for plots or for :func:`dbscan`.

    Time and memory grow about linearly with cells x perplexity. Of a stored graph, only the markers are used.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    perplexity
        About how many neighbours each cell keeps near: from 1 to 666, and under a third of the cells.
    n_iter
        Steps of gradient descent. In the first third, attraction is exaggerated 12 times.
    init
        Start from the principal components, which keeps more of the global layout, or at random.
    subsample
        Embed only this many random cells, and place each other cell among its nearest embedded ones.
    {inherited}
    key_added
        Store the map in ``obsm[key_added]`` and the parameters in ``uns[key_added]``.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes the map to ``obsm["X_tsne"]`` and the parameters to ``uns["tsne"]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.knots()
    >>> ch.tl.tsne(adata, perplexity=20)
    >>> adata.obsm["X_tsne"].shape
    (900, 2)
    """
    target = Target(adata, "tsne" if key_added is None else key_added, "tsne", copy)
    check_choice("init", init, ("pca", "random"))
    perplexity = check_positive("perplexity", perplexity)
    settings = Settings(perplexity, check_whole("n_iter", n_iter, 3), init, check_seed(random_state))
    if not 1 <= perplexity <= _MAX_PERPLEXITY:
        raise ValueError(f"perplexity must be from 1 to {_MAX_PERPLEXITY}, not {perplexity:g}.")
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    if use_rep is None and matrix.source.get("use_rep") in ("X_tsne", "X_umap", target.fields["map"][1]):
        matrix = choose_matrix(adata)  # the graph was built on a map, and nobody wants a map of that
    size = adata.n_obs if subsample is None else min(check_whole("subsample", subsample, 1), adata.n_obs)
    if size <= NEIGHBORS_PER_PERPLEXITY * perplexity:
        raise ValueError(
            f"perplexity={perplexity:g} needs more than {NEIGHBORS_PER_PERPLEXITY * perplexity:g} cells, and {size} "
            "are to be embedded. Use a smaller perplexity, or more cells."
        )
    log.info(f"embedding {size:,} cells on {matrix.describe()}")
    with computing(n_jobs) as workers:
        if size < adata.n_obs:
            embedding = embed_subsample(matrix.values, size, settings, workers)
        else:
            embedding = embed(matrix.values, settings, workers)

    return target.write(settings._asdict() | {"subsample": size} | matrix.source, {"map": embedding.astype(np.float32)})
