import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import anndata
import flowio
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cytohebb as ch
from cytohebb.cli import app

MARKUP = "<b>&"
MASS = ["Er170Di", "Nd142Di", "Gd160Di", "Ir191Di"], ["CD3", "CD19", f"=CD14{MARKUP}", "DNA1"]
LEVELS = np.array([[300, 2, 2, 900], [2, 300, 2, 900], [2, 2, 300, 900], [2, 2, 2, 5]])


def write(path, values, channels=MASS, **keywords):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        flowio.create_fcs(file, np.ravel(values), *channels, keywords)


def draw(sizes, seed):
    return np.random.default_rng(seed).lognormal(np.log(np.repeat(LEVELS, sizes, axis=0)), [0.3, 0.3, 0.3, 0.1])


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Six debarcoded samples with debris. B cells rise with treatment, and one sample alone has monocytes."""
    monkeypatch.chdir(tmp_path)
    for n in range(6):
        sizes = [150, 30 + 90 * (n >= 3) + n, 40 * (n == 0), 20]
        write(tmp_path / "fcs" / f"s{n}.fcs", draw(sizes, n), fil="pool.fcs", btim="10:00:00")
    rows = [f"s{n}.fcs,=s{n}{MARKUP},{'treated' if n >= 3 else 'control'},d{n % 3},b{n % 2}" for n in range(6)]
    Path("sheet.csv").write_text("\n".join(["file,sample,Condition,donor,batch", *rows]))


def command(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def succeed(line):
    result = command(line)
    assert result.exit_code == 0, result.output
    return result.stdout


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if self.lasttag != "script":
            self.text += f"{text} "


def test_a_study_from_files_to_report_and_again():
    printed = succeed("run fcs --out out --samples sheet.csv --paired donor --seed 3 --threads 1")
    for choice in (
        "one per sample",
        "mass cytometry",
        "120 debris",
        "arcsinh(x / 5)",
        "DNA1 (dna)",
        "within each donor",
    ):
        assert choice in printed
    counts = pd.read_csv("out/counts.csv", index_col="sample")
    assert counts.index.tolist() == [f"'=s{n}{MARKUP}" for n in range(6)]
    assert counts.columns.tolist() == ["Condition", "donor", "batch", "0", "1", "2"]
    assert counts[["0", "1", "2"]].T.to_numpy().tolist() == [[150] * 6, [30, 31, 32, 123, 124, 125], [40] + [0] * 5]
    np.testing.assert_allclose(pd.read_csv("out/frequencies.csv")["1"][1], 31 / 181)
    medians = pd.read_csv("out/medians.csv", index_col="cluster")
    assert medians.loc[2, f"'=CD14{MARKUP}"] == pytest.approx(np.arcsinh(300 / 5), abs=0.15)
    assert pd.read_csv("out/differential_abundance.csv", index_col="cluster").loc[1, "ci_low"] > 0

    cells = anndata.read_h5ad("out/cells.h5ad")
    exported = ch.io.read_fcs("out/fcs")
    np.testing.assert_array_equal(exported.X[:, :4], ch.io.read_fcs("fcs").X)
    exported = exported[exported[:, "rhlc"].X.ravel() != -1]
    np.testing.assert_array_equal(exported[:, "rhlc"].X.ravel(), cells.obs["rhlc"].astype(int))
    np.testing.assert_array_equal(exported[:, "CD3"].X, cells[:, "CD3"].layers["raw"])

    page = Page("out/report.html")
    assert not {"b", "link"} & {tag for tag, _ in page.tags}
    assert all(each["src"].startswith("data:image/svg") for tag, each in page.tags if tag == "img")
    assert "Not drawn" not in page.text
    dominated = page.text.partition("comes from one sample")[2].partition("from one batch")[0]
    assert f"=s0{MARKUP}" in dominated
    assert "=s1" not in dominated

    Path("out/notes.txt").write_text("mine")
    again = json.loads(Path("out/run.json").read_text())["command"].removeprefix("cytohebb ")
    before = contents()
    assert "pass --overwrite" in command(again).stderr
    assert "input files" in command("run out/fcs --out out --overwrite").stderr
    assert contents() == before
    succeed(f"{again} --overwrite")
    assert Path("out/counts.csv").read_bytes() == before[Path("out/counts.csv")]
    succeed("run fcs --out out --overwrite --method phenograph --markers CD3,CD19 --cells-per-sample 50 --cofactor 10")
    assert {path.name for path in Path("out/fcs").iterdir()} == {"labels.csv", *(f"s{n}.fcs" for n in range(6))}
    assert not Path("out/differential_abundance.csv").exists()
    assert Path("out/notes.txt").read_text() == "mine"
    cells = anndata.read_h5ad("out/cells.h5ad")
    assert (cells.n_obs, list(cells.uns["phenograph"]["params"]["markers"])) == (300, ["CD3", "CD19"])
    assert cells.var["transform"]["CD3"] == "arcsinh(cofactor=10)"


def test_the_settings_file_repeats_a_run_and_options_overrule_it(monkeypatch):
    succeed("run fcs --out out --samples sheet.csv --markers CD3e,CD19 --rename CD3=CD3e --no-clean --cofactor 7")
    monkeypatch.chdir("fcs")
    succeed("run --config ../out/settings.toml --out ../again --seed 1")
    first, again = (tomllib.loads(Path("..", out, "settings.toml").read_text()) for out in ("out", "again"))
    assert again == first | {"seed": 1}
    assert (first["folder"], first["markers"], first["clean"]) == ("../fcs", ["CD3e", "CD19"], False)
    assert Path("../again/counts.csv").read_bytes() == Path("../out/counts.csv").read_bytes()


def test_settings_that_know_only_the_names_of_far_files_ask_for_the_folder():
    Path("far").mkdir()
    Path("far/settings.toml").write_text("folder = 'fcs'\nsamples = 'sheet.csv'")
    assert "Give the path as FOLDER" in command("run --config far/settings.toml --out out").stderr
    assert ch.workflow.Settings.read("far/settings.toml", folder="fcs", out="out").samples == Path("sheet.csv")


def test_each_setting_is_an_option():
    shown = succeed("run --help")
    assert not [name for name in ch.workflow.Settings.model_fields if name.replace("_", "-") not in shown.lower()]
    assert "--cofactor" not in succeed("apply --help")


def test_name_and_apply():
    succeed("run fcs --out out --samples sheet.csv")
    Path("mine.csv").write_text("cluster,name\n0,T\n1,<i>B\n2,discard\n")
    assert "Discarded: cluster(s) 2, with 40 cells" in succeed("name out mine.csv")
    assert "good in all 6" in succeed("apply out fcs --out more --samples sheet.csv")
    for out in ("out", "more"):
        np.testing.assert_allclose(
            pd.read_csv(f"{out}/frequencies.csv").loc[0, ["T", "<i>B"]].astype(float), [150 / 180, 30 / 180], atol=0.02
        )
        page = Page(f"{out}/report.html")
        assert "<i>B: " in page.text
        assert "i" not in {tag for tag, _ in page.tags}
        assert "Not drawn" not in page.text
    assert "How well the files fit" in page.text
    assert "holds no model" in command("name fcs mine.csv").stderr
    assert "the run that is applied" in command("apply out fcs --out out --overwrite").stderr


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
def test_a_full_disk_gives_one_message_and_leaves_earlier_results_whole():
    succeed("run fcs --out out")
    before, size = contents(), Path("out/cells.h5ad").stat().st_size - 100_000
    limited = f"from resource import *; setrlimit(RLIMIT_FSIZE, [{size}] * 2); from cytohebb.cli import app; app()"
    done = subprocess.run(
        [sys.executable, "-c", limited, "run", "fcs", "--out", "out", "--overwrite"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert [line[:33] for line in done.stderr.splitlines()] == ["Error: There is no room for the r"]
    assert contents() == before


def test_per_gate_exports_are_compared_with_their_gates():
    for name, sizes in {"T": [200, 0, 0, 0], "B": [0, 100, 0, 0]}.items():
        write(Path("gated", f"donor_{name}.fcs"), draw(sizes, 0), fil="donor.fcs")
    assert "one per gate" in succeed("run gated --out out")
    assert pd.read_csv("out/clusters.csv")["name"].tolist() == ["T", "B"]
    assert "Comparison with the gates" in Page("out/report.html").text


def test_a_label_channel_an_empty_file_and_an_unreadable_event():
    values = np.column_stack([draw([100, 100, 0, 0], 0)[:, :2], np.repeat([1, 2], 100)])
    values[0, 0] = np.nan
    channels = ["Er170Di", "Nd142Di", "mine"], ["CD3", "CD19", ""]
    write(Path("odd/a.fcs"), values, channels)
    write(Path("odd/empty.fcs"), values[:0], channels)
    printed = succeed("run odd --out out --gates mine")
    assert "2: CD3, CD19. Left out: mine (label)" in printed
    assert "left out 1 events with a NaN" in printed
    assert pd.read_csv("out/clusters.csv")[["name", "n_cells"]].to_numpy().tolist() == [[2, 100], [1, 99]]
    assert "empty.fcs" in Page("out/report.html").text


def test_one_cluster_still_gets_a_report():
    write(Path("line/a.fcs"), draw([300, 0, 0, 0], 0))
    assert "1 by rhlc" in succeed("run line --out out")
    assert "only one cluster" in Page("out/report.html").text


def test_flow_is_compensated_and_its_negatives_stay_one_cluster():
    rng = np.random.default_rng(0)
    dyes = rng.normal(0, 900, (600, 2)) + np.repeat([[5e4, 0], [0, 5e4]], 300, axis=0) * rng.lognormal(0, 0.3, (600, 1))
    measured = dyes @ [[1, 0.3], [0, 1]]
    channels = ["FITC-A", "PE-A", "PE-H", "APC-A", "FSC-A"], ["CD3", "CD19", "", "", ""]
    others = rng.normal([0, 0, 6e4], 5e3, (600, 3))
    write(Path("flow/a.fcs"), np.column_stack([measured, others]), channels, spillover="2,FITC-A,PE-A,1,0.3,0,1")
    Path("gates.csv").write_text("\n".join(["gate", *["T"] * 300, *["B"] * 300]))
    printed = succeed("run flow --out out --gates gates.csv")
    for choice in ("flow cytometry", "own spillover", "PE-H (same detector)", "APC-A (no antibody named)"):
        assert choice in printed
    clusters = pd.read_csv("out/clusters.csv", index_col="name")
    assert clusters["description"].to_dict() == {"T": "CD3+ CD19-", "B": "CD19+ CD3-"}
    assert abs(pd.read_csv("out/medians.csv")["CD19"]).min() < 0.1


@pytest.mark.parametrize(
    ("detectors", "chosen"),
    [("FL1-H,FL2-H,FL2-A,FL2-W", "FL1-H, FL2-H"), ("FL1 Lin,FL1 Log,FL2 Lin,Time", "FL1 Log, FL2 Lin")],
)
def test_an_analogue_detector_counts_once(detectors, chosen):
    write(Path("old/a.fcs"), draw([9, 9, 0, 0], 0), [detectors.split(","), None])
    assert f"2: {chosen}. Left out" in command("run old --out out").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nowhere", "nowhere"),
        ("mixed", "--rename OLD=NEW, or keep only the shared channels with --common-channels"),
        ("fcs --out fcs", "not an empty folder"),
        ("fcs --out fcs --overwrite", "not an empty folder"),
        ("fcs --markers CD3,CD99", "CD99"),
        ("fcs --samples none.csv", "none.csv"),
        ("fcs --samples sheet.csv --condition dose", "no column 'dose'"),
        ("fcs --samples sheet.csv --reference placebo", "placebo"),
        ("fcs --samples sheet.csv --condition donor --paired Condition --reference d9", "d9"),
        ("fcs --paired donor", "--samples"),
        ("fcs --gates none.csv", "none.csv"),
        ("fcs --keep-gate Live", "--gates"),
        ("fcs --resolution 0", "--resolution"),
        ("fcs --resolution 9", "resolution 2"),
        ("fcs --cofactor nan", "--cofactor"),
        ("fcs --cofactor 5 --no-transform", "no effect"),
        ("fcs --cells-per-sample 2", "Only 12 of"),
        ("fcs --rename CD3", "OLD=NEW"),
        ("fcs --threads 0", "--threads cannot be 0"),
        ("", "FOLDER is missing"),
        ("--config sheet.csv", "not TOML"),
        ("--config typo.toml", "no setting 'sed'"),
    ],
)
def test_user_errors_come_before_the_long_work_and_leave_nothing(options, message, monkeypatch):
    Path("typo.toml").write_text("folder = 'fcs'\nsed = 1")
    write(Path("mixed/a.fcs"), draw([9, 0, 0, 0], 0))
    write(Path("mixed/b.fcs"), draw([9, 0, 0, 0], 0), (MASS[0], ["CD-3", *MASS[1][1:]]))
    monkeypatch.setattr("cytohebb._graph.finding.build_graph", lambda *_: pytest.fail("The long work began"))
    before = contents()
    result = command(f"run --out new/out {options}")
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert contents() == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_while_writing_leaves_earlier_results_as_they_were(number, monkeypatch, request):
    # A shell starts background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    Path("out").mkdir()
    Path("out/run.json").write_text('{"written": ["counts.csv"]}')
    Path("out/counts.csv").write_text("earlier")
    before = contents()
    monkeypatch.setattr("cytohebb.cohort._labelling.write_events", lambda *_, **__: signal.raise_signal(number))
    assert command("run fcs --out out --overwrite").exit_code != 0
    assert contents() == before


def test_info_shows_panel_differences_without_reading_events(monkeypatch):
    write(Path("other.fcs"), draw([7, 0, 0, 0], 0), (MASS[0], ["CD-3\x1b[2J", *MASS[1][1:]]))
    monkeypatch.setattr("cytohebb.io._fcs.read_events", lambda *_: pytest.fail("Events were read"))
    rows = [line.split() for line in succeed("info fcs/s0.fcs fcs/s1.fcs other.fcs").splitlines()]
    for row in ("s0.fcs 240 4 3 1", "other.fcs 7 4 3 2", "Ir191Di DNA1 dna", "CD3 Er170Di -", "CD-3[2J - Er170Di"):
        assert row.split() in rows
    assert "missing.fcs" in command("info missing.fcs").stderr


def test_a_sketch_gives_the_tables_of_a_run_on_all_cells():
    succeed("run fcs --out all --samples sheet.csv")
    printed = succeed("run fcs --out sketched --samples sheet.csv --sketch-cells 100")
    assert "600 cells, up to 100 of each file" in printed
    assert {path.name for path in Path("sketched").rglob("*")} == {path.name for path in Path("all").rglob("*")}
    whole, sketched = (pd.read_csv(f"{out}/counts.csv") for out in ("all", "sketched"))
    pd.testing.assert_frame_equal(sketched[whole.columns], whole, atol=3, check_exact=False)
    assert pd.read_csv("sketched/clusters.csv")["n_cells"].tolist() == sketched[["0", "1", "2"]].sum().tolist()
    assert [each.n_events for each in ch.io.read_fcs_info("sketched/fcs")] == [
        each.n_events for each in ch.io.read_fcs_info("fcs")
    ]
    assert "of the 600 in the sketch" in Page("sketched/report.html").text


def test_a_large_study_is_sketched_and_resumes_after_a_crash(monkeypatch):
    monkeypatch.setattr("cytohebb.workflow._study.MANY_EVENTS", 1000)
    monkeypatch.setattr("cytohebb.workflow._study._EVENTS_PER_PART", 600)
    with monkeypatch.context() as patch:
        patch.setattr("cytohebb.workflow._writing.WRITERS", [lambda *_: signal.raise_signal(signal.SIGTERM)])
        assert "carries on" in command("run fcs --out results --samples sheet.csv").output
    assert [path.name for path in Path("results").iterdir()] == ["unfinished"]
    shutil.copytree("results", "other")
    written = {path.name: path.stat().st_mtime_ns for path in Path("results/unfinished/fcs").glob("*.fcs")}
    succeed("run fcs --out results --samples sheet.csv")
    assert {path.name: path.stat().st_mtime_ns for path in Path("results/fcs").glob("*.fcs")} == written
    assert not Path("results/unfinished").exists()

    succeed("run fcs --out other")
    assert not Path("other/differential_abundance.csv").exists()
    assert {path.name for path in Path("other/fcs").iterdir()} == {"labels.csv", *(f"s{n}.fcs" for n in range(6))}


def test_a_scheduler_gives_the_same_files(monkeypatch):
    monkeypatch.setattr("cytohebb.workflow._study._EVENTS_PER_PART", 600)
    distributed = pytest.importorskip("distributed")
    succeed("run fcs --out here --sketch-cells 100")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        succeed(f"run fcs --out there --sketch-cells 100 --scheduler {cluster.scheduler_address}")
    for name in ("counts.csv", "fcs/s3.fcs"):
        assert Path("there", name).read_bytes() == Path("here", name).read_bytes()
