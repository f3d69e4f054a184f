import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytohebb as ch

CHANNELS = ["Time", "Event_length", "Ce140Di", "Eu151Di|CD14", "Eu153Di|CD19", "Ho165Di|CD3", "Lu175Di|CD4"]
CHANNELS += ["Nd142Di|CD45", "Ir191Di|DNA1"]


def run(fcs_file, name, drift, seed=0, beads=0.03, cerium=1, n=20_000):
    """Write a simulated acquisition whose sensitivity is a function of time from 0 to 1, and return its true counts."""
    rng, times = np.random.default_rng(seed), np.linspace(0, 1, n)
    is_bead = rng.random(n) < beads
    cells = np.column_stack([np.zeros(n), 200 * np.eye(4)[rng.integers(4, size=n)], np.full((n, 2), [300, 900])])
    sizes = rng.lognormal(0, 0.08, n) * np.where(rng.random(n) < 0.05, 2, 1)
    counts = np.where(is_bead[:, None], [2_000 * cerium, 1_500, 1_900, 2_100, 2_000, 0, 0], cells) * sizes[:, None]
    counts *= rng.lognormal(0, 0.04, counts.shape)
    fcs_file(name, np.column_stack([1e6 * times, np.full(n, 20), counts * drift(times)[:, None]]), CHANNELS)
    return counts


DRIFTS = {
    "linear": lambda t: 1 - 0.3 * t,
    "exponential": lambda t: 0.7 + 0.3 * np.exp(-5 * t),
    "wave": lambda t: 0.85 + 0.15 * np.sin(7 * t),
}


@pytest.mark.parametrize("cerium", [1, 0])
@pytest.mark.parametrize("drift", DRIFTS)
def test_drift_within_and_between_files_is_removed(fcs_file, tmp_path, drift, cerium):
    first = run(fcs_file, "a.fcs", DRIFTS[drift], beads=0.1, cerium=cerium)
    second = run(fcs_file, "b.fcs", lambda t: 0.6 + 0 * t, seed=1, cerium=cerium)
    adata = ch.io.read_fcs(tmp_path)
    before = adata.X.copy()
    ch.pp.normalize_beads(adata)
    truth = np.concatenate([first, second])[:, -2]
    ratios = adata[truth > 0, "CD45"].X[:, 0] / truth[truth > 0]
    assert np.quantile(np.abs(ratios / np.median(ratios) - 1), 0.95) < 0.02
    np.testing.assert_array_equal(adata.X[:, :2], before[:, :2])
    np.testing.assert_array_equal(adata.layers["raw"], before)
    ch.pp.clean(adata)
    assert (adata.obs["clean_reason"][truth == 0] == "bead").mean() > 0.99


def test_a_steady_file_stays_as_it_is_and_one_without_beads_is_named(fcs_file, tmp_path, logged_warnings):
    run(fcs_file, "a.fcs", np.ones_like)
    run(fcs_file, "gated.fcs", np.ones_like, beads=0)
    adata = ch.io.read_fcs(tmp_path)
    np.testing.assert_allclose(ch.pp.normalize_beads(adata, copy=True).X, adata.X, rtol=1e-3)
    assert "gated.fcs" in logged_warnings[0]


def test_what_cannot_be_normalised_is_refused_and_unchanged(fcs_file, tmp_path):
    run(fcs_file, "a.fcs", DRIFTS["linear"], n=2_000)
    adata = ch.io.read_fcs(tmp_path)
    flow = anndata.AnnData(np.ones((50, 2), np.float32), var=pd.DataFrame(index=["FSC-A", "FITC-A"]))
    for events, options, message in [
        (adata[adata[:, "DNA1"].X[:, 0] > 0].copy(), {}, "Found under 10 beads"),
        (flow, {}, "mass cytometry"),
        (ch.pp.arcsinh(adata, copy=True), {}, "already transformed"),
        (ch.pp.normalize_beads(adata, copy=True), {}, "already normalised"),
        (adata, {"baseline": {"Ce140Di": 0}}, "above 0"),
        (adata, {"baseline": {"La139Di": 100}}, "La139Di"),
    ]:
        before = events.X.copy()
        with pytest.raises((KeyError, ValueError), match=message):
            ch.pp.normalize_beads(events, **options)
        np.testing.assert_array_equal(events.X, before)


@pytest.mark.usefixtures("without_pictures")
@pytest.mark.parametrize("sketch", [False, True])
def test_a_run_normalises_and_its_model_keeps_the_baseline(fcs_file, tmp_path, sketch):
    for name, gain in {"in/a.fcs": 1, "in/b.fcs": 0.6, "later/c.fcs": 1.5}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        run(fcs_file, name, lambda t, gain=gain: gain + 0 * t, seed=len(name), n=1_500)
    first = ch.workflow.run(tmp_path / "in", out=tmp_path / "out", sketch=sketch, layout="samples")
    later = ch.workflow.apply(tmp_path / "out", tmp_path / "later", out=tmp_path / "more")
    named = ch.workflow.name(tmp_path / "out", {0: "T"})
    medians = pd.concat([each.tables["medians_by_sample"]["CD45"] for each in (first, later, named)])
    assert np.ptp(medians.drop("unassigned", errors="ignore").dropna()) < 0.1  # 0.9 without the beads


def test_real_beads_are_found(data_dir):
    adata = ch.io.read_fcs(data_dir / "raw/catalyst/raw_data*")
    ch.pp.normalize_beads(adata)
    assert list(adata.var["channel"][adata.uns["beads"]["baseline"]["channel"]]) == [
        channel.partition("|")[0] for channel in CHANNELS[2:7]
    ]
    assert adata.uns["beads"]["files"]["n_beads"].between(50, 110).all()


@pytest.mark.parametrize("names", [["BC1", "BC2", "BC3", "BC4"], ["CD2", "CD5", "CD7", "CD45"]])
def test_debris_with_the_metals_of_beads_is_no_bead(names):
    rng, is_debris = np.random.default_rng(0), np.arange(5000) < 100
    values = np.c_[rng.lognormal(7, 0.3, (5000, 4)), rng.lognormal(np.where(is_debris, 2, 6), 0.1)].astype("f4")
    var = pd.DataFrame({"channel": ["La139Di", "Pr141Di", "Tb159Di", "Lu175Di", "Ir191Di"], "marker": [*names, "DNA1"]})
    ch.pp.clean(events := AnnData(values, var=var.set_axis(var["marker"].to_numpy())))
    assert events.obs["clean_reason"].value_counts().loc[lambda counts: counts > 10].to_dict() == {"debris": 100}


def test_no_part_of_a_study_with_lanthanide_barcodes_has_beads(data_dir):
    files = sorted((data_dir / "studies/bcrxl").glob("*.fcs"))
    for some in (files[:14], files[12:14], files[12:13], files[14:]):
        ch.pp.clean(events := ch.io.read_fcs(some))
        assert not (events.obs["clean_reason"] == "bead").any()
