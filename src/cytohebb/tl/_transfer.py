from collections.abc import Sequence

from anndata import AnnData

from .._graph.transfer import MAX_REMOTENESS, Labeller, warn_if_many_remote
from .._store.results import Target
from .._store.versions import read_entry
from .._utils.arguments import check_positive, check_seed, require_cells
from .._utils.compute import computing
from .._utils.docs import with_shared_text


@with_shared_text
def transfer(
    query: AnnData,
    reference: AnnData,
    key: str,
    *,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    max_remoteness: float | None = MAX_REMOTENESS,
    key_added: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Label new cells from a clustered or gated reference, by a weighted vote of each one's 16 nearest cells there.

    A cell stays "unassigned" if it is unlike all of the reference, or most like its cells that have no label. Time
    grows linearly with the query. See :doc:`/scale`.

    Parameters
    ----------
    query
        The cells to label, transformed as the reference is.
    reference
        The labelled cells. It is not changed.
    key
        The column of ``reference.obs`` with the clusters, populations or gates.
    markers
        The channels of the reference to compare. The query's are found by name, in any order and with any metal or
        dye. By default those that ``key`` was clustered on, or else all markers.
    layer
        Take the markers of both from this layer. By default the one that ``key`` was clustered on, or else ``X``.
    use_rep
        Compare this entry of ``obsm``, which must be one space for both. By default the one that ``key`` was clustered
        on. If that is a t-SNE or UMAP, the markers behind it are compared.
    max_remoteness
        A cell stays "unassigned" if it is more than this many times as far from its neighbours in the reference as they
        are from theirs. None labels every cell.
    key_added
        Where to store the result. By default ``key``, unless the query has labels of its own there.
    {run}

    Returns
    -------
    The copy of the query if ``copy=True``. Writes the labels, with the reference's names and order, to
    ``obs[key_added]``, the winner's share of the vote to ``obs[f"{key_added}_confidence"]`` (0 where unassigned), and
    the parameters to ``uns[key_added]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> reference, query = ch.datasets.rings(), ch.datasets.rings(random_state=1)
    >>> ch.tl.rhlc(reference)
    >>> ch.tl.transfer(query, reference, "rhlc")
    """
    require_cells(query, "query")
    require_cells(reference, "reference")
    if key_added is None and key in query.obs and read_entry(query, key).get("tool") != "transfer":
        raise ValueError(f"The query has labels of its own in obs[{key!r}]. Name the new column with key_added=.")
    target = Target(query, key if key_added is None else key_added, "transfer", copy)
    if max_remoteness is not None:
        max_remoteness = check_positive("max_remoteness", max_remoteness)
    with computing(n_jobs) as workers:
        source = {"markers": markers, "layer": layer, "use_rep": use_rep}
        labeller = Labeller.of(reference, key, check_seed(random_state), workers, **source)
        labels, confidence, remote_share, params = labeller.labels(query, max_remoteness, workers)
    warn_if_many_remote({"the query": remote_share})
    colors = labeller.palette(labels.categories) if labeller.colors else None
    return target.write(params, {"labels": labels, "confidence": confidence, "colors": colors})
