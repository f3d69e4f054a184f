"""Random subsets of each sample."""

from numbers import Integral

import numpy as np
from anndata import AnnData

from .._common import history, log
from ..io._metadata import rows_by
from ._change import editable, finish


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
    >>> small = ch.pp.subsample(adata, n=10_000, copy=True)  # doctest: +SKIP
    """
    if (n is None) == (fraction is None):
        raise ValueError("Give either n, the cells to keep of each sample, or fraction.")
    if n is not None and not (isinstance(n, Integral) and n > 0):
        raise ValueError(f"n must be a whole number above 0, not {n!r}. For a share of the cells, use fraction=.")
    if fraction is not None and not 0 < fraction <= 1:
        raise ValueError(f"fraction must be above 0 and at most 1, not {fraction!r}.")
    if by not in (None, "sample") and by not in adata.obs:
        raise KeyError(f"{by!r} is not a column of adata.obs. Choose among {list(adata.obs.columns)}.")
    keep = np.zeros(adata.n_obs, dtype=bool)
    for name, rows in rows_by(adata, by).items():
        size = min(n, len(rows)) if n is not None else max(round(len(rows) * (fraction or 0)), 1)
        keep[np.random.default_rng([random_state, *name.encode()]).choice(rows, size, replace=False)] = True

    linear, changed = history.inspect_values(adata)
    if copy:
        adata = adata[keep].to_memory() if adata.isbacked else adata[keep].copy()
    else:
        editable(adata, copy=False)._inplace_subset_obs(keep)
    # Most probed cells are gone. New probes carry on what the old ones showed, if that was one thing for all files.
    if history.PROBES in adata.layers and not (linear & changed).any():
        history.take_probes(adata, changed)
    amount = f"n={n}" if fraction is None else f"fraction={fraction}"
    finish(adata, f"subsample({amount}, by={by}, random_state={random_state})")
    log.info(f"Kept {adata.n_obs:,} of {len(keep):,} cells.")
    return adata if copy else None
