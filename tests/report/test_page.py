"""The report in a real browser."""

import re
import shutil
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import cytohebb as ch

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
HOSTILE = "</script><img src=x onerror=alert(1)><b>&amp;%{x}"


def write_study(folder, n_cells):
    events = ch.datasets.study_simulated(n_cells)
    events.var.loc["CD90", "marker"] = f"CD90{HOSTILE}"
    ch.io.write_fcs(events, folder / "study", obs=[])
    sheet = events.obs[["sample", "donor", "condition", "batch"]].drop_duplicates().astype(str)
    sheet = sheet.assign(file=sheet["sample"], sample=sheet["sample"] + "<b>", condition=sheet["condition"] + "<i>")
    sheet.to_csv(folder / "samples.csv", index=False)
    return {"samples": folder / "samples.csv", "out": folder / "results"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return folder / "results", ch.workflow.run(folder / "study", **write_study(folder, 12_000))


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def visit(browser):
    """Open a report in a new profile. Any error, dialog or request of anything else fails the test."""
    context, faults = browser.new_context(viewport={"width": 1400, "height": 1000}), []

    def open_report(folder):
        page, address = context.new_page(), (folder / "report.html").as_uri()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith((address, "data:", "blob:")) or faults.append(asked.url))
        page.goto(address)
        page.wait_for_selector(".ready", timeout=10_000)
        return page

    yield open_report
    context.close()
    assert not faults


@pytest.fixture
def page(visit, run):
    return visit(run[0])


def row(page, label):
    return page.locator("#branches tr").filter(has=page.get_by_role("button", name=label, exact=True))


def chosen(page):
    return page.inner_text("#choice strong")


def plotted(page, plot, part):
    return page.evaluate(f"() => byId('{plot}').data.flatMap((trace) => trace.{part})")


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


def click_at(page, plot, x, y, axis="xaxis"):
    page.locator(f"#{plot}").scroll_into_view_if_needed()
    place = page.evaluate(
        f"""() => {{
          const plot = byId('{plot}'), box = plot.getBoundingClientRect(), {{ {axis}: x, yaxis: y }} = plot._fullLayout;
          return [box.x + x._offset + x.d2p({x}), box.y + y._offset + y.d2p({y})];
        }}"""
    )
    page.mouse.move(*place)
    page.wait_for_timeout(350)  # or it would be a double click
    page.mouse.click(*place)


def test_the_findings_lead_to_the_planted_differences(page, run):
    tables = run[1].tables
    nk = tables["medians"].query("CD3 < 1 and CD19 < 1 and CD45RA > 3 and CD38 > 3 and CD123 < 2").index[0]
    page.locator("li", has_text=re.compile(rf"Cluster {nk} .* in treated<i>, against")).get_by_role("link").click()
    assert chosen(page) == nk
    expected = tables["frequencies"].sort_values("condition", kind="stable")[nk]
    np.testing.assert_allclose(plotted(page, "frequency", "y"), 100 * expected, rtol=1e-5)

    page.locator("li", has_text="pS6").get_by_role("link").click()
    assert tables["medians"].loc[chosen(page), "CD20"] > 2
    medians = tables["medians_by_sample"].loc[chosen(page)].sort_values("condition", kind="stable")["pS6"]
    np.testing.assert_allclose(plotted(page, "state", "y"), medians, atol=0.03)
    assert f"Purity {tables['gates'].loc[chosen(page), 'purity']:.0%}" in page.inner_text("#gates-note")

    page.evaluate("() => (study.samples[0] = study.samples[0].slice(0, nShared ?? 0) + 'patient1_control<i>')")
    row(page, "0").get_by_role("button").click()
    assert page.evaluate("() => byId('frequency').layout.xaxis.ticktext[0]") == "patient1"


def test_two_markers_show_the_chosen_cells_in_counts(page, run, tmp_path):
    row(page, "0").get_by_role("button").click()
    page.select_option("#x", label="CD3")
    page.select_option("#y", label="CD4")
    layout = page.evaluate("() => byId('biaxial').layout")
    ticks = dict(zip(layout["xaxis"]["ticktext"], layout["xaxis"]["tickvals"], strict=True))
    assert ticks["100"] == pytest.approx(np.arcsinh(100 / 5), abs=1e-3)
    pixels = imread(saved_picture(layout["images"][0]["source"], tmp_path))
    up, across = np.nonzero(np.ptp(pixels[..., :3], axis=2) > 0.1)
    cells = run[1].cells
    for axis, marker, shares in (("xaxis", "CD3", across / 255), ("yaxis", "CD4", 1 - up / 255)):
        values = cells[cells.obs["rhlc"] == "0", marker].X
        assert np.interp(np.median(shares), [0, 1], layout[axis]["range"]) == pytest.approx(np.median(values), abs=0.2)


def saved_picture(url, folder):
    (path := folder / "picture.png").write_bytes(b64decode(url.partition(",")[2]))
    return path


