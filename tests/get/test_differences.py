import anndata
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import cytohebb as ch
from cytohebb.core import linear_models


def from_counts(counts, **sheet):
    """Simulated cells with these counts, samples x clusters. Each row stands for many, as in a sketch."""
    counts = np.asarray(counts)
    sample, cluster = np.nonzero(counts)
    columns = {"sample": pd.Categorical(sample), "cluster": pd.Categorical(cluster, range(counts.shape[1]))}
    columns |= {name: np.asarray(values)[sample] for name, values in sheet.items()}
    obs = pd.DataFrame(columns | {"sketch_weight": counts[sample, cluster]}).rename(index=str)
    return anndata.AnnData(obs=obs)


def abundance(adata, condition="condition", **options):
    return ch.get.differential_abundance(adata, "cluster", condition, **options).set_index("cluster")


SHEET = pd.DataFrame(
    {
        "condition": list("ab") * 8,
        "donor": np.repeat(list("pqrstuvw"), 2),
        "batch": [1, 1, 1, 2, 2, 3, 3, 3, 1, 2, 2, 2, 3, 1, 2, 3],
        "age": np.geomspace(20, 80, 16),
        "dose": [0, 1, 10, 100] * 4,
    }
)


@pytest.mark.parametrize(
    ("options", "formula", "term"),
    [
        ({}, "condition", "condition[T.b]"),
        ({"paired": "donor"}, "condition + donor", "condition[T.b]"),
        ({"paired": "donor", "covariates": "batch"}, "condition + donor + C(batch)", "condition[T.b]"),
        ({"covariates": "~ condition + batch + log(age)"}, "condition + C(batch) + np.log(age)", "condition[T.b]"),
        ({"condition": "dose", "trend": "linear", "covariates": ["age"]}, "dose + age", "dose"),
        ({"condition": "dose", "trend": "rank"}, "dose.rank(method='dense')", "dose.rank(method='dense')"),
        ({"condition": "dose"}, "C(dose)", "C(dose)[T.100]"),
        ({"condition": "age"}, "age", "age"),
    ],
)
def test_two_deep_clusters_give_the_least_squares_of_statsmodels(options, formula, term):
    odds = np.random.default_rng(0).normal(-1, 0.5, 16) + (SHEET["condition"] == "b")
    hits = np.rint(1e7 / (1 + np.exp(-odds)))
    table = abundance(from_counts(np.column_stack([hits, 1e7 - hits]), **SHEET), **options)
    row = table[table["condition"] == table["condition"].max()].loc["0"]
    expected = smf.ols(f"odds ~ {formula}", SHEET.assign(odds=odds)).fit()
    assert row["p_value"] == pytest.approx(expected.pvalues[term], rel=0.01)
    assert np.sign(row[["ci_low", "ci_high"]]).tolist() == np.sign(expected.conf_int().loc[term]).tolist()


def test_samples_count_by_their_precision_as_in_weighted_least_squares():
    rng = np.random.default_rng(0)
    variances, frame = rng.lognormal(0, 1.5, (1, 16)), SHEET.assign(y=rng.normal(size=16))
    variances[0, 3] = np.inf
    contrast = linear_models.Contrast(
        (SHEET["condition"] == "b").to_numpy(float), SHEET[["age"]].to_numpy(), np.arange(16) // 4
    )
    fit = linear_models._fit(frame[["y"]].to_numpy().T, variances, np.array([0.3]), contrast)
    frame = frame.assign(block=contrast.blocks, weight=1 / (variances[0] + 0.3)).drop(3)
    expected = smf.wls("y ~ condition + age + C(block)", frame, weights=frame["weight"]).fit()
    found = fit.sizes[0], np.sqrt(fit.variances / fit.information)[0], fit.freedom[0]
    assert found == pytest.approx(
        (expected.params["condition[T.b]"], expected.bse["condition[T.b]"], expected.df_resid)
    )


@pytest.mark.parametrize(("n", "depths"), [(3, (5_000, 5_000)), (8, (1_000, 50_000))])
def test_null_studies_hold_the_error_rate(n, depths):
    rng, found = np.random.default_rng(0), []
    contrast = linear_models.Contrast(np.repeat([0.0, 1], n), np.zeros((2 * n, 0)), np.zeros(2 * n, int))
    for _ in range(300):
        shares = np.geomspace(1, 1e-3, 30) * rng.lognormal(0, rng.uniform(0, 0.6, 30), (2 * n, 30))
        counts = rng.multinomial(np.repeat(depths, n), shares / shares.sum(axis=1, keepdims=True)).T.astype(float)
        sizes, errors, freedom = linear_models.fit_effects(
            *linear_models.log_odds(counts, 0 * counts + counts.sum(axis=0)), contrast
        )
        found.append(stats.false_discovery_control(2 * stats.t.sf(np.abs(sizes / errors), freedom)).min() < 0.05)
    assert np.mean(found) < 0.07


