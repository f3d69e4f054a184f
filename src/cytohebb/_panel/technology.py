"""Telling mass from flow cytometry."""

import numpy as np
from anndata import AnnData

from .._utils.layers import dense_rows
from .channels import channel_kinds, channel_names, default_markers, is_from_cytometer
from .rules import names_flow_detector, names_metal

# Ion counts go below zero only by their randomisation, and stay far below a flow cytometer's range.
_LOWEST_COUNT, _HIGHEST_COUNT = -30, 30_000
_SURVEYED = 4096


def is_mass_cytometry(adata: AnnData) -> bool:
    """Go by the instrument, the channels' names and a spillover matrix, and where those say nothing by the values."""
    (channels, markers), kinds, meta = channel_names(adata), channel_kinds(adata), adata.uns.get("meta", {})
    metals = sum(names_metal(channel) or names_metal(name) for channel, name in zip(channels, markers, strict=True))
    if "cytof" in str(meta.get("cyt", "")).lower() or "length" in kinds or 3 * metals >= adata.n_vars:
        return True
    if not is_from_cytometer(adata) or "scatter" in kinds or "spill" in meta or any(map(names_flow_detector, channels)):
        return False
    if (values := adata.layers.get("raw", adata.X)) is None or not adata.n_obs:
        return False
    survey = np.nan_to_num(dense_rows(values, np.arange(0, adata.n_obs, adata.n_obs // _SURVEYED + 1)))
    lows, tops = np.quantile(survey, [0.01, 0.999], axis=0)[:, default_markers(adata)]
    return bool(len(lows) and np.median(lows) > _LOWEST_COUNT and tops.max() < _HIGHEST_COUNT)


def is_fluorescence(adata: AnnData) -> bool:
    """Tell whether the data are from a flow cytometer. A bare matrix is from none."""
    return is_from_cytometer(adata) and not is_mass_cytometry(adata)
