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


def test_each_sample_has_its_own_cuts_and_they_are_saved(tmp_path, logged_warnings):
    dim, _ = simulated_mass(0, JUNK)
    bright = dim.copy()
    bright.X[:, 1:3] *= 4
    adata = anndata.concat({"a/b": dim, "c": bright, "tiny": dim[:50]}, label="sample", index_unique="-", merge="same")
    ch.pp.clean(adata)
    kept = adata.obs["clean"].to_numpy()
    np.testing.assert_array_equal(kept[:6000], kept[6000:12000])
    assert kept[12000:].all()
    assert "tiny" in logged_warnings[0]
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
