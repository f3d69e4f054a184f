"""How far around zero a channel's scale should stay linear.

Compensated fluorescence scatters to both sides of zero. A scale that turns logarithmic within that scatter splits the
negative population into two peaks, which every clustering then finds.
"""

import math

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.technology import is_fluorescence
from .._utils.layers import dense_rows

_SURVEYED_EVENTS = 100_000
_MASS_COFACTOR = 5
_LEAST_LOGICLE_WIDTH = 0.5


def default_cofactors(adata: AnnData, columns: NDArray[np.intp]) -> list[float]:
    """Return an arcsinh cofactor for each channel: the panel's, or else 5 unless the data are fluorescence."""
    ours = _flow_cofactors(adata, columns) if is_fluorescence(adata) else [_MASS_COFACTOR] * len(columns)
    given = np.asarray(adata.var.get("cofactor", np.full(adata.n_vars, np.nan)), dtype=float)[columns]
    return list(map(float, np.where(np.isnan(given), ours, given)))


def _flow_cofactors(adata: AnnData, columns: NDArray[np.intp]) -> list[float]:
    survey = _survey(adata, columns)
    # About two standard deviations of a population that is centred on 0
    own, tops = -3 * _negatives(survey).median(), survey.quantile(0.999)
    # Instruments range from 10^3 to 10^7, so a channel without negatives goes by the brightest.
    widths = own.clip(lower=tops / 1000).fillna(tops.max() / 1000 if tops.max() > 0 else 1)
    return [float(f"{width:.2g}") for width in widths]


def default_logicle_widths(adata: AnnData, columns: NDArray[np.intp], t: float, m: float, a: float) -> list[float]:
    """Return a logicle ``w`` for each channel, such that the linear range reaches most of its negative values."""
    lowest = _negatives(_survey(adata, columns)).quantile(0.05)
    widths = [round((m - math.log10(t / -value)) / 2, 2) if value < 0 else 0 for value in lowest]
    return [min(max(width, _LEAST_LOGICLE_WIDTH, -a), m / 2, (m - a) / 2) for width in widths]


def _survey(adata: AnnData, columns: NDArray[np.intp]) -> pd.DataFrame:
    rows = np.arange(0, adata.n_obs, max(adata.n_obs // _SURVEYED_EVENTS, 1))
    values = dense_rows(adata.X, rows)[:, columns]
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), dtype=np.float64)


def _negatives(survey: pd.DataFrame) -> pd.DataFrame:
    """Keep the values below zero, in the channels where they are more than a few strays."""
    negative = survey.to_numpy() < 0
    return survey.where(negative & (negative.sum(axis=0) > 0.01 * len(survey)))
