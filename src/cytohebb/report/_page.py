"""Drawing a finished run, and filling in the report's template."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import pl
from ..pl._style import group_colors
from ..workflow import Results
from ..workflow._results import MAP
from ._figures import Image, draw_map, image


def write_report(results: Results, folder: Path) -> None:
    """Write ``report.html``, which needs no other file."""
    import jinja2

    cells, tally, key, record = results.kept, results.tally, results.key, results.record
    batch, is_gated = record.design.batch or "sample", "fmeasure" in cells.uns and cells.obs["gate"].notna().any()
    plots: dict[str, Callable[[], Any]] = {
        "heatmap": lambda: pl.heatmap(cells, key),
        "frequencies": lambda: pl.frequencies(tally, key),
        "distributions": lambda: pl.distributions(cells, batch, markers=results.model.markers),
    }
    if "batches" in cells.uns:
        plots["distributions"] = lambda: pl.batches(cells)
    joined = None
    if "separation" in cells.uns:
        plots["separation"] = lambda: pl.separation(cells, key, stored="separation")
        pairs = cells.uns["separation"]["pairs"]
        joined = pairs[pairs["verdict"].isin(["continuum", "unclear"])].sort_values(["verdict", "depth"])
    if record.design.condition is not None:
        plots["conditions"] = lambda: pl.frequencies(tally, key, condition=record.design.condition)
    tests = {name: results.tables.get(f"differential_{name}") for name in ("abundance", "tree", "state")}
    plots |= _differences(results)
    if is_gated:
        plots["fmeasure"] = lambda: pl.fmeasure(cells, "gate", key)
        plots["confusion"] = lambda: pl.confusion(cells, "gate", key)
    if len(cells.uns.get("clean", {}).get("cuts", ())) or "course" in cells.uns.get("clean", {}):
        plots["cuts"] = lambda: pl.clean(_shown_events(results))
    if "yields" in cells.uns.get("barcode", {}):
        plots["barcodes"] = lambda: pl.barcodes(cells)

    second, is_mapped = "gate" if is_gated else batch, pd.notna(cells.obsm[MAP])[:, 0]
    palettes = {column: group_colors(results.cells, column) for column in (key, second)}
    labels = {column: cells.obs[column][is_mapped].astype(object).map(str, na_action="ignore") for column in palettes}
    maps = [
        image(draw_map(cells.obsm[MAP][is_mapped], labels[column], palette, numbered=column == key))
        for column, palette in palettes.items()
        if column == key or labels[column].nunique() > 1
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html.jinja").render(
        run=record,
        params=results.cells.uns[results.model.fitted.method]["params"],
        n_cells=cells.n_obs,
        n_counted=tally.obs["sketch_weight"].sum(),
        n_samples=tally.obs["sample"].nunique(),
        files=_files(results),
        fit=results.tables.get("fit"),
        clusters=results.tables.get("populations", results.tables["clusters"]),
        colors=palettes[key],
        images={name: _drawn_or_refused(plot) for name, plot in plots.items()},
        maps=maps,
        map_legend={
            name: color for name, color in palettes[second].items() if len(maps) > 1 and name in set(labels[second])
        },
        n_mapped=is_mapped.sum(),
        **tests,
        joined=joined,
        batch=batch,
        is_corrected="batches" in cells.uns,
        dominated=results.dominated,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _differences(results: Results) -> dict[str, Callable[[], Any]]:
    """Return the plots of the tests. Those of single hits are drawn only if there are any."""
    tally, plots = results.tally, dict[str, Callable[[], Any]]()
    for name in ("abundance", "state"):
        if (table := results.tables.get(f"differential_{name}")) is not None:
            plots[f"{name} volcano"] = partial(pl.volcano, tally, table)
            if len(found := table[table["fdr"] < 0.05]):
                plots[f"{name} hits"] = partial(pl.hits, tally, found)
    if "differential_state" in results.tables:
        plots["state effects"] = partial(pl.effects, tally, results.tables["differential_state"])
    if "differential_tree" in results.tables:
        plots["tree"] = partial(pl.tree_effects, tally, results.tables["differential_tree"])
    return plots


def _files(results: Results) -> pd.DataFrame:
    """Return what became of each file's events."""
    entry = results.tally.uns["cohort"]
    files = entry["files"].loc[:, entry["files"].any()].reset_index()
    samples = {
        file: ", ".join(map(str, rows["sample"])) for file, rows in entry["sheet"].groupby("file", observed=True)
    }
    files.insert(1, "sample", list(map(samples.get, files["file"])))
    if results.record.is_sketched:
        files["in the sketch"] = (
            results.cells.obs["file"].value_counts().reindex(files["file"], fill_value=0).to_numpy()
        )
    return files


def _shown_events(results: Results) -> AnnData:
    """Return some events of each file, with what `pl.clean` draws."""
    shown = results.tally.uns["cohort"]["shown"].rename(index=str)
    described = ["sample", "clean_reason"]
    measures = {"clean_measures": shown.drop(columns=described)}
    return AnnData(obs=shown[described], obsm=measures, uns={"clean": results.cells.uns["clean"]})


def _drawn_or_refused(plot: Callable[[], Any]) -> Image | str:
    """Give the reason in place of a plot that has too many samples or clusters. The results stand without it."""
    try:
        return image(plot())
    except ValueError as error:
        return str(error)
