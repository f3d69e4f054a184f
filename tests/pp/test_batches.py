import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch

MARKERS = ["CD3", "CD19", "CD14", "CD4", "pS6"]
LEVELS = np.array([[4, 0, 0, 4, 1], [4, 0, 0, 0, 1], [0, 4, 0, 0, 1], [0, 0, 4, 2, 1], [4, 4, 4, 0, 1]])
SHARES = [0.4, 0.25, 0.2, 0.15, 0]
DISTORTIONS = {"a": lambda x: x, "b": lambda x: 0.75 * x + 0.6, "c": lambda x: x + 0.04 * x**2 - 0.3}


def sample(batch, seed, shares=SHARES, state=0.0, n=1_000, **columns):
    """Simulated transformed cells. The layer has them as they are without the batch."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(5, n, p=np.divide(shares, sum(shares)))
    values = (LEVELS[kinds] + rng.normal(0, 0.35, (n, 5))).astype(np.float32)
    values[:, 4] += state * (kinds == 2)
    obs = pd.DataFrame({"batch": batch, "kind": kinds, **columns}).rename(index=str)
    var = pd.DataFrame({"marker_class": ["type"] * 4 + ["state"]}, MARKERS)
    return anndata.AnnData(DISTORTIONS[batch](values), obs=obs, var=var, layers={"true": values})


def study(*samples):
    return anndata.concat(
        {f"s{n}": each for n, each in enumerate(samples)}, label="sample", index_unique="-", merge="same"
    )


def disagreement(adata):
    """The most that one population's mean in one marker differs between batches."""
    means = adata.to_df().groupby([adata.obs["kind"], adata.obs["batch"]], observed=True).mean()
    return (means.groupby(level=0).max() - means.groupby(level=0).min()).to_numpy().max()


@pytest.mark.parametrize("knows_samples", [True, False])
def test_populations_line_up_although_their_shares_differ(knows_samples):
    shares = {"a": SHARES, "b": [0.1, 0.15, 0.55, 0.2, 0], "c": [0.2, 0.5, 0.1, 0.2, 0.02]}
    adata = study(*(sample(batch, seed, shares[batch]) for seed, batch in enumerate("aabbcc")))
    if not knows_samples:
        del adata.obs["sample"]
    before = adata.X.copy()
    assert disagreement(adata) > 0.7
    ch.pp.correct_batches(adata)
    assert disagreement(adata) < 0.12
    np.testing.assert_array_equal(adata.layers["raw"], before)
    for rows in adata.obs.groupby("batch").indices.values():  # no cell passes another, and none pile up
        old, new = before[rows, 0], adata.X[rows, 0]
        slopes = np.diff(np.sort(new)[::50]) / np.diff(np.sort(old)[::50])
        assert np.diff(new[np.argsort(old)]).min() > -1e-5
        assert ((slopes > 0.5) & (slopes < 2)).all()
    alone = adata[adata.obs["kind"] == 4].X.mean(axis=0)
    assert alone[:3].min() > 3.5
    assert alone[3] < 0.6


def test_a_protected_difference_keeps_its_size_when_conditions_are_uneven():
    plan = zip("aaaabbbb", [1, 1, 1, 0, 1, 0, 0, 0], strict=True)
    adata = study(*(sample(batch, seed, state=1.0 * on, condition=on) for seed, (batch, on) in enumerate(plan)))
    ch.pp.correct_batches(adata)
    means = adata.to_df()["pS6"].groupby([adata.obs["kind"] == 2, adata.obs["condition"]]).mean().unstack()
    assert (means[1] - means[0]).tolist() == pytest.approx([0, 0.875], abs=0.08)  # on the batches' mean scale


def test_batches_that_do_not_differ_are_not_moved():
    adata = study(*(sample("a", seed) for seed in range(6)))
    adata.obs["batch"] = np.repeat([1, 2, 3], 2_000)
    assert np.abs(ch.pp.correct_batches(adata, copy=True).X - adata.X).mean() < 0.005


def test_anchors_tell_a_batch_from_a_condition_that_coincides_with_it(logged_warnings):
    cases = [sample(batch, seed, state=1.0 * (batch == "b"), condition=batch) for seed, batch in enumerate("aabb")]
    adata = study(*cases)
    with pytest.raises(ValueError, match="No two batches share a value of condition"):
        ch.pp.correct_batches(adata)
    assert "raw" not in adata.layers
    adata = study(*cases, sample("a", 8, condition="a"), sample("b", 9, condition="b"), sample("c", 7, condition="a"))
    adata.obs["is_anchor"] = adata.obs["sample"].isin(["s4", "s5"])
    by_name = ch.pp.correct_batches(adata, anchors=["s4", "s5"], copy=True)
    np.testing.assert_array_equal(by_name.X, ch.pp.correct_batches(adata, anchors="is_anchor", copy=True).X)
    means = by_name.to_df()["pS6"][adata.obs["kind"] == 2].groupby(adata.obs["sample"], observed=True).mean()
    assert list(means - means["s0"]) == pytest.approx([0, 0, 0.875, 0.875, 0, 0, 0], abs=0.15)
    assert "c (fitted on all its samples" in logged_warnings[0]


def test_small_batches_are_named_and_get_less(logged_warnings):
    tiny = sample("c", 4, n=10)
    adata = study(sample("a", 0), sample("a", 1), sample("b", 2, n=200), tiny)
    ch.pp.correct_batches(adata)
    assert disagreement(adata[:-10]) < 0.25
    np.testing.assert_array_equal(adata.X[-10:], tiny.X)
    assert "c (left as read" in logged_warnings[0]
    assert "b (only shifted and scaled" in logged_warnings[0]


