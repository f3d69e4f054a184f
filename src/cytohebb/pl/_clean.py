"""The cuts of ``pp.clean``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import read_samples
from .._store.scales import arcsinh_scale
from .._store.versions import read_entry
from .._utils.arguments import require_cells
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SPANS_DECADES = ("Bead signal", "DNA", "Viability stain")


def clean(adata: AnnData, *, key: str = "clean", ax: Axes | None = None) -> Figure:
    """Draw each cut of :func:`cytohebb.pp.clean`: all events in grey, those it flagged in red, and its thresholds.

    There is a line for each sample's threshold. The counts are those of the events that ``adata`` holds now.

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
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> import cytohebb as ch
    >>> sizes = np.repeat([8_000, 60_000], [400, 1_600])  # debris and cells
    >>> adata = AnnData(np.random.default_rng(0).lognormal(np.log(sizes), 0.15)[:, None])
    >>> adata.var_names = ["FSC-A"]
    >>> ch.pp.clean(adata)
    >>> ch.pl.clean(adata).axes[0].get_title()
    'Debris: 400 events'
    """
    require_cells(adata)
    entry = read_entry(adata, key)
    if "cuts" not in entry or f"{key}_measures" not in adata.obsm or f"{key}_reason" not in adata.obs:
        raise KeyError(f"There are no cuts under {key!r}. Run ch.pp.clean(adata), without gate=, first.")
    if entry["cuts"].empty:
        raise ValueError("ch.pp.clean made no cuts, for lack of channels or events, so there is nothing to draw.")
    by = entry["params"].get("by")
    samples, sample_names = read_samples(adata, by) if by in adata.obs else (np.zeros(adata.n_obs, dtype=int), [""])
    present = entry["cuts"][entry["cuts"]["sample"].astype(str).isin(sample_names)]
    if present.empty:
        raise ValueError(f"uns[{key!r}] has no cuts for the samples that adata holds now. Run ch.pp.clean again.")
    cuts = present.groupby(["reason", "measure", "side"], sort=False, observed=True)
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
        panel.set_title(f"{reason.capitalize()}: {flagged.sum():,} events", **style.TEXT)
        panel.set_xlabel(measure, **style.TEXT)
        style.original_units(panel.xaxis, scale, (low, high), n_labels=5)
    panels[0].set_ylabel("Events", **style.TEXT)
    return panels[0].figure.figure
