"""The cuts of ``pp.clean``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._common.groups import read_groups
from .._common.scales import arcsinh_scale
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SPANS_DECADES = ("Bead signal", "DNA", "Viability stain")


def clean(adata: AnnData, *, key: str = "clean", ax: Axes | None = None) -> Figure:
    """Draw each cut of :func:`cytohebb.pp.clean`: all events in grey, those it flagged in red, and its thresholds.

    There is a line for each sample's threshold.

    Parameters
    ----------
    adata
        The events, with the flagged ones still among them.
    key
        The ``key_added`` of the cleaning.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> ch.pp.clean(adata)  # doctest: +SKIP
    >>> figure = ch.pl.clean(adata)  # doctest: +SKIP
    """
    if f"{key}_measures" not in adata.obsm or key not in adata.uns:
        raise KeyError(f"There are no cuts under {key!r}. Run ch.pp.clean(adata), without gate=, first.")
    cuts = adata.uns[key]["cuts"].groupby(["reason", "measure", "side"], sort=False, observed=True)
    if not len(cuts):
        raise ValueError("ch.pp.clean made no cuts, for lack of channels or events, so there is nothing to draw.")
    by = adata.uns[key]["params"].get("by")
    samples, sample_names = read_groups(adata, by) if by in adata.obs else (np.zeros(adata.n_obs, dtype=int), [""])
    panels = style.new_panels(ax, len(cuts), 5, 2.5, 2.3)
    measures: Any = adata.obsm[f"{key}_measures"]
    earlier = np.zeros(adata.n_obs, dtype=bool)
    for panel, ((reason, measure, side), table) in zip(panels, cuts, strict=True):
        values = measures[measure].to_numpy()
        thresholds = table["threshold"].to_numpy()
        # Two cuts can give one reason, so each event is held against its own sample's threshold.
        own = pd.Series(thresholds, index=table["sample"].astype(str)).reindex(sample_names).to_numpy()[samples]
        beyond = values > own if side == "above" else values < own
        flagged = beyond & (adata.obs[f"{key}_reason"] == reason).to_numpy() & ~earlier
        earlier |= flagged

        thresholds = thresholds[np.isfinite(thresholds)]
        scale = None
        if measure in _SPANS_DECADES:
            scale = arcsinh_scale(float(np.abs(thresholds).max(initial=0)) / 200 or 1)
            values, thresholds = scale.forward(values), scale.forward(thresholds)
        low, high = style.shown_range(values)
        low, high = thresholds.min(initial=low), thresholds.max(initial=high)
        for events, color in ((values, "0.75"), (values[flagged], "#D55E00")):
            panel.stairs(*np.histogram(np.clip(events, low, high), 80, (low, high)), fill=True, color=color)
        panel.vlines(thresholds, 0, 1, transform=panel.get_xaxis_transform(), color="0.1", linewidth=0.6)
        panel.set(yscale="log", ylim=(0.7, None))
        panel.minorticks_off()
        panel.locator_params(axis="x", nbins=4)
        panel.set_title(f"{reason.capitalize()}: {table['n_flagged'].sum():,} events", **style.TEXT)
        panel.set_xlabel(measure, **style.TEXT)
        style.original_units(panel.xaxis, scale, (low, high), n_labels=5)
    panels[0].set_ylabel("Events", **style.TEXT)
    return panels[0].figure.figure
