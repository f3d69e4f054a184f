import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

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
    adata.obs["day"] = np.where(sample == "a", 1, 2)
    table = ch.get.medians(adata, "cluster", by="sample", sheet=True)
    assert table[["day", "n_cells"]].to_numpy().tolist() == [[1, 15], [2, 15], [1, 30], [2, 0]]


def test_thresholds_lie_in_a_valley_or_above_the_negatives():
    rng, n = np.random.default_rng(0), 20_000
    tail = (rng.random(n) < 0.03) * rng.exponential(1.5, n)
    values = np.column_stack([4 * (rng.random(n) < 0.4), tail, np.full(n, 4), np.zeros(n)]) + rng.normal(0, 0.3, (n, 4))
    adata = anndata.AnnData(values, var=pd.DataFrame(index=["CD3", "IL2", "CD45", "CD19"]))
    table = ch.get.thresholds(adata)
    assert list(table["basis"]) == ["valley", "negatives", "all positive", "negatives"]
    assert list((values > table["threshold"].to_numpy()).mean(axis=0)) == pytest.approx([0.4, 0.016, 1, 0], abs=0.008)
    adata.var["threshold"] = [np.nan, 2.5, np.nan, np.nan]
    assert list(ch.get.thresholds(adata)["threshold"][:2]) == [table["threshold"].iloc[0], 2.5]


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
