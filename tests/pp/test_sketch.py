import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, f1_score

import cytohebb as ch
from cytohebb.core.sketch import allot


@pytest.fixture(scope="module")
def cells():
    """Two populations with a shallow valley between them, and one of 0.01%."""
    rng = np.random.default_rng(0)
    kind = rng.permutation(np.repeat([0, 1, 2], [180_000, 119_970, 30]))
    values = rng.normal(size=(len(kind), 6)) + np.array([[0, 0], [3.5, 0], [0, 9]])[kind] @ np.eye(2, 6)
    obs = pd.DataFrame({"kind": kind, "sample": np.repeat(["a", "b"], [100_000, 200_000])})
    return AnnData(values.astype("f4"), obs=obs.set_axis(obs.index.astype(str)))


def test_a_sketch_of_one_percent_keeps_the_rare_population_and_the_valley(cells):
    sketch = ch.pp.sketch(cells, fraction=0.01, copy=True)
    assert sketch.n_obs == 3000
    ch.tl.rhlc(sketch)
    found = ch.tl.transfer(cells, sketch, "rhlc", copy=True).obs["rhlc"]
    assert f1_score(cells.obs["kind"] == 2, found == "2") > 0.9
    assert adjusted_rand_score(cells.obs["kind"], found) > 0.8  # the best possible border gives 0.85


def test_frequencies_of_a_sketch_estimate_those_of_all_cells(cells):
    sketch = ch.pp.sketch(cells, n=1500, by="sample", copy=True)
    assert sketch.obs["sample"].value_counts().to_dict() == {"a": 1500, "b": 1500}
    expected = pd.crosstab(cells.obs["sample"], cells.obs["kind"])
    np.testing.assert_allclose(ch.get.frequencies(sketch, "kind", counts=True), expected, rtol=0.05, atol=3)
    ch.pp.sketch(sketch, n=500)
    assert sketch.obs["sketch_weight"].sum() == pytest.approx(cells.n_obs, rel=0.1)


def test_the_seed_decides_and_threads_do_not(cells):
    some = cells[:70_000]
    a, b, c = (
        ch.pp.sketch(some, n=900, copy=True, n_jobs=n, random_state=s).obs_names for n, s in [(1, 0), (3, 0), (1, 1)]
    )
    assert list(a) == list(b) != list(c)
    assert a.is_unique


@pytest.mark.parametrize(("n_cells", "n"), [(1, 1), (10, 3), (40, 1), (40, 100)])
def test_few_cells(n_cells, n):
    adata = AnnData(np.random.default_rng(0).normal(size=(n_cells, 3)))
    ch.pp.sketch(adata, n=n)
    assert adata.n_obs == min(n, n_cells)
    assert adata.obs["sketch_weight"].sum() == pytest.approx(n_cells)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=40), st.floats(0, 1))
def test_the_allotment_is_exact_and_fits_each_stratum(sizes, share):
    sizes = np.array(sizes)
    counts = allot(sizes, n := max(1, int(share * sizes.sum())))
    assert counts.sum() == n
    assert ((counts >= 0) & (counts <= sizes)).all()
    assert (np.diff(counts[np.argsort(sizes)]) >= -1).all()
