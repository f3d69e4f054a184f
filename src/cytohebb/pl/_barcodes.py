"""The result of ``pp.debarcode``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._store.scales import Linear, arcsinh_scale
from .._store.versions import read_entry
from .._utils.arguments import require_cells
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BARCODES, _SHOWN_EVENTS = 130, 150


def barcodes(adata: AnnData, *, events: bool = False, ax: Axes | None = None) -> Figure:
    """Draw a panel for each barcode, with its yield: the separations of its events, and its cut-off in each file.

    Parameters
    ----------
    adata
        Events that :func:`cytohebb.pp.debarcode` has assigned.
    events
        Draw the barcode channels of some assigned events instead. Those that the key has as positive are blue.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.io.read_fcs("pool.fcs")  # doctest: +SKIP
    >>> ch.pp.debarcode(adata, "key.csv")  # doctest: +SKIP
    >>> figure = ch.pl.barcodes(adata)  # doctest: +SKIP
    """
    require_cells(adata)
    if "yields" not in (entry := read_entry(adata, "barcode")):
        raise KeyError("There are no barcodes. Run ch.pp.debarcode(adata, key) first.")
    by_barcode = entry["yields"].groupby("barcode", sort=False, observed=True)
    if len(by_barcode) > _MOST_BARCODES:
        raise ValueError(f"A plot can show {_MOST_BARCODES} barcodes. See the table uns['barcode']['yields'].")
    panels = style.new_panels(ax, len(by_barcode), 5, 2.3, 1.7)
    for row, (panel, (name, table)) in enumerate(zip(panels, by_barcode, strict=True)):
        n_assigned, n_events = table["n_assigned"].sum(), table["n_events"].sum()
        title = f"{style.shorten(name)}: {n_assigned:,} events ({n_assigned / max(n_events, 1):.0%})"
        panel.set_title(title, **style.TEXT)
        if events:
            _draw_events(panel, adata, name, list(entry["params"]["channels"]), entry["key"][row])
            continue
        counts, edges = entry["separations"]["counts"][row], entry["separations"]["edges"]
        panel.stairs(counts, edges, fill=True, color="0.75")
        panel.stairs(counts * (edges[1:] > table["cutoff"].median()), edges, fill=True, color="#0072B2")
        panel.vlines(table["cutoff"], 0, 1, transform=panel.get_xaxis_transform(), color="0.1", linewidth=0.6)
        if row >= len(panels) - 5:
            panel.set_xlabel("Separation", **style.TEXT)
    panels[0].set_ylabel("Signal" if events else "Events", **style.TEXT)
    return panels[0].figure.figure


def _draw_events(panel: Axes, adata: AnnData, name: Any, channels: list[str], code: np.ndarray) -> None:
    rows = np.flatnonzero(adata.obs["barcode"] == name)
    rows = rows[:: len(rows) // _SHOWN_EVENTS + 1]
    columns, linear = [list(adata.var_names).index(channel) for channel in channels], Linear(adata)
    values, scale = linear.values(columns, rows), None if linear.is_lost[columns].all() else arcsinh_scale(10)
    shown = values if scale is None else scale.forward(values)
    places = np.linspace(-0.35, 0.35, len(rows))[:, None] + np.arange(len(columns))
    colors = np.broadcast_to(np.where(code, "#0072B2", "0.5"), shown.shape)
    panel.scatter(places, shown, s=1.5, c=colors.ravel(), linewidth=0)
    panel.set_xticks(
        range(len(columns)), [style.shorten(channel) for channel in channels], fontsize=5.5, **style.LITERAL
    )
    style.original_units(panel.yaxis, scale, style.shown_range(shown.ravel()), n_labels=4)
