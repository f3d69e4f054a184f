"""Subsets of the cells: random ones, and sketches."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._graph.finding import inherited_matrix
from .._store import record
from .._store.files import rows_by
from .._store.groups import SKETCH_WEIGHT, cell_weights
from .._utils import log
from .._utils.arguments import check_seed, generator_for, obs_column
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from .._utils.layers import editable
from ..core.sketch import draw, find_strata
from ._change import require_values


def subsample(
    adata: AnnData,
    *,
    n: int | None = None,
    fraction: float | None = None,
    by: str | None = "sample",
    random_state: int = 0,
    copy: bool = False,
) -> AnnData | None:
    """Keep a random subset of each sample's cells, in their order.

    A sample's subset depends on the seed and on that sample alone, not on which others are in ``adata``.

    Parameters
    ----------
    adata
        Events by channels.
    n
        The cells to keep of each sample. Smaller samples are kept whole.
    fraction
        The share to keep of each sample, instead of ``n``. At least one cell stays.
    by
        The column of ``obs`` that names the samples. With None, or with no "sample" column, all cells are one sample.
    random_state
        The seed.
    copy
        Return the subset instead of changing ``adata``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(1_000)
    >>> ch.pp.subsample(adata, n=100, copy=True).shape
    (100, 13)
    """
    require_values(adata)
    keep = np.zeros(adata.n_obs, dtype=bool)
    for rows, size, rng in _quotas(adata, n, fraction, by, random_state):
        keep[rng.choice(rows, size, replace=False)] = True
    adata = _subset(adata, keep, _describe("subsample", n, fraction, by, random_state), copy)
    return adata if copy else None


@with_shared_text
def sketch(
    adata: AnnData,
    *,
    n: int | None = None,
    fraction: float | None = None,
    by: str | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Keep a subset in which rare populations survive, and so do the valleys between populations.

    All cells are cut at their valleys, and the small parts are sampled more densely than the large ones. Time and
    memory grow about linearly with cells x markers, and no graph is built. See :doc:`/scale`.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    n
        The cells to keep. With fewer cells than that, all stay.
    fraction
        The share to keep, instead of ``n``. At least one cell stays.
    by
        A column of ``obs``, such as "sample", to keep that many cells of each of its groups.
    {matrix}
    {run}

    Returns
    -------
    The sketch if ``copy=True``. ``obs["sketch_weight"]`` is the number of cells that each stands for. Frequencies and
    :func:`cytohebb.tl.transfer` take it into account.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.shapes(2_000)
    >>> small = ch.pp.sketch(adata, n=500, copy=True)
    >>> small.n_obs, round(small.obs["sketch_weight"].sum())
    (500, 2000)
    """
    require_values(adata)
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    quotas, weights = _quotas(adata, n, fraction, by, random_state), np.ones(adata.n_obs, np.float32)
    if any(size < len(rows) for rows, size, _ in quotas):
        with computing(n_jobs) as workers:
            strata = find_strata(matrix.values, random_state, workers)
            weights[:] = 0
            for rows, size, rng in quotas:
                chosen, stand_for = draw(strata[rows], size, rng)
                weights[rows[chosen]] = stand_for
    keep = weights > 0
    weights *= cell_weights(adata)
    adata = _subset(adata, keep, _describe("sketch", n, fraction, by, random_state), copy)
    adata.obs[SKETCH_WEIGHT] = weights[keep]
    return adata if copy else None


def _quotas(
    adata: AnnData, n: int | None, fraction: float | None, by: str | None, random_state: int
) -> list[tuple[NDArray[np.intp], int, np.random.Generator]]:
    """Return each group's rows, how many of them to keep, and random numbers of its own."""
    if (n is None) == (fraction is None):
        raise ValueError("Give either n, the number of cells to keep, or fraction.")
    if n is not None and not (isinstance(n, Integral) and n > 0):
        raise ValueError(f"n must be a whole number above 0, not {n!r}. For a share of the cells, use fraction=.")
    if fraction is not None and not (isinstance(fraction, Real) and 0 < fraction <= 1):
        raise ValueError(f"fraction must be above 0 and at most 1, not {fraction!r}.")
    if by not in (None, "sample"):
        obs_column(adata, by)
    seed = check_seed(random_state)
    return [
        (
            rows,
            min(n, len(rows)) if n is not None else max(round(len(rows) * (fraction or 0)), 1),
            generator_for(name, seed),
        )
        for name, rows in rows_by(adata, by).items()
    ]


def _describe(name: str, n: int | None, fraction: float | None, by: str | None, random_state: int) -> str:
    amount = f"n={n}" if fraction is None else f"fraction={fraction}"
    return f"{name}({amount}, by={by}, random_state={random_state})"


def _subset(adata: AnnData, keep: NDArray[np.bool_], step: str, copy: bool) -> AnnData:
    if copy:
        adata = adata[keep].to_memory() if adata.isbacked else adata[keep].copy()
    else:
        editable(adata, copy=False)._inplace_subset_obs(keep)
    record.record_step(adata, step)
    log.info(f"Kept {adata.n_obs:,} of {len(keep):,} cells.")
    return adata
