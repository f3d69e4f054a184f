"""The report's fixed figures."""

import base64
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

from anndata import AnnData

from .. import pl
from ..workflow import Results
from ..workflow._findings import FDR

_DPI, _PAGE_DPI = 130, 100
# Beyond this many points, what lies under the text is stored as pixels.
_MOST_POINTS, _BELOW_TEXT = 6000, 2.4


class Image(NamedTuple):
    """An SVG as a data URL, and its width on the page."""

    url: str
    width: int


def draw_all(results: Results) -> dict[str, Image | str]:
    """Return each figure, or the reason why it has too many samples or clusters. The results stand without it."""
    images: dict[str, Image | str] = {}
    for name, plot in _plots(results).items():
        try:
            images[name] = _image(plot().figure.figure)
        except ValueError as error:
            images[name] = str(error)
    return images


def _image(figure: Any) -> Image:
    import matplotlib.pyplot as plt

    def n_points(ax: Any) -> int:
        shapes = sum(len(path.vertices) for each in ax.collections for path in each.get_paths())
        dots = sum(5 * len(each.get_offsets()) for each in ax.collections)
        return shapes + dots + sum(len(line.get_xydata()) for line in ax.lines) + 5 * len(ax.patches)

    if sum(map(n_points, figure.axes)) > _MOST_POINTS:
        for ax in figure.axes:
            ax.set_rasterization_zorder(_BELOW_TEXT)
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cytohebb"}):
        figure.savefig(svg := BytesIO(), format="svg", dpi=_DPI, metadata=dict.fromkeys(("Creator", "Date")))
    plt.close(figure)
    url = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Image(url, round(figure.get_figwidth() * _PAGE_DPI))


def _plots(results: Results) -> dict[str, Callable[[], Any]]:
    cells, tally, key, tables = results.kept, results.tally, results.key, results.tables
    plots: dict[str, Callable[[], Any]] = {"frequencies": partial(pl.frequencies, tally, key)}
    if "batches" in cells.uns:
        plots["markers"] = partial(pl.batches, cells)
    else:
        by = results.record.design.batch or "sample"
        plots["markers"] = partial(pl.distributions, cells, by, markers=results.model.markers)
    if "separation" in cells.uns:
        plots["valleys"] = partial(pl.separation, cells, key, stored="separation")
    if "fmeasure" in cells.uns and cells.obs["gate"].notna().any():
        plots["fmeasure"] = partial(pl.fmeasure, cells, "gate", key)
        plots["confusion"] = partial(pl.confusion, cells, "gate", key)
    if len(cells.uns.get("clean", {}).get("cuts", ())) or "course" in cells.uns.get("clean", {}):
        plots["cuts"] = lambda: pl.clean(_shown_events(results))
    if "yields" in cells.uns.get("barcode", {}):
        plots["barcodes"] = partial(pl.barcodes, cells)
    for name in ("abundance", "state"):
        if (table := tables.get(f"differential_{name}")) is not None:
            plots[f"{name}-volcano"] = partial(pl.volcano, tally, table)
            if len(found := table[table["fdr"] < FDR]):
                plots[f"{name}-hits"] = partial(pl.hits, tally, found)
    if "differential_state" in tables:
        plots["state-effects"] = partial(pl.effects, tally, tables["differential_state"])
    if "differential_tree" in tables:
        plots["tree-effects"] = partial(pl.tree_effects, tally, tables["differential_tree"])
    return plots


def _shown_events(results: Results) -> AnnData:
    """Return some events of each file, with what `pl.clean` draws."""
    shown = results.tally.uns["cohort"]["shown"].rename(index=str)
    described = ["sample", "clean_reason"]
    measures = {"clean_measures": shown.drop(columns=described)}
    return AnnData(obs=shown[described], obsm=measures, uns={"clean": results.cells.uns["clean"]})