def test_a_choice_in_any_picture_shows_everywhere(page):
    labels = page.locator("#branches button").all_inner_texts()
    click_at(page, "heatmap", 2, 3)
    assert chosen(page) == page.inner_text(".chosen button") == labels[3]
    click_at(page, "heatmap", *page.evaluate("() => [-joins[0].depth, joins[0].row]"), "xaxis2")
    assert chosen(page).split(" + ") == sorted(page.locator(".chosen button").all_inner_texts(), key=int)
    assert page.locator(".chosen").count() == 2
    across, up = page.evaluate(
        """() => {
          const own = (cell) => study.tree.clusters[cellLeaves[cell]] === 1;
          const up = cellOfPatch.findIndex((cells) => cells.filter(own).length > 3);
          return [cellOfPatch[up].findIndex(own), up];
        }"""
    )
    click_at(page, "embedding", across, up)
    assert chosen(page) == "1"
    pictures = set()
    for label in ("cluster", "sample", "condition", "batch", "pS6"):
        page.select_option("#coloring", label=label)
        pictures.add(page.evaluate("() => byId('embedding').layout.images[0].source"))
    assert len(pictures) == 5


@pytest.mark.parametrize("step", [3, 24])
def test_the_slider_cuts_as_recut_does(page, run, step):
    page.locator("#level").fill(str(step))
    page.wait_for_function("() => !byId('level-note').textContent.includes('clusters')")
    sizes = page.evaluate("() => cut.branches.map((branch) => Math.round(sum(countsOf(branch.leaves))))")
    recut = ch.tl.recut(run[1].cells, n_clusters=int(page.inner_text("#level-note").split()[0]), copy=True)
    assert sorted(sizes) == sorted(recut.obs["rhlc"].value_counts())


def test_names_survive_a_reload_and_reach_the_tables(page, run, visit, tmp_path):
    name = '=T, "all" <b>ß'
    row(page, "0").get_by_role("combobox").fill(name)
    row(page, "1").get_by_role("combobox").fill(name.lower())  # which the command would refuse beside the first
    row(page, "2").get_by_role("button").click()
    page.click("#discard")
    page.reload()
    assert [row(page, n).get_by_role("combobox").input_value() for n in "0123"] == [name, name, "discard", ""]
    assert "cytohebb name . names.csv" in page.inner_text("#explorer")

    shutil.copytree(run[0], out := tmp_path / "named")
    shutil.copy(downloaded(page, page.locator("#download")), out / "names.csv")
    named, before = ch.workflow.name(out, out / "names.csv"), run[1].tables["counts"]
    assert named.tables["counts"][name].tolist() == (before["0"] + before["1"]).tolist()
    assert "2" not in named.tables["counts"]

    page = visit(out)
    assert (chosen(page), page.inner_text("#edits")) == (f"0 + 1: {name}", "")
    expected = named.tables["frequencies"].sort_values("condition", kind="stable")[name]
    np.testing.assert_allclose(plotted(page, "frequency", "y"), 100 * expected, rtol=1e-5)


def test_the_keyboard_chooses_merges_and_names(page):
    page.locator("#branches button").first.focus()
    for key in ("Enter", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    assert page.locator(".chosen").count() == 2
    page.focus("#name")
    page.keyboard.type("Both\n")
    assert [each.input_value() for each in page.locator("#branches .name").all()[:3]] == ["Both", "Both", ""]


def test_users_text_stays_text(page):
    page.select_option("#x", page.locator("#x option", has_text="CD90").get_attribute("value"))
    assert page.locator("main b, main i, img[src=x], .plot a, .plot tspan[style*=bold]").count() == 0
    assert page.text_content("#biaxial .xtitle").startswith("CD90<")
    assert "treated<i>" in page.text_content("#frequency .legend")
    assert HOSTILE in page.inner_text("#methods-text")


def test_figures_save(page, subtests):
    for name in ("heatmap", "gates", "frequencies"):
        with subtests.test(name):
            svg, png = (downloaded(page, page.get_by_label(f"Save {name} as {kind}")) for kind in ("svg", "png"))
            assert len(ElementTree.parse(svg).findall(".//{*}text")) > 5
            assert png.read_bytes().startswith(b"\x89PNG")
            assert len(np.unique(imread(png, "png")[..., 0])) > 20


def test_a_tablet_needs_no_sideways_scrolling_and_printing_shows_every_row(page):
    page.set_viewport_size({"width": 768, "height": 1024})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth", timeout=5000)
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    assert page.evaluate(
        "() => ['heatmap-box', 'table-box'].every((id) => getComputedStyle(byId(id)).maxHeight == 'none')"
    )
    assert page.locator("#download").is_hidden()


def test_a_sketch_and_applied_files_show_their_true_frequencies(visit, run, tmp_path):
    options = write_study(tmp_path, 4_000)
    sketched = ch.workflow.run(tmp_path / "study", **options, sketch_cells=200, method="phenograph")
    applied = ch.workflow.apply(run[0], tmp_path / "study", **options | {"out": tmp_path / "more"})
    for folder, results in ((options["out"], sketched), (tmp_path / "more", applied)):
        page = visit(folder)
        row(page, "3").get_by_role("button").click()
        expected = results.tables["frequencies"].sort_values("condition", kind="stable")["3"]
        np.testing.assert_allclose(plotted(page, "frequency", "y"), 100 * expected, rtol=1e-5)
    colors = (
        pd.Series(each.cells.uns["rhlc_colors"], each.cells.obs["rhlc"].cat.categories) for each in (applied, run[1])
    )
    assert dict(next(colors)).items() >= dict(next(colors)).items()
