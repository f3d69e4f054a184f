from itertools import combinations, product

import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch

MASSES = [102, 104, 105, 106, 108, 110]
CHANNELS = [f"Pd{mass}Di" for mass in MASSES]
NAMES = [f"{row}{column}" for row in "ABCD" for column in range(1, 6)]
KEY = pd.DataFrame([[int(mass in on) for mass in MASSES] for on in combinations(MASSES, 3)], NAMES, MASSES)


def pool(key=KEY, seed=0, doublets=0.1, level=600, n=20_000):
    """Simulated counts with uneven isotopes and uptake, the true names, and which events are single cells."""
    rng = np.random.default_rng(seed)
    codes, uptake = rng.integers(len(key), size=(2, n)), rng.lognormal(0, 0.4, len(key))
    means = np.where(key.to_numpy()[codes], level, 0.015 * level) * np.linspace(0.5, 1.6, 6) * uptake[codes][..., None]
    first, second = means * rng.lognormal(0, 0.5, (2, n, 1)) * rng.lognormal(0, 0.2, (2, n, 6))
    is_pair = rng.random(n) < doublets
    counts = rng.poisson(first + second * is_pair[:, None]).astype(np.float32)
    truth = np.where(is_pair & (codes[0] != codes[1]), "two", key.index[codes[0]])
    return anndata.AnnData(counts, var=pd.DataFrame(index=CHANNELS)), truth, ~is_pair


@pytest.mark.parametrize(("level", "used"), [(600, 20), (200, 20), (600, 3)])
def test_single_cells_are_assigned_and_doublets_are_not(level, used):
    adata, truth, is_single = pool(KEY[:used], seed=level + used, level=level)
    labels = ch.pp.debarcode(adata, KEY, copy=True).obs["barcode"]
    assigned = labels != "unassigned"
    assert (labels == truth)[assigned].mean() > 0.99
    assert assigned[is_single].mean() > 0.95
    assert labels.value_counts(sort=False)[:-1].is_monotonic_decreasing
    ch.pp.arcsinh(adata, markers=CHANNELS, cofactor=5)
    assert (ch.pp.debarcode(adata, KEY, copy=True).obs["barcode"].astype(str) == labels.astype(str)).mean() > 0.999


def test_barcodes_may_have_any_number_of_positives():
    key = pd.DataFrame(list(product([0, 1], repeat=6)), columns=CHANNELS).rename(index="b{}".format)
    adata, truth, _ = pool(key, doublets=0)
    labels = ch.pp.debarcode(adata, key, copy=True).obs["barcode"]
    assert (labels == truth).mean() > 0.9
    assert (labels == truth)[labels != "unassigned"].mean() > 0.98


@pytest.mark.parametrize(
    "save",
    [
        lambda key: key.to_csv(quoting=2),
        lambda key: key.to_csv(index_label="Mass ->", lineterminator="\r"),
        lambda key: "Plate 1\n\n" + key.add_prefix("X").to_csv(sep=";"),
        lambda key: key.add_prefix("Pd").to_csv(sep="\t", index_label=False),
        lambda key: key.astype(bool).set_axis(CHANNELS, axis="columns").to_csv() + ",,,\n",
    ],
)
def test_keys_as_they_are_saved_give_the_same(tmp_path, save):
    adata, *_ = pool(n=2_000)
    (tmp_path / "key.csv").write_text(save(KEY), newline="")
    expected = ch.pp.debarcode(adata, KEY.reset_index(), copy=True).obs["barcode"]
    pd.testing.assert_series_equal(ch.pp.debarcode(adata, tmp_path / "key.csv", copy=True).obs["barcode"], expected)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (KEY.rename(columns={110: 111}), "'111'"),
        (KEY.replace({1: 2}), "'2' where a 0 or 1"),
        (KEY.rename(index={"A2": "A1"}), "named 'A1'"),
        (pd.concat([KEY, KEY[:1].rename(index={"A1": "E1"})]), "'A1' and 'E1' have the same"),
        (KEY.rename(columns={110: "Pd102Di"}), "twice"),
        (KEY[:0], "no barcodes"),
        ("absent.csv", "no barcode key"),
    ],
)
def test_a_bad_key_is_refused(key, message):
    adata, *_ = pool(n=500)
    with pytest.raises((KeyError, ValueError), match=message):
        ch.pp.debarcode(adata, key)
    assert adata.obs.empty
    assert not adata.uns


