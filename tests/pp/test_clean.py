import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch

MASS = ["Ce140Di|140Ce_Beads", "Ir191Di|191Ir_DNA1", "Ir193Di|193Ir_DNA2", "Event_length", "Pt195Di|195Pt_Viability"]
FLOW = ["FSC-A", "FSC-H", "SSC-A", "SSC-H", "V1-A|Live/Dead"]


def events(values, channels):
    detectors, _, markers = zip(*(channel.partition("|") for channel in channels), strict=True)
    var = pd.DataFrame(
        {"channel": detectors, "marker": markers}, [m or d for d, m in zip(detectors, markers, strict=True)]
    )
    return anndata.AnnData(np.asarray(values, dtype=np.float32), var=var)


def simulated_mass(seed, shares, n=6_000):
    """Live cells of two kinds, of which the rarer takes up more cisplatin, and junk."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(["live", *shares], n, p=[1 - sum(shares.values()), *shares.values()])
    dna = rng.lognormal(np.log(rng.uniform(300, 3000)), 0.13, n)
    dna *= np.select([truth == "doublet", truth == "debris"], [2, rng.uniform(0, 0.08, n)], 1) * (truth != "bead")
    length = np.rint(rng.lognormal(np.log(16), 0.12, n) * np.where(truth == "doublet", rng.uniform(1, 2.2, n), 1))
    stain = rng.lognormal(np.log(np.where(truth == "dead", 600, rng.choice([5, 20], n, p=[0.75, 0.25]))), 0.5)
    bead = np.where(truth == "bead", rng.lognormal(7, 0.2, n), 0.3)
    return events(np.column_stack([*rng.poisson([bead, dna, 1.7 * dna]), length, rng.poisson(stain)]), MASS), truth


def simulated_flow(seed, shares, n=8_000):
    """Lymphocytes, monocytes with higher and wider pulses, and junk."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(["live", *shares], n, p=[1 - sum(shares.values()), *shares.values()])
    large = rng.random(n) < 0.15
    size = np.where(truth == "debris", 5e3 + rng.exponential(4e3, n), rng.lognormal(np.log(5e4 + 5e4 * large), 0.12))
    width = (size / 5e4) ** 0.2 * np.where(truth == "doublet", rng.uniform(1.3, 1.9, n), 1)
    side = size * rng.lognormal(-1, 0.2, n)
    stain = rng.normal(50 + 250 * large, 100) + (truth == "dead") * rng.lognormal(9.5, 0.6, n)
    areas = [height * width * rng.lognormal(0, 0.03, n) for height in (size, side)]
    return events(np.column_stack([areas[0], size, areas[1], side, stain]), FLOW), truth


JUNK = {"debris": 0.15, "doublet": 0.07, "dead": 0.1}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("simulate", "shares"),
    [
        (simulated_mass, JUNK | {"bead": 0.04}),
        (simulated_mass, {"debris": 0.6}),
        (simulated_mass, {"dead": 0.55}),
        (simulated_flow, JUNK),
        (simulated_flow, {"debris": 0.6}),
        (simulated_flow, {"dead": 0.55}),
    ],
)
def test_simulated_junk_gets_its_reason_and_a_second_pass_finds_little(simulate, shares, seed):
    adata, truth = simulate(seed, shares)
    before = adata.X.copy()
    ch.pp.clean(adata)
    np.testing.assert_array_equal(adata.X, before)
    assert adata.obs["clean"][truth == "live"].mean() > 0.99
    for reason in shares:
        assert (adata.obs["clean_reason"][truth == reason] == reason).mean() > 0.9, reason
    assert adata.uns["clean"]["cuts"]["n_flagged"].sum() == (~adata.obs["clean"]).sum()
    assert ch.pp.clean(adata[adata.obs["clean"]], copy=True).obs["clean"].mean() > 0.99


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("simulate", [simulated_mass, simulated_flow])
def test_clean_files_of_any_size_lose_next_to_nothing(simulate, seed):
    adata, _ = simulate(seed, {}, n=[150, 1_000, 20_000][seed % 3])
    assert ch.pp.clean(adata, copy=True).obs["clean"].mean() > 0.99
    assert "clean" not in adata.obs