@pytest.mark.parametrize("failed", [[0, 3], [0, 45]])
def test_a_failed_tube_hides_no_change(failed):
    hits = np.random.default_rng(0).binomial(20_000, np.repeat([0.05, 0.1], 5))
    table = abundance(from_counts([*np.column_stack([hits, 20_000 - hits]), failed], condition=list("aaaaabbbbbb")))
    assert table.at["0", "fdr"] < 1e-5
    assert table.at["0", "ci_low"] < 1 < table.at["0", "ci_high"] < 1.15


def test_a_population_that_appears_is_found():
    table = abundance(
        from_counts([[0, 5_000]] * 3 + [[200, 4_800], [300, 4_700], [150, 4_850]], condition=list("aaabbb"))
    )
    assert table.at["0", "fdr"] < 0.01
    assert 5 < table.at["0", "log2_fold_change"] < 15


def test_donors_are_the_replicates_whether_paired_or_nested(logged_warnings):
    counts = [[50, 50], [10, 90], [40, 60], [80, 20], [70, 30], [90, 10]]
    table = abundance(from_counts(counts, condition=list("aaabbb"), donor=[1, 1, 2, 1, 2, 3]), paired="donor")
    assert table.loc["0", ["n", "n_reference", "fraction_reference"]].tolist() == [2, 2, pytest.approx(0.35)]
    assert "['5']" in logged_warnings[0]
    once = abundance(from_counts(np.multiply(counts, 4), condition=list("aaabbb")))
    nested = from_counts(np.repeat(counts, 4, axis=0), condition=np.repeat(list("ab"), 12), donor=np.arange(24) // 4)
    pd.testing.assert_frame_equal(abundance(nested, paired="donor"), once)


@pytest.mark.parametrize(
    ("levels", "reference"),
    [
        (["SEB", "Ctrl"], "Ctrl"),
        (["KO", "WT_mice"], "WT_mice"),
        (["WT treated", "WT untreated"], "WT untreated"),
        (["x", "y"], "x"),
    ],
)
def test_the_reference_is_the_control(levels, reference):
    adata = from_counts([[50, 50]] * 4, condition=levels * 2)
    adata.obs["condition"] = pd.Categorical(adata.obs["condition"], levels)
    assert set(abundance(adata)["reference"]) == {reference}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"condition": "lone"}, ValueError, "Cells are not replicates"),
        ({"condition": "same"}, ValueError, "needs two"),
        ({"condition": "cluster"}, ValueError, "varies within the sample"),
        ({"condition": "nothing"}, KeyError, "Choose among"),
        ({"reference": "z"}, KeyError, "'z' is not a condition"),
        ({"covariates": "day"}, ValueError, "coincides with day"),
        ({"paired": "day"}, ValueError, "nor are samples of one donor"),
        ({"covariates": "lone + odd"}, ValueError, "too few"),
        ({"covariates": "height"}, KeyError, "height"),
        ({"covariates": "log(day)"}, ValueError, "only of columns of numbers"),
        ({"covariates": "print(odd)"}, ValueError, "is no formula"),
        ({"covariates": "condition * odd"}, ValueError, "interaction"),
        ({"trend": "linear"}, ValueError, "needs numbers"),
    ],
)
def test_a_design_that_cannot_answer_says_why(options, error, message):
    sheet = {"condition": "aabb", "lone": "aaab", "same": "aaaa", "day": "xxyy", "odd": "pqqq"}
    adata = from_counts([[500, 500]] * 4, **{name: list(values) for name, values in sheet.items()})
    with pytest.raises(error, match=message):
        abundance(adata, **options)


