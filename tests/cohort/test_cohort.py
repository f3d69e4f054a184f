import os
import signal
import time
import tracemalloc
from functools import partial
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch

N_FILES, N_EVENTS = 4, 3000
CHANNELS = ["Er170Di", "Nd142Di", "Gd160Di", "Ir191Di"], ["CD3", "CD19", "CD14", "DNA1"]
LEVELS = np.array([[300, 2, 2, 900], [2, 300, 2, 900], [2, 2, 300, 900], [2, 2, 2, 5]])


def sizes_in(number):
    """T cells, B cells, rare monocytes, and debris."""
    return [2300 - 300 * number, 480 + 300 * number, 20, 200]


def write_file(path, number, scale=1):
    means = np.log(np.repeat(LEVELS, np.multiply(sizes_in(number), scale), axis=0))
    with path.open("wb") as file:
        flowio.create_fcs(
            file, np.random.default_rng(number).lognormal(means, [0.3, 0.3, 0.3, 0.05]).ravel(), *CHANNELS
        )


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study").mkdir()
    for number in range(N_FILES):
        write_file(Path(f"study/s{number}.fcs"), number)
    return pd.DataFrame({"file": [f"s{n}.fcs" for n in range(N_FILES)], "condition": ["well", "well", "ill", "ill"]})


def keep_files(n_files):
    for number in range(n_files, N_FILES):
        Path(f"study/s{number}.fcs").unlink()


def prepare(adata, cofactor=5):
    ch.pp.clean(adata)
    ch.pp.arcsinh(adata, cofactor=cofactor)


def run(out, prepare=prepare, overwrite=False, **options):
    cohort = ch.cohort.Cohort("study", out, prepare=prepare, **options)
    sketch = cohort.sketch(n=200)
    ch.tl.rhlc(sketch)
    return sketch, cohort.label(sketch, "rhlc", overwrite=overwrite)


def results(out):
    paths = [*Path(out).glob("*.csv"), *Path(out).glob("fcs/*")]
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}


def times(out, pattern):
    return {path.name: path.stat().st_mtime_ns for path in Path(out).glob(pattern)}


def test_every_event_is_labelled_and_counted(study):
    sketch, tally = run("out", samples=study)
    assert sketch.obs["file"].value_counts().tolist() == [200] * N_FILES
    assert list(sketch.obs["condition"].cat.categories) == ["well", "ill"]
    counts = pd.read_csv("out/counts.csv", index_col="sample")
    assert counts["condition"].tolist() == study["condition"].tolist()
    np.testing.assert_allclose(counts[["0", "1", "2"]], [sizes_in(n)[:3] for n in range(N_FILES)], rtol=0.02, atol=2)

    for number in range(N_FILES):
        source, copy = (flowio.FlowData(f"{folder}/s{number}.fcs") for folder in ("study", "out/fcs"))
        assert copy.pnn_labels[4:] == ["rhlc", "rhlc_confidence", "clean"]
        values = np.reshape(copy.events, (N_EVENTS, 7))
        np.testing.assert_array_equal(values[:, :4].ravel(), source.events)
        assert np.mean(values[:, 4] == np.repeat([0, 1, 2, -1], sizes_in(number))) > 0.98
        assert [np.sum(values[:, 4] == n) for n in range(3)] == counts.loc[f"s{number}", ["0", "1", "2"]].tolist()
        medians = tally[(tally.obs["sample"] == f"s{number}") & (tally.obs["rhlc"] == "1")].X
        np.testing.assert_allclose(medians[0], np.median(np.arcsinh(values[values[:, 4] == 1, :3] / 5), axis=0), 1e-5)
    assert tally.uns["cohort"]["files"]["debris"].between(200, 210).all()
    changes = ch.get.differential_abundance(tally, "rhlc", "condition").set_index("cluster")["log2_fold_change"]
    assert changes["1"] == pytest.approx(np.log2(1080 * 1380 / 480 / 780) / 2, abs=0.03)
    tally.write_h5ad("tally.h5ad")


def test_a_tally_is_refused_where_cells_are_needed(study):
    tally = run("out")[1]
    for call in (
        ch.tl.rhlc,
        ch.pp.arcsinh,
        lambda a: ch.pp.subsample(a, n=2),
        lambda a: ch.get.medians(a, "rhlc"),
        lambda a: ch.pl.heatmap(a, "rhlc"),
        lambda a: ch.pl.biaxial(a, "CD3", "CD19"),
        lambda a: ch.io.write_fcs(a, "exported"),
    ):
        with pytest.raises(ValueError, match="cohort's tally"):
            call(tally)
    np.testing.assert_array_equal(ch.get.medians(tally, "rhlc", by="file").loc[("0", "s0.fcs")], tally.X[0])


def test_the_labels_are_those_of_transfer_in_memory(study):
    sketch, _ = run("out")
    prepare(events := ch.io.read_fcs("study/s1.fcs"))
    ch.tl.transfer(cells := events[events.obs["clean"]].copy(), sketch, "rhlc")
    written = ch.io.read_fcs("out/fcs/s1.fcs").to_df()[events.obs["clean"].to_numpy()]
    assert written["rhlc"].tolist() == cells.obs["rhlc"].astype(str).replace("unassigned", "-1").astype(int).tolist()


