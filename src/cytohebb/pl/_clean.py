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

_N_COLUMNS = 5
# The measures that span decades, and how many times their cofactor the threshold is
_ABOVE_COFACTOR = {"Bead signal": 20, "DNA": 200, "Viability stain": 10}


def clean(adata: AnnData, *, key: str = "clean", ax: Axes | None = None) -> Figure:
    """Draw each cut of :func:`cytohebb.pp.clean`: all events in grey, those it flagged in red, and its thresholds.

    There is a line for each sample's threshold. The counts are those of the events that ``adata`` holds now.

    Then come up to five files over time, the most disturbed first. The band spans the shifts of all channels, the line
    is the rate of events, and flagged stretches are red.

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
    if entry["cuts"].empty and "course" not in entry:
        raise ValueError("ch.pp.clean made no cuts, for lack of channels or events, so there is nothing to draw.")
    by = entry["params"].get("by")
    samples, sample_names = read_samples(adata, by) if by in adata.obs else (np.zeros(adata.n_obs, dtype=int), [""])
    present = entry["cuts"][entry["cuts"]["sample"].astype(str).isin(sample_names)]
    if present.empty and not entry["cuts"].empty:
        raise ValueError(f"uns[{key!r}] has no cuts for the samples that adata holds now. Run ch.pp.clean again.")
    cuts, files = (
        present.groupby(["reason", "measure", "side"], sort=False, observed=True),
        _files_to_show(adata, entry),
    )
    n_columns = min(_N_COLUMNS, max(len(cuts), len(files), min(len(cuts) + len(files), 3)))
    n_blank = -len(cuts) % n_columns if len(files) and len(cuts) + len(files) > n_columns else 0
    panels = style.new_panels(ax, len(cuts) + n_blank + len(files), n_columns, 2.5, 2.3)
    for panel in panels[len(cuts) : len(cuts) + n_blank]:
        panel.remove()
    for panel, file in zip(panels[len(cuts) + n_blank :], files.itertuples(), strict=True):
        _draw_course(panel, entry["course"][entry["course"]["file"] == file.file], file)
    if len(files):
        panels[-len(files)].set_ylabel("Shift (SD), log2 rate", **style.TEXT)
    measures: Any = adata.obsm[f"{key}_measures"]
    earlier = np.zeros(adata.n_obs, dtype=bool)
    for panel, ((reason, measure, side), table) in zip(panels, cuts, strict=False):
        values = measures[measure].to_numpy()
        thresholds = table["threshold"].to_numpy()
        # Two cuts can give one reason, so each event is held against its own sample's threshold.
        own = pd.Series(thresholds, index=table["sample"].astype(str)).reindex(sample_names).to_numpy()[samples]
        beyond = values > own if side == "above" else values < own
        flagged = beyond & (adata.obs[f"{key}_reason"] == reason).to_numpy() & ~earlier
        earlier |= flagged

        thresholds = thresholds[np.isfinite(thresholds)]
        scale = None
        if measure == "Forward scatter":  # a fault of the electronics can give areas far below zero
            values = np.maximum(values, 0)
        if measure in _ABOVE_COFACTOR:
            scale = arcsinh_scale(float(np.abs(thresholds).max(initial=0)) / _ABOVE_COFACTOR[str(measure)] or 1)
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
    if len(cuts):
        panels[0].set_ylabel("Events", **style.TEXT)
    return panels[0].figure.figure


def _files_to_show(adata: AnnData, entry: dict[str, Any]) -> pd.DataFrame:
    if "course" not in entry:
        return pd.DataFrame()
    files = entry["files"][entry["files"]["file"].isin(entry["course"]["file"])]
    if "file" in adata.obs:
        files = files[files["file"].isin(adata.obs["file"].unique())]
    return files.iloc[np.argsort(-(files["n_disturbed"] / files["n_events"]).to_numpy(), kind="stable")[:_N_COLUMNS]]


def _draw_course(panel: Axes, course: pd.DataFrame, file: Any) -> None:
    times, across = course["time"].to_numpy(), panel.get_xaxis_transform()
    edges = np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]])
    panel.stairs(course["disturbed"] > 0.25, edges, fill=True, color="#D55E00", alpha=0.35, transform=across)
    panel.fill_between(times, course["lowest"], course["highest"], color="0.45", linewidth=0, label="Signal")
    panel.plot(times, np.log2(course["rate"]), color="#0072B2", linewidth=0.7, label="Rate")
    panel.set_ylim(-2, 2)
    panel.locator_params(nbins=4)
    panel.legend(fontsize=style.FONT_SIZE - 1, frameon=False, ncols=2, loc="upper left", handlelength=1, borderpad=0)
    panel.set_title(f"Time: {file.n_disturbed:,} events", **style.TEXT)
    name = str(file.file)
    panel.set_xlabel(f"…{name[-29:]}" if len(name) > 30 else name or "Time", **style.TEXT)
