"""Draw the pictures of the README and the manual, all from simulated data: ``python docs/figure.py``.

Those of the report need Playwright, and Chromium on the PATH.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from playwright.sync_api import sync_playwright

import cytohebb as ch
from cytohebb.cli._demo import write_study

METHODS = {"rhlc": "RHLC", "phenograph": "PhenoGraph"}
STATIC = Path(__file__).parent / "_static"
ORANGE, GREY = "#d55e00", "#9aa0a6"


def save(drawn: Any, name: str) -> None:
    drawn.figure.figure.savefig(STATIC / f"{name}.png", dpi=100)


def overview() -> None:
    figure, panels = plt.subplot_mosaic(
        [[*METHODS, "gates"]], figsize=(12, 4.2), width_ratios=[1, 1, 1.25], layout="constrained"
    )
    rings, marrow = ch.datasets.rings(), ch.datasets.marrow_simulated()
    ch.pp.arcsinh(marrow, cofactor=5)
    for key, name in METHODS.items():
        for adata in (rings, marrow):
            getattr(ch.tl, key)(adata)
        clusters = rings.obs[key].cat
        shades = (2 * clusters.codes + clusters.codes // 10) % 20
        panels[key].scatter(*rings.obsm["X_plane"].T, c=shades, s=3, cmap="tab20", vmin=0, vmax=19)
        panels[key].set(aspect=1, title=f"{name}: {len(clusters.categories)} clusters")
        panels[key].set_axis_off()
    ch.pl.fmeasure(marrow, truth="gate", clusters=list(METHODS), ax=panels["gates"])
    save(figure, "overview")


def idea() -> None:
    figure, (links, profile, tree) = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")
    ch.tl.rhlc(shapes := ch.datasets.shapes(6000))
    weights, points = shapes.obsp["rhlc_connectivities"].tocoo(), shapes.obsm["X_plane"]
    strong = np.c_[weights.row, weights.col][(weights.data > 0.7) & (weights.row < weights.col)]
    for cluster in shapes.obs["rhlc"].cat.categories:
        ends = points[strong[(shapes.obs["rhlc"] == cluster).to_numpy()[strong].all(axis=1)]]
        links.plot(*np.concatenate([ends, ends[:, :1] * np.nan], axis=1).reshape(-1, 2).T, linewidth=0.5)
    links.set(aspect=1, title="1. Strong links make islands")
    links.set_axis_off()

    ch.pp.arcsinh(marrow := ch.datasets.marrow_simulated(), cofactor=5)
    ch.tl.rhlc(marrow)
    values = marrow[marrow.to_df()["CD3"] > 2.5].to_df()["CD4"]
    counts, edges, _ = profile.hist(values, 70, color=GREY)
    profile.axvline(edges[15 + counts[15:40].argmin()], color=ORANGE)
    profile.set(
        title="2. Straight cuts follow valleys", xlabel="CD4 in T cells", yticks=[], ylim=(0, 2.5 * counts[30:].max())
    )
    profile.spines[["top", "right", "left"]].set_visible(False)
    ch.pl.hierarchy(marrow, ax=tree)
    tree.set_title("", loc="right")
    tree.set_title("3. A tree holds every level")
    save(figure, "rhlc")


def study(folder: Path) -> None:
    write_study(folder / "study", 30_000)
    sheet, out = folder / "study" / "samples.csv", folder / "results"
    results = ch.workflow.run(folder / "study", samples=sheet, out=out)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 1080})
        page.goto((out / "report.html").as_uri())
        height = page.evaluate("() => byId('explore').offsetTop") - 10
        page.screenshot(path=STATIC / "findings.png", clip={"x": 0, "y": 0, "width": 1000, "height": height})
        page.click("#suggested")
        page.locator("li", has_text="pS6").get_by_role("link").click()
        page.locator("section").screenshot(path=STATIC / "explore.png")
    ch.pp.clean(events := ch.io.read_fcs(folder / "study", samples=sheet))
    save(ch.pl.clean(events), "cleaning")
    save(ch.pl.batches(results.cells), "batches")
    tests = results.tables["differential_abundance"]
    save(ch.pl.hits(results.tally, tests.head(3)), "hits")
    save(ch.pl.gating(results.cells, tests["cluster"].iloc[0]), "gating")


overview()
idea()
with TemporaryDirectory() as scratch:
    study(Path(scratch))
