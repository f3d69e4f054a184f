import re
import subprocess
import sys
from pathlib import Path

import flowio
import matplotlib.pyplot as plt
import numpy as np
import pytest
from typer.testing import CliRunner

import cytohebb as ch
from cytohebb.cli import app


@pytest.fixture(autouse=True)
def cwd(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    return tmp_path / "cwd"


@pytest.fixture
def gated(tmp_path):
    """Two gates that CD3 and CD19 tell apart, and CD45 does not."""
    folder = tmp_path / "gated"
    folder.mkdir()
    rng = np.random.default_rng(0)
    for gate, levels in {"T": [200, 200, 2], "B": [200, 2, 200]}.items():
        values = rng.lognormal(np.log(levels), 0.3, (200, 3))
        with (folder / f"donor_{gate}.fcs").open("wb") as file:
            flowio.create_fcs(file, values.ravel(), ["In115Di", "Er170Di", "Nd142Di"], ["115-CD45", "CD3", "CD19"])
    return folder


def demo(*arguments):
    return CliRunner().invoke(app, ["demo", *map(str, arguments)], catch_exceptions=False)


def printed_scores(result, row):
    assert result.exit_code == 0, result.output
    values = re.search(rf"^{row} +(\d+ .*)", result.stdout, flags=re.MULTILINE)[1].split()
    return dict(zip(["clusters", "unweighted", "weighted", "matched", "nmi", "ari"], map(float, values), strict=True))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_version_through_python_m():
    printed = subprocess.check_output([sys.executable, "-m", "cytohebb", "--version"], text=True)
    assert printed.split() == ["cytohebb", ch.__version__]


def test_simulated_demo(cwd):
    result = demo("--cells", 2_000)
    assert printed_scores(result, "rhlc")["weighted"] > 0.7
    assert printed_scores(result, "phenograph")["weighted"] > 0.7

    out = cwd / "cytohebb-demo"
    assert {path.name for path in out.iterdir()} == {"fcs", "fmeasure.pdf", "fmeasure.png", "study", "results"}
    report = (out / "results" / "report.html").read_text(encoding="utf-8")
    assert "2 of 2 aligned" in report
    assert re.search(r"B cells\), pS6 .* in treated, against", report)
    assert ch.workflow.Settings.read(out / "results" / "settings.toml", out="again").folder.samefile(out / "study")
    assert plt.imread(out / "fmeasure.png").std() > 0
    written, simulated = ch.io.read_gated_fcs(out / "fcs"), ch.datasets.marrow_simulated(2_000, noise=0)
    assert written.obs["sample"].nunique() == 1
    assert written.var_names.tolist() == simulated.var_names.tolist()
    for gate in simulated.obs["gate"].unique():
        np.testing.assert_array_equal(
            written.X[written.obs["gate"] == gate], simulated.X[simulated.obs["gate"] == gate]
        )


def test_a_second_run_gets_its_own_folder_and_the_input_is_untouched(gated, cwd):
    inputs = contents(gated)
    assert printed_scores(demo(gated), "rhlc")["unweighted"] == 1
    first = contents(cwd)

    again = demo(gated)
    assert printed_scores(again, "all in one cluster")["unweighted"] == 0.667
    assert str(Path("cytohebb-demo-2", "fmeasure.png")) in again.stdout
    assert (cwd / "cytohebb-demo-2" / "fmeasure.png").is_file()
    assert first.items() < contents(cwd).items()
    assert contents(gated) == inputs


@pytest.mark.parametrize(
    "options",
    [["CD45, CD3"], ["CD45", "--markers", "CD3"], ["markers.txt"], ["CD45," + " " * 300 + "CD3"]],
    ids=["list", "repeated", "file", "longer than a file name"],
)
def test_ways_to_name_markers(gated, options):
    Path("markers.txt").write_bytes(b"\xef\xbb\xbfCD45\r\n\r\nCD3\r\n")
    assert "2 markers: 115-CD45, CD3\n" in demo(gated, "--markers", *options).stdout


@pytest.mark.parametrize("exists", [False, True])
def test_out_may_be_new_or_empty(gated, cwd, exists):
    if exists:
        (cwd / "results" / "day 1").mkdir(parents=True)
    assert demo(gated, "--out", "results/day 1").exit_code == 0
    assert {path.name for path in contents(cwd)} == {"results", "day 1", "fmeasure.png", "fmeasure.pdf"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere"),
        ("empty", "empty"),
        ("broken", "notes.fcs"),
        ("../gated --markers CD3,CD99", "No channel is named 'CD99'"),
        ("../gated --markers ,", "names no marker"),
        ("../gated --markers utf16.txt", "No channel is named 'CD99'"),
        ("../gated --cofactor 0", "cofactor"),
        ("../gated --cells 5000", "--cells"),
        ("../gated --out broken", "--out: broken"),
        ("../gated --out utf16.txt", "--out: utf16.txt"),
        ("../gated --out utf16.txt/results", "utf16.txt"),
        ("--cells 1000 --markers CD99", "CD99"),
        ("--cells 1000 --markers CD99 --out empty", "CD99"),
        ("--cells 1000 --markers CD99 --out empty/new/deeper", "CD99"),
    ],
)
@pytest.mark.usefixtures("gated")
def test_user_errors_are_one_line_and_leave_nothing(cwd, arguments, message):
    Path("empty").mkdir()
    Path("broken").mkdir()
    Path("broken/notes.fcs").write_text("These are notes, not events. " * 9)
    Path("utf16.txt").write_text("CD99", encoding="utf-16")
    before = contents(cwd)

    result = demo(*arguments.split())
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    assert message in line
    assert "Running" not in result.stdout
    assert contents(cwd) == before


def test_an_interrupted_run_leaves_nothing(cwd, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(ch.pp, "neighbors", interrupt)
    assert demo("--cells", 1_000).exit_code != 0
    assert not contents(cwd)
