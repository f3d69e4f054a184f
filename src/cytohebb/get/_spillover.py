"""A check of the compensation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import select_channels
from .._store.groups import is_clean, require_single_cells
from .._store.scales import Linear
from .._utils.arguments import require_cells
from .._utils.names import list_some
from ..core.spillover import residual_spillover

_SURVEYED = 40_000
_COLUMNS = {"source": str, "target": str, "verdict": str, "slope": float, "shift": float}


def spillover(adata: AnnData, *, markers: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Name the pairs of channels that look over- or under-compensated.

    A pair is listed if the cells that are negative in the target move away from their usual place, visibly and in
    proportion to the source. Autofluorescence and markers that rise together can look under-compensated, so check a
    pair with :func:`cytohebb.pl.biaxial` and the single-stain controls.

    Parameters
    ----------
    adata
        Compensated events, before or after our transforms. Those that :func:`cytohebb.pp.clean` flagged are ignored.
    markers
        The channels to check. The default is all markers.

    Returns
    -------
    A row for each such pair, the worst first. ``slope`` is the share of the source's signal that is left in the target,
    and ``shift`` how many of their standard deviations that moves the source's brightest cells.

    Examples
    --------
    >>> import cytohebb as ch
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> rng = np.random.default_rng(0)
    >>> signal = rng.lognormal(9, 0.5, 2_000) * (rng.random(2_000) < 0.4)  # simulated
    >>> adata = AnnData(np.column_stack([signal, -0.05 * signal]) + rng.normal(0, 50, (2_000, 2)))
    >>> adata.var_names = ["CD4", "CD8"]
    >>> ch.get.spillover(adata).drop(columns="shift").round(2)
      source target           verdict  slope
    0    CD4    CD8  over-compensated  -0.05
    """
    require_cells(adata)
    require_single_cells(adata)
    columns, linear = select_channels(adata, markers), Linear(adata)
    if len(lost := columns[linear.is_lost[columns]]):
        raise ValueError(
            f"The values of {list_some(list(adata.var_names[lost]))} were transformed elsewhere, and spillover shows "
            "on the linear scale. Read the untransformed files."
        )
    rows = np.flatnonzero(is_clean(adata))
    names, found = (
        adata.var_names[columns],
        residual_spillover(linear.values(columns.tolist(), rows[:: len(rows) // _SURVEYED + 1])),
    )
    records = [
        (names[source], names[target], f"{'over' if slope < 0 else 'under'}-compensated", slope, shift)
        for source, target, slope, shift in sorted(found, key=lambda pair: -abs(pair[3]))
    ]
    return pd.DataFrame(records, columns=list(_COLUMNS)).astype(_COLUMNS)