def test_new_batches_are_fitted_onto_a_reference_and_the_result_is_saved(tmp_path):
    old, new = study(sample("a", 0), sample("a", 1)), study(sample("b", 2), sample("c", 3))
    new.X[0, 0] = np.nan
    ch.pp.correct_batches(new, reference=old, n_jobs=1)
    assert np.nanmean(np.abs(new.X - new.layers["true"])) < 0.05
    assert np.isnan(new.X).sum() == 1
    new.write_h5ad(tmp_path / "a.h5ad")
    new.write_zarr(tmp_path / "a.zarr")
    for again in (anndata.read_h5ad(tmp_path / "a.h5ad"), anndata.read_zarr(tmp_path / "a.zarr")):
        panel = ch.pl.batches(again).axes[4]
        peaks = [line.get_xdata()[np.abs(line.get_ydata()).argmax()] for line in panel.lines]
        assert peaks == pytest.approx([0.6, 0, -0.3, 0], abs=0.2)  # of CD19's negatives, before and after in b and c


def test_bad_arguments_are_refused():
    adata = study(sample("a", 0, n=100), sample("b", 1, n=100))
    holed = adata.copy()
    holed.obs["batch"] = holed.obs["batch"].where(holed.obs["sample"] == "s0")
    for cells, options, message in [
        (adata, {"batch": "day"}, "day"),
        (adata, {"anchors": "kind"}, "True or False"),
        (adata, {"anchors": ["s7"]}, "s7"),
        (adata, {"protect": "dose"}, "dose"),
        (holed, {}, "empty for s1"),
        (ch.pp.correct_batches(adata, copy=True), {}, "already corrected"),
    ]:
        with pytest.raises((KeyError, ValueError), match=message):
            ch.pp.correct_batches(cells, **options)


def write_study(folder, batches, conditions, seed=0):
    samples = [sample(batch, seed + n, n=600) for n, batch in enumerate(batches)]
    files = ch.io.write_fcs(study(*samples), folder, obs=[])
    sheet = pd.DataFrame({"file": [file.name for file in files], "Batch": list(batches), "condition": list(conditions)})
    sheet.to_csv(folder / "sheet.csv", index=False)
    return {"samples": folder / "sheet.csv", "out": folder / "out"}


@pytest.mark.usefixtures("without_pictures")
@pytest.mark.parametrize("sketch", [False, True])
def test_a_run_corrects_and_its_model_takes_new_batches(tmp_path, sketch):
    first = ch.workflow.run(tmp_path / "old", **write_study(tmp_path / "old", "aabb", "xyxy"), sketch=sketch)
    assert first.record.choices["Batches"].startswith("2 of 2 aligned")
    assert len(first.model.populations) == 4
    named = ch.workflow.name(tmp_path / "old/out", {0: "CD4 T"})
    options = write_study(tmp_path / "new", "cc", "xy", seed=9)
    later = ch.workflow.apply(tmp_path / "old/out", tmp_path / "new", **options)
    assert later.tables["fit"]["fits"].all()
    medians = [
        each.tables["medians_by_sample"].loc[name, MARKERS]
        for each, name in ((first, "0"), (named, "CD4 T"), (later, "CD4 T"))
    ]
    assert np.ptp(pd.concat(medians), axis=0).max() < 0.15
    assert (
        not ch.workflow.apply(first.model, tmp_path / "new", **options, correct_batches=False, overwrite=True)
        .tables["fit"]["fits"]
        .any()
    )
    predicted = first.model.predict(ch.io.read_fcs(tmp_path / "new"))
    assert (predicted == "0").mean() == pytest.approx(0.4, abs=0.04)


@pytest.mark.usefixtures("without_pictures")
def test_a_run_neither_corrects_nor_tests_where_batch_and_condition_coincide(tmp_path):
    results = ch.workflow.run(tmp_path, **write_study(tmp_path, "aabb", "xxyy"))
    assert "not corrected" in results.record.choices["Batches"]
    assert "coincide" in results.record.choices["Comparison"]
    assert "differential_abundance" not in results.tables
    np.testing.assert_array_equal(results.cells.X, ch.io.read_fcs(tmp_path).X)


@pytest.mark.usefixtures("without_pictures")
def test_a_run_says_when_clusters_follow_the_date(fcs_file, tmp_path):
    for seed, day in enumerate([1, 1, 2, 2]):
        values = sample("a", seed, n=500).X + 3 * (day == 2)
        fcs_file(f"{seed}.fcs", values, MARKERS, keywords={"$DATE": f"0{day}-JAN-2020"})
    results = ch.workflow.run(tmp_path, out=tmp_path / "out", layout="samples")
    assert "follow the acquisition date" in results.record.choices["Batches"]


def test_a_cohort_corrects_each_file_as_its_survey_says(tmp_path):
    options = write_study(tmp_path / "in", "aabb", "xyxy")

    def prepare(adata):
        ch.pp.correct_batches(adata, "Batch")

    cells = ch.cohort.Cohort(tmp_path / "in", tmp_path / "out", prepare=prepare, samples=options["samples"]).subsample()
    assert np.ptp(cells.to_df().groupby(cells.obs["Batch"], observed=True).quantile(0.3), axis=0).max() < 0.1


def test_real_batches_share_their_clusters(data_dir):
    data = np.load(data_dir / "batches/multicenter.npz")
    obs = pd.DataFrame({"batch": data["batch"], "sample": data["sample"], "gate": data["labels"]}).rename(index=str)
    adata = anndata.AnnData(data["X"], obs=obs)[::2].copy()
    ch.pp.correct_batches(adata)
    ch.tl.rhlc(adata)
    ch.tl.fmeasure(adata, "gate", "rhlc")
    assert adata.uns["fmeasure"]["summary"].loc["rhlc", "unweighted_f"] > 0.89
    assert adata.X.min() >= 0