def test_each_sample_adjusts_the_cuts_and_they_are_saved(tmp_path):
    dim, truth = simulated_mass(0, JUNK)
    bright = dim.copy()
    bright.X[:, 1:3] *= 4
    adata = anndata.concat({"a/b": dim, "c": bright, "tiny": dim[:50]}, label="sample", index_unique="-", merge="same")
    ch.pp.clean(adata)
    kept = adata.obs["clean"].to_numpy()
    np.testing.assert_array_equal(kept[:6000], kept[6000:12000])
    assert not kept[12000:][np.isin(truth[:50], ["dead", "debris"])].any()  # too few to adjust, but cut all the same
    ch.pp.arcsinh(adata, markers="DNA1")
    ch.tl.annotate(adata, "sample", markers="DNA1")
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata.write_zarr(tmp_path / "a.zarr")
    for again in (anndata.read_h5ad(tmp_path / "a.h5ad"), anndata.read_zarr(tmp_path / "a.zarr")):
        assert again.uns["population"]["clusters"]["n_cells"].to_dict() == {"a/b": 6000, "c": 6000, "tiny": 50}
        panels = ch.pl.clean(again).axes
        flagged = adata.uns["clean"]["cuts"].groupby(["reason", "measure"], sort=False)["n_flagged"].sum()
        assert [panel.patches[1].get_data().values.sum() for panel in panels] == flagged.tolist()


def test_spillover_does_not_kill_cells_and_preprocessing_changes_nothing(fcs_file):
    adata, truth = simulated_flow(0, JUNK, n=3_000)
    cd8 = np.where(np.arange(3_000) % 4, 0, 1e5)
    rows = np.column_stack([adata.X[:, :4], adata.X[:, 4] + 0.2 * cd8, cd8])
    adata = ch.io.read_fcs(fcs_file("a.fcs", rows, [*FLOW, "V2-A|CD8"], keywords={"SPILL": "2,V1-A,V2-A,1,0,0.2,1"}))
    as_read = ch.pp.clean(adata, copy=True).obs["clean"]
    assert as_read[(truth == "live") & (cd8 > 0)].mean() > 0.99
    ch.pp.compensate(adata)
    ch.pp.logicle(adata, markers=["Live/Dead", "CD8"])
    ch.pp.arcsinh(adata, markers=["FSC-A"], cofactor=150)
    assert (ch.pp.clean(adata, copy=True).obs["clean"] == as_read).mean() > 0.999


def test_a_manual_gate_serves_instead():
    adata, truth = simulated_flow(0, JUNK, n=300)
    ch.pp.clean(adata)
    ch.io.read_gates(adata, pd.DataFrame({"Live/single": truth == "live", "Dead": truth == "dead"}))
    ch.pp.clean(adata, gate="Live/single")
    np.testing.assert_array_equal(adata.obs["clean"], truth == "live")
    assert set(adata.obs["clean_reason"].dropna()) == {"outside gate"}
    with pytest.raises(KeyError, match="no cuts"):
        ch.pl.clean(adata)
    with pytest.raises(KeyError, match=r"no gate 'Alive'.*Dead"):
        ch.pp.clean(adata, gate="Alive")


def test_without_technical_channels_all_stay(logged_warnings):
    assert ch.pp.clean(ch.datasets.marrow_simulated(200), copy=True).obs["clean"].all()
    assert "No event was flagged" in logged_warnings[0]