def test_a_file_without_barcodes_is_refused():
    with pytest.raises(ValueError, match="show no barcodes"):
        ch.pp.debarcode(pool(level=1, n=2_000)[0], KEY)


def test_cutoffs_can_be_given_and_yields_are_drawn(tmp_path):
    adata, *_ = pool(n=5_000)
    ch.pp.debarcode(adata, KEY, cutoff={"A1": 0.95})
    own = adata.obs[adata.obs["barcode_nearest"] == "A1"]
    np.testing.assert_array_equal(own["barcode"] == "A1", own["barcode_separation"] >= 0.95)
    adata.write_zarr(tmp_path / "a.zarr")
    n_assigned = (own["barcode"] == "A1").sum()
    for events in (False, True):
        panel = ch.pl.barcodes(anndata.read_zarr(tmp_path / "a.zarr"), events=events).axes[0]
        assert panel.get_title() == f"A1: {n_assigned} events ({n_assigned / len(own):.0%})"


@pytest.mark.parametrize("sketch", [False, True])
def test_a_run_takes_barcodes_for_samples_and_can_be_named_and_applied(fcs_file, tmp_path, sketch, request):
    if not sketch:  # one report with barcodes is enough
        request.getfixturevalue("without_pictures")
    (tmp_path / "in").mkdir()
    expected = {}
    for seed, file in enumerate("pq"):
        adata, truth, _ = pool(KEY[:4], seed, n=2_000)
        rng = np.random.default_rng(seed)
        markers = rng.poisson(0.5 + 200 * np.eye(3)[rng.integers(3, size=2_000)] * rng.lognormal(0, 0.3, (2_000, 3)))
        channels = [*CHANNELS[:5], "Pd110Di|CD298", "Nd142Di|CD3", "Nd144Di|CD19", "Nd146Di|CD14"]
        fcs_file(f"in/{file}.fcs", np.column_stack([adata.X, markers]), channels)
        expected |= {f"{file}_{name}": (truth == name).sum() for name in NAMES[:3]}
    KEY.to_csv(key := tmp_path / "key.csv")
    rows = [f"{name[0]},{name[2:].lower()},{'xy'[name[0] == 'q']}\n" for name in expected]
    (sheet := tmp_path / "sheet.csv").write_text("File,Barcode,condition\n" + "".join(rows))

    results = ch.workflow.run(tmp_path / "in", out=tmp_path / "out", barcodes=key, samples=sheet, sketch=sketch)
    counts = results.tables["counts"]
    assert results.model.markers == ["CD3", "CD19", "CD14"]
    assert list(counts["condition"]) == list("xxxyyy")
    assert counts.select_dtypes("number").sum(axis=1).to_dict() == pytest.approx(expected, rel=0.03)
    exported = ch.io.read_fcs(tmp_path / "out/fcs/q.fcs")
    assert (exported[:, "barcode"].X == 2).sum() == counts.loc["q_A2"].iloc[1:].sum()

    named = ch.workflow.name(tmp_path / "out", {0: "T"})
    pd.testing.assert_series_equal(named.tables["counts"]["T"], counts["0"], check_names=False)
    again = ch.workflow.apply(tmp_path / "out", tmp_path / "in", out=tmp_path / "more", samples=sheet)
    np.testing.assert_allclose(again.tables["counts"]["T"], counts["0"], rtol=0.03)

    sheet.write_text("barcode,condition\nA1,x\nZ9,y\n")
    with pytest.raises(ValueError, match=r"Row 3 of .* 'Z9'"):
        ch.workflow.run(tmp_path / "in", out=tmp_path / "bad", barcodes=key, samples=sheet)


def test_real_barcodes_are_clean(data_dir):
    folder = data_dir / "raw/catalyst"
    adata = ch.io.read_fcs(folder / "sample_ff.fcs")
    ch.pp.debarcode(adata, folder / "sample_key.csv")
    assert adata.uns["barcode"]["yields"]["yield"].between(0.55, 0.8).all()
    cells = adata[adata.obs["barcode"] != "unassigned"]
    positive = pd.read_csv(folder / "sample_key.csv", index_col=0).loc[cells.obs["barcode"]].to_numpy(bool)
    assert (np.where(positive, cells.X, np.inf).min(axis=1) > 3 * (cells.X * ~positive).max(axis=1)).mean() > 0.99