@pytest.fixture(scope="module")
def cells():
    """Two simulated lineages of four clusters, in six donors. With "stim", the first lineage is rarer, 8% of the first
    cluster make IL2, and pS6 rises in the whole second lineage."""
    rng, parts = np.random.default_rng(0), []
    for number in range(12):
        is_on = number % 2
        shares = rng.lognormal(0, 0.05, 8) * np.where(np.arange(8) < 4, 1 - 0.5 * is_on, 1)
        kinds = rng.choice(8, 1_500, p=shares / shares.sum())
        types = np.column_stack([9 * (kinds < 4), 9 * (kinds >= 4), 3 * (kinds % 2), 3 * (kinds // 2 % 2)])
        states = np.column_stack([4 * is_on * (kinds == 0) * (rng.random(1_500) < 0.08), 0.4 * is_on * (kinds >= 4)])
        obs = {
            "sample": f"s{number}",
            "donor": f"d{number // 2}",
            "condition": ["unstim", "stim"][is_on],
            "kind": kinds,
        }
        parts.append(
            anndata.AnnData(
                np.c_[types, states] + rng.normal(0, 0.3, (1_500, 6)), obs=pd.DataFrame(obs).rename(index=str)
            )
        )
    adata = anndata.concat(parts, index_unique="-")
    adata.var = pd.DataFrame(
        {"marker_class": ["type"] * 4 + ["state"] * 2}, ["CD3", "CD19", "CD4", "CD27", "IL2", "pS6"]
    )
    ch.tl.rhlc(adata)
    return adata


def clusters_of(cells, kinds):
    return set(cells.obs["rhlc"][cells.obs["kind"].isin(kinds)].value_counts().loc[lambda n: n > 100].index)


def test_state_finds_a_tail_by_its_share_and_a_shift_by_its_median(cells):
    table = ch.get.differential_state(cells, "kind", "condition", paired="donor", thresholds={"IL2": 2, "pS6": 0.2})
    hits = set(table.loc[table["fdr"] < 0.01, ["cluster", "marker", "statistic"]].itertuples(index=False))
    assert hits == {("0", "IL2", "positive")} | {
        (kind, "pS6", how) for kind in "4567" for how in ("median", "positive")
    }
    rows, own = table.set_index(["cluster", "marker", "statistic"]), cells[cells.obs["condition"] == "stim"]
    values = own.to_df().groupby([own.obs["kind"], own.obs["sample"]], observed=True)
    assert rows.at[("4", "pS6", "median"), "value"] == pytest.approx(values["pS6"].median()[4].mean())
    assert rows.at[("4", "pS6", "median"), "effect"] == pytest.approx(0.4, abs=0.06)
    assert rows.at[("0", "IL2", "positive"), "value"] == pytest.approx(
        values["IL2"].agg(lambda x: (x > 2).mean())[0].mean(), abs=1e-3
    )
    assert table.attrs["model"] == "stim (6) against unstim (6), within each donor."


@pytest.mark.parametrize("key", ["rhlc", "kind"])
def test_a_change_in_a_lineage_is_reported_once(cells, key):
    first, second = (
        clusters_of(cells, kinds) if key == "rhlc" else set(map(str, kinds)) for kinds in ([0, 1, 2, 3], [4, 5, 6, 7])
    )
    table = ch.get.differential_abundance(cells, key, "condition", tree=True)
    hits = table[table["fdr"] < 0.05].sort_values("log2_fold_change")
    assert [set(name.split(" + ")) for name in hits["cluster"]] == [first, second]
    assert hits.iloc[0][["of_parent", "of_parent_reference"]].tolist() == pytest.approx([1 / 3, 1 / 2], abs=0.02)
    states = ch.get.differential_state(cells, key, "condition", tree=True, markers="pS6", thresholds={"pS6": 0.2})
    assert [set(name.split(" + ")) for name in states["cluster"][states["fdr"] < 0.01]] == [second, second]


def test_a_cluster_that_goes_against_its_lineage_is_not_hidden_in_it():
    rng, changes = np.random.default_rng(0), np.array([3, 3, 3, 0.3, 1, 1, 1, 1])
    shares = (
        [1, 1, 1, 0.2, 30, 30, 30, 30]
        * np.where(np.arange(10)[:, None] < 5, 1, changes)
        * rng.lognormal(0, 0.1, (10, 8))
    )
    counts = from_counts(
        rng.multinomial(50_000, shares / shares.sum(axis=1, keepdims=True)), condition=list("aaaaabbbbb")
    )
    places = np.array([0, 1, 5, 6, 50, 51, 55, 56.0])[counts.obs["cluster"].cat.codes, None]
    table = abundance(anndata.AnnData(places, obs=counts.obs), tree=True)
    large = table[(table["fdr"] < 0.01) & (table["log2_fold_change"].abs() > 0.5)]
    assert np.sign(large["log2_fold_change"]).to_dict() == {"0 + 1": 1, "2": 1, "3": -1}


def test_a_change_in_part_of_a_cluster_is_reported_there(cells):
    adata = cells[cells.obs["condition"] == "unstim"].copy()
    adata.obs["condition"] = np.where(adata.obs["donor"].isin(["d0", "d1", "d2"]), "ctrl", "treated")
    ch.tl.recut(adata, n_clusters=2)
    is_lost = (adata.obs["kind"] == 5) & (adata.obs["condition"] == "treated") & (np.arange(adata.n_obs) % 4 > 0)
    adata = adata[~is_lost].copy()
    table = ch.get.differential_abundance(adata, "rhlc", "condition", tree=True)
    top = table.iloc[0]
    assert (top["level"], top["log2_fold_change"]) == ("part", pytest.approx(-1.9, abs=0.3))
    assert adata.obs["kind"][adata.obs["rhlc_leaf"].isin(map(int, top["leaves"].split()))].mode()[0] == 5
    assert ch.pl.hits(adata, table).axes[0].collections[0].get_offsets()[:, 1].min() == pytest.approx(3.5, abs=1)
    assert any(top["description"] in label.get_text() for label in ch.pl.tree_effects(adata, table).get_yticklabels())


def test_the_plots_show_the_table(cells):
    table = ch.get.differential_state(cells, "kind", "condition", paired="donor")
    medians = table[table["statistic"] == "median"]
    points = ch.pl.volcano(cells, table).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([medians["effect"], -np.log10(medians["p"])]))
    heat = ch.pl.effects(cells, table).axes[0]
    np.testing.assert_allclose(heat.images[0].get_array(), medians.pivot_table("effect", "cluster", "marker"))
    assert len(heat.collections[0].get_offsets()) == (medians["fdr"] < 0.05).sum()
    panel = ch.pl.hits(cells, medians, n=1).axes[0]
    assert np.mean([line.get_ydata() for line in panel.lines], axis=0) == pytest.approx(
        medians.iloc[0][["value_reference", "value"]].tolist()
    )


@pytest.mark.usefixtures("without_pictures")
def test_a_run_reads_its_design_from_the_sheet_and_a_sketch_gives_the_same(cells, tmp_path):
    files = ch.io.write_fcs(cells, tmp_path / "in", obs=[])
    sheet = (
        cells.obs.groupby("sample", observed=True)[["donor", "condition"]].first().loc[[file.stem for file in files]]
    )
    sheet.rename(columns={"donor": "Patient ID", "condition": "Group"}).to_csv(
        tmp_path / "sheet.csv", index_label="file"
    )
    results = ch.workflow.run(tmp_path / "in", samples=tmp_path / "sheet.csv", out=tmp_path / "out")
    assert results.record.choices["Comparison"] == "stim (6) against unstim (6), within each Patient ID."
    direct = ch.get.differential_state(results.cells, "rhlc", "Group", paired="Patient ID")
    saved = pd.read_csv(tmp_path / "out/differential_state.csv", dtype={"cluster": str})
    keys = ["cluster", "marker", "statistic"]
    np.testing.assert_allclose(
        *(each.sort_values(keys)[["effect", "p"]] for each in (saved, direct)), rtol=1e-3, atol=1e-6
    )
    assert list(results.tables["medians_by_sample"].columns[:3]) == ["Patient ID", "Group", "n_cells"]
    sketched = ch.workflow.apply(
        results.model, tmp_path / "in", samples=tmp_path / "sheet.csv", out=tmp_path / "more", sketch_cells=100
    )
    again = sketched.tables["differential_state"]
    np.testing.assert_allclose(*(each.sort_values(keys)["value"] for each in (again, direct)), atol=0.02)


@pytest.mark.parametrize(
    ("name", "lineage", "marker", "fdr"),
    [("bcrxl", "B cells", "pS6", 0.01), ("aurora_tcells", "CD4 T cells", "TNFa", 0.05)],
)
@pytest.mark.usefixtures("without_pictures")
def test_known_responses_are_found_with_nothing_but_the_sheet(data_dir, tmp_path, name, lineage, marker, fdr):
    folder = data_dir / "studies" / name
    tables = ch.workflow.run(folder, samples=folder / "samples.csv", out=tmp_path / "out").tables
    hits = tables["differential_state"].query(f"marker == '{marker}' and effect > 0 and fdr < {fdr}")
    assert lineage in set(tables["clusters"]["suggestion"][hits["cluster"]])


@pytest.mark.parametrize(
    ("heading", "is_quantity"),
    [
        *((name, True) for name in ("patient_age", "Donor age", "platelets", "parasite_load", "truncal_fat")),
        *((name, False) for name in ("batch", "StainingBatch", "BatchID", "plate_no", "run date", "Patient ID")),
    ],
)
def test_numbers_are_quantities_unless_they_number_batches_or_donors(heading, is_quantity):
    adata, samples = ch.datasets.marrow_simulated(2_400), np.arange(2_400) % 12
    values = np.array([30, 41, 41, 52, 52, 30, 63, 63, 35, 35, 47, 58])[samples]
    adata.obs = adata.obs.assign(sample=samples.astype(str), condition=np.where(samples % 2, "treated", "ctrl"))
    adata.obs[heading], adata.obs["plain"] = values, values if is_quantity else values.astype(str)
    found, expected = (
        ch.get.differential_abundance(adata, "gate", "condition", covariates=[name]) for name in (heading, "plain")
    )
    np.testing.assert_allclose(found["p_value"], expected["p_value"])