def test_a_rerun_after_a_crash_resumes(study):
    seen = []

    def crash_in_the_second_pass(adata):
        seen.append(adata)
        if len(seen) == 2 + N_FILES + 3:  # after a trial and the survey
            raise KeyboardInterrupt
        prepare(adata)

    with pytest.raises(KeyboardInterrupt):
        run("out", crash_in_the_second_pass)
    finished = times("out", "*/*.fcs*")
    assert len(finished) == N_FILES + 2 + 2
    run("out")
    assert finished.items() < times("out", "*/*.fcs*").items()
    run("whole")
    assert results("out") == results("whole")


@pytest.mark.parametrize("change", ["prepare", "file", "fewer files", "export", "checkpoint"])
def test_nothing_stale_is_resumed(study, change):
    keep_files(2)
    run("out")
    new = partial(prepare, cofactor=50 if change == "prepare" else 5)
    if change == "file":
        write_file(Path("study/s0.fcs"), 5)
    elif change == "fewer files":
        Path("study/s0.fcs").unlink()
    elif change == "export":
        Path("out/fcs/s0.fcs").write_bytes(b"cut short")
    elif change == "checkpoint":
        next(Path("out").glob("*/s0.fcs.sketch.h5ad")).write_bytes(b"cut short")
    run("out", new, overwrite=True)
    run("fresh", new)
    assert results("out") == results("fresh")


def test_other_results_and_inputs_are_not_replaced(study):
    keep_files(2)
    run("out")
    before = results("out")
    with pytest.raises(ValueError, match="overwrite=True"):
        run("out", partial(prepare, cofactor=50))
    with pytest.raises(ValueError, match="would replace the input"):
        ch.cohort.Cohort("out/fcs", "out")
    with pytest.raises(ValueError, match="neither empty"):
        ch.cohort.Cohort("out/fcs", "study")
    assert results("out") == before


def test_unprepared_files_and_unlike_transforms_are_refused(study):
    with pytest.raises(ValueError, match=r"s0\.fcs: .*untransformed"):
        run("out", None)
    with pytest.raises(ValueError, match=r"s1\.fcs with other channels or transforms"):
        run("out", lambda adata: ch.pp.arcsinh(adata, cofactor=float(adata.X.mean())))


def test_a_file_that_the_reference_does_not_fit_is_named(study, logged_warnings):
    keep_files(2)
    sketch, _ = run("out")
    with Path("study/bright.fcs").open("wb") as file:
        flowio.create_fcs(
            file, np.random.default_rng(0).lognormal(np.log([300, 300, 300, 900]), 0.1, (500, 4)).ravel(), *CHANNELS
        )
    ch.cohort.Cohort("study", "out", prepare=prepare).label(sketch, "rhlc")
    assert logged_warnings[-1].startswith("Many cells of bright.fcs (100%) are")


def test_memory_does_not_grow_with_the_files(study):
    def peak(out):
        tracemalloc.start()
        run(out)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    keep_files(1)
    run("warm")
    for number in range(2):
        write_file(Path(f"study/large{number}.fcs"), number, scale=20)
    with_two = peak("two")
    for number in range(2, 5):
        write_file(Path(f"study/large{number}.fcs"), number, scale=20)
    assert peak("five") < 1.25 * with_two


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(processes=True, **options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(params=["here", "on a cluster"])
def client(request):
    return None if request.param == "here" else request.getfixturevalue("cluster")


def test_a_corrupt_file_is_named_and_the_others_are_kept(study, client):
    cohort = ch.cohort.Cohort("study", "out", prepare=lambda adata: ch.pp.arcsinh(adata, cofactor=5), client=client)
    ch.tl.rhlc(sketch := cohort.sketch(n=200))
    os.truncate("study/s1.fcs", 20_000)
    with pytest.raises(ValueError, match=r"s1\.fcs: .*\n.*other 3 file"):
        cohort.label(sketch, "rhlc")
    assert set(results("out")) == {"fcs/s0.fcs", "fcs/s2.fcs", "fcs/s3.fcs"}
    with pytest.raises(ValueError, match=r"s1\.fcs"):
        ch.cohort.Cohort("study", "out")


@pytest.mark.parametrize("fatal_call", [None, 0, 1], ids=["all well", "killed in sketching", "killed in labelling"])
def test_a_cluster_gives_the_serial_result(study, cluster, fatal_call):
    calls = Path("calls").absolute()
    calls.mkdir()

    def mortal(adata):
        if adata.obs["file"].iloc[0] == "s2.fcs":
            number = len(list(calls.iterdir()))
            (calls / str(number)).write_text(str(os.getpid()))
            if number == fatal_call:
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
                time.sleep(60)
        ch.pp.clean(adata)
        ch.pp.arcsinh(adata, cofactor=5)

    sketch, _ = run("cluster", mortal, client=cluster.scheduler.address if fatal_call is None else cluster)
    serial, _ = run("serial")
    np.testing.assert_array_equal(sketch.X, serial.X)
    pd.testing.assert_frame_equal(sketch.obs, serial.obs)
    assert results("cluster") == results("serial")
    workers = [int(path.read_text()) for path in calls.iterdir()]
    assert len(workers) == 2 + (fatal_call is not None)
    assert os.getpid() not in workers
