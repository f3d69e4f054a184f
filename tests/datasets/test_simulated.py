import anndata as ad
import numpy as np
import pytest
from scipy import stats
from sklearn.neighbors import KDTree

import cytohebb as ch

every_generator = pytest.mark.parametrize(
    "generate", [ch.datasets.rings, ch.datasets.shapes, ch.datasets.marrow_simulated]
)


@every_generator
@pytest.mark.parametrize(("n_cells", "noise"), [(1, 0), (997, 0), (2_000, 0.25), (70_000, 0.01)])
def test_size_and_noise_are_as_asked(generate, n_cells, noise):
    adata = generate(n_cells, noise=noise)
    assert adata.n_obs == n_cells
    assert adata.obs["gate"].isna().sum() == n_cells * noise
    assert adata.X.dtype == np.float32


@every_generator
def test_the_seed_decides(generate):
    first, again, other = (generate(500, random_state=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.X, again.X)
    assert first.obs.equals(again.obs)
    assert not np.array_equal(first.X, other.X)


@every_generator
def test_any_slice_is_a_fair_sample(generate):
    gates = generate(8_000).obs["gate"]
    shares = gates.value_counts(normalize=True, sort=False).to_numpy()
    assert gates.iloc[:2_000].value_counts(normalize=True, sort=False).to_numpy() == pytest.approx(shares, abs=0.03)


@every_generator
def test_survives_saving(generate, tmp_path):
    adata = generate(200)
    adata.write_h5ad(tmp_path / "simulated.h5ad")
    assert ad.read_h5ad(tmp_path / "simulated.h5ad").obs["gate"].tolist() == adata.obs["gate"].tolist()


@every_generator
@pytest.mark.parametrize(("name", "value"), [("n_cells", 0), ("n_cells", 10.5), ("noise", 1), ("noise", np.nan)])
def test_bad_arguments(generate, name, value):
    with pytest.raises(ValueError, match=name):
        generate(**{name: value})


def test_rings_are_equally_dense_around_a_sparser_band():
    adata = ch.datasets.rings(100_000)
    radius = np.hypot(*adata.X.T)
    edges = np.arange(1, 3.3, 0.25)
    density = np.histogram(radius, edges)[0] / np.diff(edges**2)
    assert density / density.max() == pytest.approx([1, 1, 1, 1, 0.25, 1, 1, 1, 1], abs=0.05)
    assert radius[adata.obs["gate"] == "inner ring"].max() <= 2
    assert radius[adata.obs["gate"] == "outer ring"].min() >= 2.25


def test_shapes_are_apart_and_differ_in_density():
    adata = ch.datasets.shapes(noise=0)
    spacings = []
    for name in adata.obs["gate"].cat.categories:
        inside = (adata.obs["gate"] == name).to_numpy()
        tree = KDTree(adata.X[inside])
        assert tree.query(adata.X[~inside])[0].min() > 0.07
        spacings.append(np.median(tree.query(adata.X[inside], k=6)[0][:, -1]))
    assert len(spacings) == 8
    assert (max(spacings) / min(spacings)) ** 2 > 20
    assert np.abs(adata.X).max() <= 1


def test_lift_is_equation_2():
    flat, lifted = ch.datasets.shapes(500), ch.datasets.shapes(500, n_dims=8)
    np.testing.assert_array_equal(lifted.obsm["X_plane"], flat.X)
    x, y = flat.X.T
    expected = [x + y, x - y, x * x, y * y, x * y, x * x * y, x * y * y, x * x * x * y * y]
    np.testing.assert_allclose(lifted.X.T, expected, atol=1e-6)


def test_shapes_have_2_or_8_dimensions():
    with pytest.raises(ValueError, match="n_dims=3"):
        ch.datasets.shapes(n_dims=3)


@pytest.fixture(scope="module")
def marrow():
    return ch.datasets.marrow_simulated()


def test_marrow_counts_are_raw(marrow):
    assert marrow.X.min() == 0
    assert 0.15 < (marrow.X == 0).mean() < 0.5
    assert (stats.skew(marrow.X) > 0).all()
    assert len(np.unique(marrow.X, axis=0)) == marrow.n_obs


def test_marrow_markers_follow_the_lineages(marrow):
    medians = marrow.to_df().groupby(marrow.obs["gate"], observed=True).median()
    assert set(medians.index[medians["CD3"] > 5]) == {name for name in medians.index if name.endswith(" T")}
    assert medians.idxmax()[["CD20", "CD38", "CD90"]].tolist() == ["Mature B", "Plasma cell", "HSC"]


def test_marrow_continuum_has_no_jump_at_the_gates(marrow):
    path = marrow[marrow.obs["maturation"].notna()]
    assert path.obs["gate"].nunique() == 4
    steps = np.arcsinh(path.to_df() / 5).groupby(np.floor(path.obs["maturation"] * 20)).mean()
    assert len(steps) == 20
    assert steps["CD11b"].iloc[-1] - steps["CD11b"].iloc[0] > 3
    assert steps["CD34"].iloc[0] - steps["CD34"].iloc[-1] > 3
    assert steps.diff().abs().max(axis=None) < 1.3


def test_the_study_has_its_planted_differences():
    events = ch.datasets.study_simulated(40_003)
    assert events.n_obs == 40_003
    shares = (events.obs["gate"] == "NK").groupby([events.obs["donor"], events.obs["condition"]], observed=True).mean()
    assert (shares.unstack()["treated"] / shares.unstack()["control"]).between(1.3, 2.4).all()
    cells = events[events.obs["gate"] == "Mature B"]
    medians = cells.to_df()["pS6"].groupby(cells.obs["condition"], observed=True).median()
    assert medians["treated"] > 10 * medians["control"]
