import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import cytohebb as ch


def from_counts(counts, **sheet):
    """Cells with these counts, samples x clusters."""
    counts = np.asarray(counts)
    sample, cluster = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    columns = {"sample": pd.Categorical(sample), "cluster": pd.Categorical(cluster, range(counts.shape[1]))}
    columns |= {name: pd.Categorical(values).take(sample) for name, values in sheet.items()}
    return anndata.AnnData(obs=pd.DataFrame(columns, index=np.arange(len(sample)).astype(str)))


def test_frequencies_by_hand():
    adata = from_counts([[3, 1, 0], [0, 1, 1]], condition=["x", "y"], file=["a.fcs", "b.fcs"])
    adata.obs["size"] = np.arange(6)
    adata.obs.loc["0", "cluster"] = np.nan
    table = ch.get.frequencies(adata, "cluster")
    assert table.columns.tolist() == ["condition", "0", "1", "2", "unassigned"]
    assert table.to_numpy().tolist() == [["x", 0.5, 0.25, 0, 0.25], ["y", 0, 0.5, 0.5, 0]]
    counts = ch.get.frequencies(adata, "cluster", counts=True, sheet=False)
    assert counts.to_numpy().tolist() == [[2, 1, 0, 1], [0, 1, 1, 0]]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_medians_equal_numpy(container):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 2))
    adata = anndata.AnnData(container(values), layers={"twice": 2 * values})
    adata.obs["cluster"] = cluster = np.repeat(["c10", "c2"], 30)
    adata.obs["sample"] = sample = np.repeat(["a", "b"], [45, 15])
    table = ch.get.medians(adata, "cluster", layer="twice")
    assert table.index.tolist() == ["c2", "c10"]
    np.testing.assert_allclose(table.loc["c10"], 2 * np.median(values[:30], axis=0))
    table = ch.get.medians(adata, "cluster", by="sample")
    np.testing.assert_allclose(table.loc["c2", "a"], np.median(values[(cluster == "c2") & (sample == "a")], axis=0))
    assert table.loc["c10", "b"].isna().all()


@pytest.mark.parametrize("paired", [None, "donor"])
def test_abundance_equals_scipy_where_counting_noise_is_small(paired):
    rng = np.random.default_rng(1)
    shares = rng.lognormal(0, 0.5, (8, 3)) * np.repeat([[1, 1, 1], [4, 1, 1]], 4, axis=0)
    counts = np.array([rng.multinomial(20_000, row / row.sum()) for row in shares])
    donors = [0, 1, 2, 3, 3, 2, 1, 0]
    adata = from_counts(counts, condition=list("aaaabbbb"), donor=donors)
    table = ch.get.differential_abundance(adata, "cluster", "condition", paired=paired).sort_values("cluster")
    logs = np.log2((counts + 2) / 20_000)
    a, b = logs[:4], logs[:3:-1]
    expected = stats.ttest_rel(b, a) if paired else stats.ttest_ind(b, a, equal_var=False)
    np.testing.assert_allclose(table["p_value"], expected.pvalue)
    np.testing.assert_allclose(table[["ci_low", "ci_high"]].T, expected.confidence_interval())
    np.testing.assert_allclose(table["fdr"], stats.false_discovery_control(expected.pvalue))
    np.testing.assert_allclose(table["fraction"], counts[4:].mean(axis=0) / 20_000)
    turned = ch.get.differential_abundance(adata, "cluster", "condition", paired=paired, reference="b")
    np.testing.assert_allclose(turned.sort_values("cluster")["log2_fold_change"], (a - b).mean(axis=0))


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(("n", "depths"), [(3, (5_000, 5_000)), (8, (5_000, 5_000)), (8, (1_000, 50_000))])
@pytest.mark.parametrize("spread", [0, 0.6])
def test_null_studies_hold_the_error_rate(n, depths, spread, paired):
    """Clusters from common to nearly absent, also where one condition has 50 times the cells."""
    from cytohebb.get._abundance import _compare

    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(400):
        donors = np.geomspace(1, 1e-4, 30) * rng.lognormal(0, spread * paired, (n, 30))
        shares = donors * rng.lognormal(0, spread, (2, n, 30))
        shares /= shares.sum(axis=2, keepdims=True)
        counts = [rng.multinomial(depth, each) for depth, each in zip(depths, shares, strict=True)]
        p_values.append(_compare(*counts, paired)["p_value"])
    p_values = np.array(p_values)
    any_found = (stats.false_discovery_control(p_values, axis=1) < 0.05).any(axis=1).mean()
    assert np.mean(p_values < 0.05) < 0.055
    assert any_found < 0.07


def test_pairs_are_the_replicates(logged_warnings):
    counts = [[50, 50], [10, 90], [40, 60], [80, 20], [70, 30], [90, 10]]
    adata = from_counts(counts, condition=list("aaabbb"), donor=[1, 1, 2, 1, 2, 3])
    table = ch.get.differential_abundance(adata, "cluster", "condition", paired="donor").set_index("cluster")
    assert table.loc["0", ["n", "n_reference", "fraction_reference"]].tolist() == [2, 2, pytest.approx(0.35)]
    assert "['5']" in logged_warnings[0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"condition": "lone"}, ValueError, "Cells are not replicates"),
        ({"condition": "same"}, ValueError, "needs two"),
        ({"condition": "cluster"}, ValueError, "varies within the sample"),
        ({"condition": "nothing"}, KeyError, "Choose among"),
        ({"condition": "lone", "reference": "z"}, KeyError, "'z' is not a condition"),
    ],
)
def test_designs_that_cannot_be_tested(arguments, error, message):
    adata = from_counts([[500, 500]] * 3, lone=list("aab"), same=list("aaa"))
    with pytest.raises(error, match=message):
        ch.get.differential_abundance(adata, "cluster", **arguments)


def test_technology_of_real_instruments(data_dir):
    for path in (data_dir / "fcs").glob("*.fcs"):
        (info,) = ch.io.read_fcs_info(path, dataset=0)
        expected = "mass" if path.name.startswith("cytof") else "flow"
        assert ch.get.technology(anndata.AnnData(var=info.channels)) == expected, path.name


def test_csv_names_stay_text_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame(
        {"+x": [-1.5, 2], "b": pd.Categorical(["@SUM(1)", "é,;"])}, pd.Index(["=1+1", " -2"], name="s")
    )
    ch.io.write_csv(table, tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv").to_dict("list") == {
        "s": ["'=1+1", "' -2"],
        "'+x": [-1.5, 2],
        "b": ["'@SUM(1)", "é,;"],
    }
    with pytest.raises(ValueError, match="exists already"):
        ch.io.write_csv(table, tmp_path / "t.csv")