def blood(seed, sizes=(40e3, 115e3, 130e3), shares=(0.3, 0.06, 0.64), debris=0.0, gain=1.0, n=5_000):
    """Simulated lymphocytes, monocytes and granulocytes, each with its own marker. Debris is kind 3."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(4, n, p=[*np.multiply(shares, 1 - debris), debris])
    size = np.where(kinds == 3, 3e3 + rng.exponential(4e3, n), np.array([*sizes, 1])[kinds] * rng.lognormal(0, 0.12, n))
    markers = np.eye(4, 3)[kinds] * rng.lognormal(10, 0.3, (n, 3)) + rng.normal(0, 100, (n, 3))
    adata = events(np.column_stack([gain * size, markers]), ["FSC-A", "B1-A|CD3", "B2-A|CD14", "B3-A|CD15"])
    adata.obs["kind"] = kinds
    return adata


def study_of(samples):
    return anndata.concat(dict(enumerate(samples)), label="sample", index_unique="-", merge="same")


@pytest.mark.parametrize("debris", [0, 0.3])
@pytest.mark.parametrize("lymphocytes", [20e3, 30e3, 39e3, 46e3])
@pytest.mark.parametrize("shares", [(0.3, 0.06, 0.64), (0.03, 0, 0.97)])
def test_small_cells_with_a_lineage_marker_stay_and_debris_goes(lymphocytes, debris, shares):
    adata = study_of([blood(seed, (lymphocytes, 115e3, 150e3), shares, debris) for seed in range(3)])
    kept = ch.pp.clean(adata, copy=True).obs.groupby("kind")["clean"].mean()
    assert kept[0] > 0.98
    assert kept.get(3, 0) < 0.1


def test_a_sample_that_does_not_fit_is_named_and_keeps_its_cells(logged_warnings):
    gains = [1, 0.85, 1.15, 1, 1, 1, 1, 1]
    adata = study_of(
        [*(blood(seed, debris=0.3, gain=gain) for seed, gain in enumerate(gains)), blood(9, gain=0.3, n=300)]
    )
    ch.pp.clean(adata)
    assert adata.obs[adata.obs["kind"] < 3].groupby("sample", observed=True)["clean"].mean().min() > 0.98
    assert adata.obs["clean"][adata.obs["kind"] == 3].mean() < 0.05
    cuts = adata.uns["clean"]["cuts"]
    assert list(cuts["sample"][~cuts["fits"]]) == ["8"]
    assert "do not suit 8 in Forward scatter" in logged_warnings[0]


@pytest.mark.parametrize(("dead", "glow", "growth"), [(0.15, 3e3, 1), (0, 3e3, 1), (0, 3e3, 2), (0.15, 4e4, 2)])
def test_macrophages_that_glow_in_the_viability_channel_stay(dead, glow, growth):
    rng, n = np.random.default_rng(0), 10_000
    kinds, is_dead = rng.choice(3, n, p=[0.5, 0.35, 0.15]), rng.random(n) < dead
    is_dead &= (kinds < 2) | (glow < 1e4)  # as bright as the dead, their own dead could not be told
    stain = (
        rng.normal(50, 60, n)
        + (kinds == 2) * rng.lognormal(np.log(glow), 0.3, n)
        + is_dead * rng.lognormal(10.8, 0.4, n)
    )
    markers = np.eye(3)[kinds] * rng.lognormal(9, 0.4, (n, 3)) + rng.normal(0, 80, (n, 3))
    size = rng.lognormal(11, 0.12, n) * np.where(kinds == 2, growth, 1)
    adata = events(np.column_stack([size, stain, markers]), ["FSC-A", FLOW[-1], "B1-A|CD3", "B2-A|CD19", "B3-A|CD64"])
    kept = ch.pp.clean(adata, copy=True).obs["clean"]
    assert kept[(kinds == 2) & ~is_dead].mean() > 0.97
    assert kept[is_dead].sum() <= 0.05 * is_dead.sum()


def test_dead_cells_that_bind_every_antibody_are_no_lineage():
    adata, truth = simulated_flow(0, {"dead": 0.2})
    sticky = (
        np.random.default_rng(0).normal(0, 80, (adata.n_obs, 4)) + 0.2 * adata.X[:, [4]] * (truth == "dead")[:, None]
    )
    adata = events(np.column_stack([adata.X, sticky]), [*FLOW, *(f"B{n}-A|CD{n}" for n in range(1, 5))])
    assert ch.pp.clean(adata, copy=True).obs["clean"][truth == "dead"].mean() < 0.03


def test_a_lineage_with_twice_the_dna_is_no_doublet():
    adata, truth = simulated_mass(0, JUNK)
    rng = np.random.default_rng(0)
    is_tumour = (truth == "live") & (rng.random(adata.n_obs) < 0.15)
    adata.X[is_tumour, 1:3] *= 2
    adata = events(np.column_stack([adata.X, rng.poisson(0.5 + 300 * is_tumour)]), [*MASS, "Nd142Di|EpCAM"])
    kept = ch.pp.clean(adata, copy=True).obs["clean"]
    assert kept[is_tumour].mean() > 0.97
    assert kept[truth == "doublet"].mean() < 0.15


@pytest.mark.parametrize("empty", ["Rh103Di|103Rh_Live_Dead", "Rh103Di", "Ce142Di", "Ce142Di|Beads2"])
def test_an_empty_channel_switches_off_no_cut(empty):
    adata, truth = simulated_mass(0, JUNK | {"bead": 0.04})
    noise = np.random.default_rng(0).poisson(0.3, adata.n_obs)
    reasons = ch.pp.clean(events(np.column_stack([noise, adata.X]), [empty, *MASS]), copy=True).obs["clean_reason"]
    for reason in ("bead", "dead"):
        assert (reasons[truth == reason] == reason).mean() > 0.95


def test_single_cuts_can_be_set_or_switched_off():
    adata, _ = simulated_flow(0, JUNK)
    reasons = ch.pp.clean(adata, cuts={"debris": 45_000, "dead": False}, copy=True).obs["clean_reason"]
    np.testing.assert_array_equal(reasons == "debris", adata.X[:, 0] < 45_000)
    assert set(reasons.dropna()) == {"debris", "doublet"}
    for cuts, message in [
        ({"debirs": 1}, "no cut 'debirs'"),
        ({"dead": "x"}, "cannot be 'x'"),
        ({"bead": 5}, "no channel"),
    ]:
        with pytest.raises((KeyError, ValueError), match=message):
            ch.pp.clean(adata, cuts=cuts)
    assert "clean" not in adata.obs


def test_events_at_the_top_of_the_scale_are_counted_and_stay(logged_warnings):
    adata = blood(0)
    adata.X[:, 3] = np.minimum(adata.X[:, 3], 30_000)
    ch.pp.clean(adata)
    table = adata.uns["clean"]["saturated"]
    assert table[["channel", "n_events"]].to_numpy().tolist() == [["CD15", (adata.X[:, 3] > 29_997).sum()]]
    assert adata.obs["clean"].all()
    assert "top of the scale in CD15" in logged_warnings[0]


def test_a_cohort_makes_the_cuts_of_its_survey(tmp_path):
    # Alone, the last file has too little debris to show a valley.
    adata = study_of([blood(seed, debris=share, n=2_000) for seed, share in enumerate([0.4, 0.4, 0.005])])
    files = ch.io.write_fcs(adata, tmp_path / "in", obs=[])
    cuts = ch.cohort.Cohort(files, tmp_path / "out", prepare=ch.pp.clean).subsample().uns["clean"]["cuts"]
    together = ch.pp.clean(ch.io.read_fcs(files), copy=True).uns["clean"]["cuts"]
    np.testing.assert_allclose(cuts[["threshold", "study_threshold"]], together[["threshold", "study_threshold"]])


def test_the_share_of_debris_is_alike_in_files_that_look_alike(data_dir):
    study = data_dir / "studies/activation"
    obs = ch.pp.clean(ch.io.read_fcs(study, panel=study / "panel.csv"), copy=True).obs
    assert (obs["clean_reason"] == "debris").groupby(obs["sample"], observed=True).mean().between(0.3, 0.46).all()


@pytest.mark.parametrize(("folder", "gate"), [("raw/omip021_raw", "Cells"), ("studies/aurora_tcells", "Live")])
def test_manually_gated_cells_stay(data_dir, folder, gate):
    adata = ch.io.read_fcs(data_dir / folder)
    ch.io.read_gates(adata, next((data_dir / folder).glob("*.wsp")))
    ch.pp.clean(adata)
    assert adata.obs["clean"][adata.obsm["gate_membership"][gate]].mean() > 0.98


def test_doublets_agree_with_flowjo_singlet_gates(data_dir):
    adata = ch.io.read_fcs(data_dir / "gates/flowjo/68983.fcs")
    ch.io.read_gates(adata, data_dir / "gates/flowjo/gating.wsp")
    ch.pp.clean(adata)
    singlet, flagged = adata.obsm["gate_membership"]["Singlets2"], adata.obs["clean_reason"] == "doublet"
    assert flagged[~singlet].mean() > 0.95
    assert flagged[singlet].mean() < 0.01


def test_every_gate_of_the_cleaned_marrow_stays(data_dir):
    adata = ch.pp.clean(ch.io.read_gated_fcs(data_dir / "gated/marrow_fcs"), copy=True)
    assert adata.obs["clean"].mean() > 0.999
    assert adata.obs.groupby("gate", observed=True)["clean"].mean().min() > 0.985
