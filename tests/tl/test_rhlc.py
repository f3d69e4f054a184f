import anndata
import numpy as np
import pytest
from anndata import AnnData
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch


def labels_of(values, **options):
    return ch.tl.rhlc(AnnData(np.asarray(values)), copy=True, **options).obs["rhlc"]


def scores(values, truth, **options):
    adata = AnnData(values, obs={"gate": truth})
    ch.tl.rhlc(adata, **options)
    ch.tl.fmeasure(adata, "gate", "rhlc")
    return adata.uns["fmeasure"]["summary"].loc["rhlc"]


@pytest.fixture(scope="module")
def marrow():
    adata = ch.datasets.marrow_simulated(n_cells=25_000)
    ch.pp.arcsinh(adata)
    ch.tl.rhlc(adata)
    return adata


@pytest.mark.parametrize("name", ["rings", "shapes_8d"])
@pytest.mark.parametrize("k", [15, 30, 63, 100])
def test_the_papers_shapes(data_dir, name, k):
    data = np.load(data_dir / "shapes" / f"{name}.npz")
    assert scores(data["X"], data["labels"], k=k)[["unweighted_f", "weighted_f"]].min() >= 0.95


def test_real_gates(data_dir):
    paths = [*data_dir.glob("gated/*.npz"), *data_dir.glob("whole/*.npz")]
    sets = {path.stem: np.load(path) for path in paths if path.stem != "nilsson_rare"}
    found = {name: scores(data["X"], data["labels"])["unweighted_f"] for name, data in sets.items()}
    assert len(found) == 11
    assert found["marrow"] >= 0.68
    assert np.mean(list(found.values())) >= 0.695


@pytest.mark.parametrize("noise", ["normal", "exponential"])
def test_noise_markers_do_not_hide_real_gates(data_dir, noise):
    data = np.load(data_dir / "gated" / "tcells.npz")
    values, truth = data["X"], data["labels"]
    added = getattr(np.random.default_rng(0), noise)(size=(len(values), 15)) * np.median(values.std(axis=0))
    assert scores(np.c_[values, added], truth)["unweighted_f"] > scores(values, truth)["unweighted_f"] - 0.03


@pytest.mark.parametrize("n_others", [0, 10, 60])
def test_a_valley_in_one_marker_does_not_depend_on_the_number_of_others(n_others):
    values = np.random.default_rng(0).normal(size=(8000, 2 + n_others))
    values[:3000, 0] += 4.5
    labels = labels_of(values)
    assert labels.nunique() == 2
    assert np.mean((labels == "1") == (np.arange(8000) < 3000)) > 0.98


def test_generated_shapes():
    adata = ch.datasets.shapes()
    assert scores(adata.X, adata.obs["gate"].to_numpy())["unweighted_f"] >= 0.95


def test_synchrony_separates_curved_shapes_in_noise_where_density_cannot():
    plane, truth = make_moons(3000, random_state=0)
    values = np.c_[2 * plane, np.zeros((3000, 20))] + np.random.default_rng(0).normal(0, 0.2, (3000, 22))
    assert adjusted_rand_score(truth, labels_of(values)) > 0.95
    assert adjusted_rand_score(truth, labels_of(values, n_epochs=0)) < 0.5


def test_a_curve_one_cell_thick_does_not_break_at_chance_gaps():
    def n_pieces(seed):
        along = np.random.default_rng(seed).uniform(0, 10, 1500)
        return labels_of(np.c_[along, 0.6 * np.sin(along)], resolution=1e-9).nunique()

    assert sum(n_pieces(seed) == 1 for seed in range(30)) >= 29


BLOBS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "cube": lambda rng, shape: rng.random(shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 0.7, shape),
    "clipped": lambda rng, shape: rng.normal(0.5, 1, shape).clip(0),
    "counts": lambda rng, shape: np.arcsinh(rng.negative_binomial(1, 0.25, shape) / 5),
    "scaled counts": lambda rng, shape: np.arcsinh(rng.poisson(1.5, shape) * rng.uniform(1, 1.15, (shape[0], 1)) / 5),
    "saturated": lambda rng, shape: rng.normal(size=shape).clip(max=1.8),
}


@pytest.mark.parametrize("blob", BLOBS)
@pytest.mark.parametrize("shape", [(1000, 2), (1000, 40), (8000, 5), (60_000, 2)])
def test_nothing_from_nothing(blob, shape):
    assert labels_of(BLOBS[blob](np.random.default_rng(0), shape)).nunique() == 1


@pytest.mark.parametrize("n_markers", [13, 40])
def test_fifty_cells_among_a_hundred_thousand(n_markers):
    rng = np.random.default_rng(1)
    values, direction = rng.normal(size=(100_000, n_markers)), rng.normal(size=n_markers)
    values[:50] += 7 * direction / np.linalg.norm(direction)
    labels = labels_of(values)
    assert labels.nunique() == 2
    assert 2 * (labels[:50] == "1").sum() / (50 + (labels == "1").sum()) >= 0.9


def test_same_labels_at_any_thread_count_and_nearly_in_any_row_order(marrow):
    assert labels_of(marrow.X, n_jobs=1).equals(labels_of(marrow.X, n_jobs=3))
    order = np.random.default_rng(0).permutation(marrow.n_obs)
    assert adjusted_rand_score(marrow.obs["rhlc"].iloc[order], labels_of(marrow.X[order], random_state=1)) >= 0.95


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_units_and_a_wild_event_do_not_matter(unit):
    values = np.random.default_rng(0).normal(size=(6000, 6))
    values[:3000, 0] += 4
    truth = values[:, 0] > 2
    values[0] = 1e6
    assert adjusted_rand_score(truth[1:], labels_of((values * unit).astype("f4"))[1:]) > 0.85


