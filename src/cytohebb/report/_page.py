"""Gathering the report's tables and images, and filling in its template."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

import cytohebb as ch

from ._figures import Image, draw_map, embed, image

_DOMINANT_SHARE = 0.9


class Cleaning(NamedTuple):
    """What became of each file's events, and the plot of the cuts if any were made."""

    files: pd.DataFrame
    cuts: Image | None


def describe_cleaning(events: AnnData, cells: AnnData, infos: Sequence[Any]) -> Cleaning:
    """Compare all events that were read with the cells that go on to be clustered."""
    obs: Any = events.obs
    per_file = obs.groupby("file", observed=False)
    path_of = {record["file"]: record["path"] for record in events.uns["files"].values()}
    n_events = {str(each.path.resolve()): each.n_events for each in infos}
    files = per_file[["sample"]].first().astype(object).fillna("")
    files["events"] = [n_events[path_of[file]] for file in files.index]
    if (repeats := files["events"] - per_file.size()).any():
        files["also in a smaller gate"] = repeats
    if "clean_reason" in obs:
        flagged = obs.groupby(["file", "clean_reason"], observed=False).size().unstack()
        # pandas 2 cannot join a table whose column names are categorical.
        files = files.join(flagged.loc[:, flagged.any()].rename(columns=str))
    files["clustered"] = cells.obs["file"].value_counts().reindex(files.index, fill_value=0)
    return Cleaning(files.rename_axis("file").reset_index(), image(ch.pl.clean(events)) if _has_cuts(events) else None)


def describe_cohort(tally: AnnData, sketch: AnnData, some_events: Callable[[], AnnData]) -> Cleaning:
    """Do the same for a cohort. Its cuts are drawn on some events of each file."""
    obs: Any = tally.obs
    counts = tally.uns["cohort"]["files"]
    files = obs.groupby("file", observed=True)[["sample"]].first().astype(object).join(counts.loc[:, counts.any()])
    files["in the sketch"] = sketch.obs["file"].value_counts()
    cuts = image(ch.pl.clean(some_events())) if _has_cuts(sketch) else None
    return Cleaning(files.rename_axis("file").reset_index(), cuts)


def _has_cuts(adata: AnnData) -> bool:
    return len(adata.uns.get("clean", {}).get("cuts", ())) > 0


def write_report(
    adata: AnnData,
    path: Path,
    *,
    counted: AnnData,
    title: str,
    clusters: str,
    cleaning: Cleaning,
    batch: str | None,
    condition: str | None,
    abundance: pd.DataFrame | None,
    n_jobs: int | None,
) -> None:
    """Write one HTML file that needs no other, for cells that ``cytohebb run`` has clustered.

    Frequencies come from ``counted``, which is the same cells or, if they are a sketch, the tally of all.
    """
    import jinja2

    batch = batch or "sample"
    markers = adata.uns[clusters]["params"]["markers"]
    plots: dict[str, Callable[[], Any]] = {
        "heatmap": lambda: ch.pl.heatmap(adata, clusters),
        "frequencies": lambda: ch.pl.frequencies(counted, clusters),
        "distributions": lambda: ch.pl.distributions(adata, batch, markers=markers),
    }
    joined = None
    if "separation" in adata.uns:
        plots["separation"] = lambda: ch.pl.separation(adata, clusters)
        pairs = adata.uns["separation"]["pairs"]
        joined = pairs[pairs["verdict"].isin(["continuum", "unclear"])].sort_values(["verdict", "depth"])
    if condition is not None:
        plots["conditions"] = lambda: ch.pl.frequencies(counted, clusters, condition=condition)
    if "fmeasure" in adata.uns:
        plots["fmeasure"] = lambda: ch.pl.fmeasure(adata, "gate", clusters)
        plots["confusion"] = lambda: ch.pl.confusion(adata, "gate", clusters)
    images = {name: _drawn_or_refused(plot) for name, plot in plots.items()}

    shown = embed(adata, clusters, n_jobs)
    second = "gate" if "fmeasure" in adata.uns else batch
    shown.obs[second] = shown.obs[second].astype(adata.obs[second].astype("category").dtype)
    palettes = {key: _palette(adata, key) for key in (clusters, second)}
    maps = [
        image(draw_map(shown, key, list(palette.values()), numbered=key == clusters))
        for key, palette in palettes.items()
        if key == clusters or len(palette) > 1
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html.jinja").render(
        title=title,
        run=adata.uns["run"],
        params=adata.uns[clusters]["params"],
        n_cells=adata.n_obs,
        n_labelled=None if counted is adata else counted.obs["sketch_weight"].sum(),
        n_samples=adata.obs["sample"].nunique(),
        cleaning=cleaning,
        clusters=adata.uns["population"]["clusters"],
        colors=palettes[clusters],
        images=images,
        maps=maps,
        map_legend=palettes[second] if len(maps) > 1 else {},
        n_mapped=shown.n_obs,
        abundance=abundance,
        joined=joined,
        batch=batch,
        dominant_share=_DOMINANT_SHARE,
        dominated={key: _dominated(counted, clusters, key) for key in dict.fromkeys(["sample", batch])},
    )
    path.write_text(page, encoding="utf-8")


def _drawn_or_refused(plot: Callable[[], Any]) -> Image | str:
    """Give the reason in place of a plot that has too many samples or clusters. The results stand without it."""
    try:
        return image(plot())
    except ValueError as error:
        return str(error)


def _palette(adata: AnnData, key: str) -> dict[str, str]:
    """Return the colours that the plots have left in ``uns``, and grey where they were refused."""
    names = adata.obs[key].astype("category").cat.categories
    return dict(zip(map(str, names), adata.uns.get(f"{key}_colors", ["#808080"] * len(names)), strict=False))


def _dominated(adata: AnnData, clusters: str, by: str) -> pd.DataFrame | None:
    """List the clusters that come almost wholly from one sample or batch. None if there is only one."""
    fractions = ch.get.frequencies(adata, clusters, by=by, sheet=False).drop(columns="unassigned", errors="ignore")
    if len(fractions) < 2:
        return None
    # From fractions, or every cluster would come from a sample that is much the largest
    table = pd.DataFrame({"source": fractions.idxmax(), "share": fractions.max() / fractions.sum()})
    return table[table["share"] >= _DOMINANT_SHARE]
