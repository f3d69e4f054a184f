"""Each marker's one threshold between negative and positive, and the shares of cells above it."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import default_markers
from .._utils.layers import dense_block, layer_values
from ..core.positivity import find_thresholds
from .groups import SKETCH_WEIGHT, cell_weights, group_means, is_clean, require_single_cells

THRESHOLD = "threshold"
# The layers of a tally
POSITIVE, SPREAD = "positive", "spread"
_SURVEYED = 50_000


def read_thresholds(adata: AnnData, columns: NDArray[np.intp], layer: str | None = None) -> pd.DataFrame:
    """Return each channel's ``threshold`` and its ``basis``. Numbers in ``var["threshold"]`` overrule those found."""
    given = np.full(adata.n_vars, np.nan)
    if THRESHOLD in adata.var:
        given = pd.to_numeric(adata.var[THRESHOLD], errors="coerce").to_numpy(float, na_value=np.nan)
    table = pd.DataFrame({THRESHOLD: given, "basis": "given"})
    if np.isnan(given[columns]).any():
        require_single_cells(adata)
        # The whole panel shows where negatives lie, so a marker's threshold does not depend on those asked for with it.
        panel = np.union1d(np.flatnonzero(default_markers(adata)), columns)
        values = dense_block(layer_values(adata, layer), representative_rows(adata, _SURVEYED), panel.tolist())
        found = pd.DataFrame(dict(zip(table.columns, find_thresholds(values), strict=True)), panel)
        table.loc[panel[np.isnan(given[panel])]] = found[np.isnan(given[panel])]
    return table.iloc[columns].set_axis(adata.var_names[columns].rename("marker"))


def representative_rows(adata: AnnData, most: int) -> NDArray[np.intp]:
    """Return evenly spaced clean cells. In a sketch, each comes as often as its weight asks."""
    rows = np.flatnonzero(is_clean(adata))
    rows = rows if len(rows) else np.arange(adata.n_obs)
    if SKETCH_WEIGHT not in adata.obs:
        return rows[:: len(rows) // most + 1]
    ends, n_rows = np.cumsum(cell_weights(adata)[rows]), min(most, len(rows))
    return rows[np.searchsorted(ends, (np.arange(n_rows) + 0.5) * ends[-1] / n_rows)]


def group_states(
    adata: AnnData, codes: NDArray[np.integer], n_groups: int, columns: NDArray[np.intp], thresholds: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each group's share of positive cells and its standard deviation, groups by channels."""
    shares, means, squares = group_means(adata, codes, n_groups, columns, None, lambda x: [x > thresholds, x, x**2])
    return {POSITIVE: shares, SPREAD: np.sqrt(np.maximum(squares - means**2, 0))}