@pytest.mark.parametrize("readout", ["valleys", "components"])
@pytest.mark.parametrize("sizes", [[200], [700, 300], [40, 40, 40]])
def test_identical_cells_stay_together(readout, sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    assert adjusted_rand_score(truth, labels_of(np.eye(3)[truth], readout=readout)) == 1


@pytest.mark.parametrize(("n_cells", "k"), [(2, 1), (5, 4), (31, 30), (50, 2)])
def test_tiny_inputs_and_constant_channels(n_cells, k):
    values = np.c_[np.random.default_rng(0).normal(size=(n_cells, 4)), np.ones(n_cells)]
    assert set(labels_of(values, k=k)) == {"0"}


def test_learned_weights_are_symmetric_and_on_the_graph(marrow):
    before = marrow.X.copy()
    weights, distances = ch.tl.rhlc(marrow, copy=True).obsp["rhlc_connectivities"], marrow.obsp["distances"]
    assert not (weights != weights.T).nnz
    assert 0 < weights.data.min() < weights.data.max() <= 1
    assert weights.nnz >= distances.nnz
    assert weights.multiply(distances).nnz == distances.count_nonzero()
    np.testing.assert_array_equal(marrow.X, before)


def test_a_dozen_strays_are_no_cluster():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30_000, 8))
    values[:12] = rng.normal(4, 2.5, (12, 8))
    assert labels_of(values).nunique() == 1


def test_recut_equals_a_new_run_and_nests(marrow):
    coarser = None
    for resolution in (0.05, 0.3, 2):
        labels = ch.tl.recut(marrow, resolution=resolution, copy=True).obs["rhlc"]
        assert labels.equals(ch.tl.rhlc(marrow, resolution=resolution, copy=True).obs["rhlc"])
        if coarser is not None:
            assert labels.nunique() > coarser.nunique()
            assert (coarser.groupby(labels, observed=True).nunique() == 1).all()
        coarser = labels


def test_recut_gives_the_number_asked_for_after_reloading_and_subsetting(marrow, tmp_path):
    marrow.write_h5ad(tmp_path / "run.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "run.h5ad")
    for adata in (loaded, loaded[~loaded.obs["rhlc"].isin(["0", "2"])].copy()):
        for n_clusters in (1, 2, 7):
            ch.tl.recut(adata, n_clusters=n_clusters, key_added="coarse")
            assert adata.obs["coarse"].nunique() == n_clusters
        assert len(ch.pl.hierarchy(adata, key="coarse").get_yticks()) == 7


def test_hierarchy_plot_lists_every_cluster_with_its_size(marrow):
    drawn = {label.get_text() for label in ch.pl.hierarchy(marrow).get_yticklabels()}
    assert drawn == {f"{name} ({size:,})" for name, size in marrow.obs["rhlc"].value_counts().items()}


@pytest.mark.parametrize(
    ("tool", "options", "error", "message"),
    [
        (ch.tl.rhlc, {"readout": "paper"}, ValueError, "readout must be"),
        (ch.tl.rhlc, {"resolution": 9}, ValueError, "ends at resolution"),
        (ch.tl.rhlc, {"resolution": 2, "readout": "components"}, ValueError, "has no resolution"),
        (ch.tl.rhlc, {"neighbors_key": "nope"}, KeyError, "not a neighbour graph"),
        (ch.tl.recut, {}, ValueError, "either resolution or n_clusters"),
        (ch.tl.recut, {"n_clusters": 5000}, ValueError, "Ask for fewer"),
        (ch.tl.recut, {"n_clusters": 2, "key": "nope"}, KeyError, "no hierarchy"),
    ],
)
def test_bad_arguments(marrow, tool, options, error, message):
    with pytest.raises(error, match=message):
        tool(marrow, **options)


def test_the_papers_readout_leaves_no_hierarchy_behind():
    adata = AnnData(make_blobs(300, random_state=0)[0])
    ch.tl.rhlc(adata)
    ch.tl.rhlc(adata, readout="components")
    assert "rhlc_leaf" not in adata.obs
    with pytest.raises(KeyError, match="no hierarchy"):
        ch.tl.recut(adata, n_clusters=2)


@pytest.mark.parametrize("distance", [9, 15, 100])
def test_a_very_rare_population_is_found_however_far_it_lies(distance):
    values = np.random.default_rng(0).normal(size=(30_000, 8)).astype("f4")
    values[:15, 0] += distance
    ch.tl.rhlc(adata := AnnData(values))
    assert list(np.flatnonzero(adata.obs["rhlc"] != "0")) == list(range(15))


@pytest.mark.parametrize("n_rare", [12, 19, 25])
def test_a_small_population_beside_dense_ones_is_found_in_every_draw(n_rare):
    kinds = np.repeat([0, 1, 2], [380, 200, n_rare])
    for seed in range(12):
        counts = np.random.default_rng(seed).lognormal(np.log(2 + 298 * np.eye(3)[kinds]), 0.3)
        ch.tl.rhlc(adata := AnnData(np.arcsinh(counts / 5)))
        assert list(adata.obs["rhlc"].astype(int)) == list(kinds)
