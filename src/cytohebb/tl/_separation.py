from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._graph.finding import find_graph
from .._graph.matrix import source_of_clusters
from .._store.labels import read_labels
from .._store.results import Target
from .._utils.arguments import check_seed
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ..core.knn import in_safe_units
from ..core.parallel import one_library_thread
from ..core.rhlc.learning import cell_radii
from ..core.rhlc.survey import scale_of
from ..core.rhlc.ties import untie
from ..core.separation import Profile, adopt, pair_profile, touching_pairs

MAX_GROUPS = 1000
_SEPARATE, _VALLEY, _CONTINUUM = 0.8, 0.1, 0.4


@with_shared_text
def separation(
    adata: AnnData,
    groups: str,
    *,
    pairs: Sequence[tuple[str, str]] | None = None,
    k: int | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "separation",
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Tell whether two populations are separate or joined by a continuum, for each pair that touches.

    Ungated and unassigned cells count towards the valleys that they lie in. Keep them in ``adata``: without the
    cells between the gates, gating itself has carved the valleys. See :doc:`/separation`.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    groups
        A column of ``obs``: clusters or manual gates, at most 1,000. The markers and the layer that a clustering
        used come before those of the stored graph.
    pairs
        Measure these pairs of names. By default, all that touch, and for a group that touches none, its nearest.
    {graph}
    key_added
        Where to store the result.
    {run}

    Returns
    -------
    The copy if ``copy=True``. Writes the table ``uns[key_added]["pairs"]``, with a row for each pair:

    ``a``, ``b``, ``n_a``, ``n_b``
        The two groups and their sizes.
    ``depth``, ``depth_low``, ``depth_high``
        1 - valley / lower peak, where 0 is no valley and 1 an empty gap, and its limits under counting noise.
    ``verdict``
        "separate" if the depth is surely above 0.8, "valley" if surely above 0.1, else "continuum" if surely below
        0.4, else "unclear".
    ``curved``
        Whether the profile follows a curved border and not one straight line.

    The profiles are beside it, in ``edges`` and ``counts``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings()
    >>> ch.tl.separation(adata, "gate")
    >>> table = adata.uns["separation"]["pairs"]
    """
    target = Target(adata, key_added, "separation", copy)
    seed = check_seed(random_state)
    codes, names = read_labels(adata, groups)
    if not 2 <= len(names) <= MAX_GROUPS:
        raise ValueError(f"obs[{groups!r}] has {len(names)} groups. Choose a column with 2 to {MAX_GROUPS:,}.")
    numbered = None if pairs is None else _number_pairs(pairs, names, groups)
    if neighbors_key is None:
        markers, layer, use_rep = source_of_clusters(adata, groups, markers, layer, use_rep)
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
        order, neighbors, distances = graph.neighbors
        points, unit = in_safe_units(graph.points[order])
        radii = cell_radii(distances / np.float32(unit))
        untie(points, radii, scale_of(points), workers)
        widened, labelled = adopt(codes[order], neighbors), codes[order] >= 0
        numbered = numbered or touching_pairs(points, widened, neighbors)
        with one_library_thread():
            profiles = workers.map(
                lambda pair: pair_profile(points, neighbors, widened, labelled, pair), numbered, "Valleys"
            )

    first, second = np.array(numbered).T
    sizes = np.bincount(codes[codes >= 0])
    table = pd.DataFrame(
        {"a": np.take(names, first), "b": np.take(names, second), "n_a": sizes[first], "n_b": sizes[second]}
    )
    for column in ("depth", "depth_low", "depth_high", "curved"):
        table[column] = [getattr(profile, column) for profile in profiles]
    table["verdict"] = [_verdict(profile) for profile in profiles]
    table.index = table.index.astype(str)
    return target.write(
        {"groups": groups, "random_state": seed} | graph.used,
        {},
        pairs=table,
        edges=np.array([profile.edges * unit for profile in profiles]),
        counts=np.array([profile.counts for profile in profiles]),
    )


def _number_pairs(pairs: Sequence[tuple[str, str]], names: list[str], groups: str) -> list[tuple[int, int]]:
    if not len(pairs) or any(isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1] for pair in pairs):
        raise ValueError(f"Each pair must hold two different names, such as {tuple(names[:2])}, not {pairs!r}.")
    if unknown := sorted({str(name) for pair in pairs for name in pair} - set(names)):
        raise KeyError(f"obs[{groups!r}] has no group {unknown[0]!r}. Choose among {names}.")
    return [(names.index(str(a)), names.index(str(b))) for a, b in pairs]


def _verdict(profile: Profile) -> str:
    if profile.depth_low > _VALLEY:
        return "separate" if profile.depth_low > _SEPARATE else "valley"
    return "continuum" if profile.depth_high < _CONTINUUM else "unclear"
