"""RHLC on simulated values that pile up: zeros, ion counts and the top of a detector's scale."""

import numpy as np
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch


def clusters(values, cofactor=5):
    ch.tl.rhlc(adata := AnnData(np.arcsinh(values / cofactor).astype("f4")))
    return adata.obs["rhlc"]


def ion_counts(means, rng):
    return rng.poisson(means * rng.lognormal(0, 0.4, means.shape))


STORED_AS = {
    "whole": lambda counts, rng: counts,
    "randomised above zero": lambda counts, rng: np.where(counts > 0, counts - rng.random(counts.shape), 0),
    "randomised": lambda counts, rng: counts - rng.random(counts.shape),
    "drifting bead factor": lambda counts, rng: counts * np.linspace(1, 1.2, len(counts))[:, None],
    "bead factor by sample": lambda counts, rng: counts * rng.choice([0.92, 1, 1.07, 1.18], (len(counts), 1)),
}


@pytest.mark.parametrize("stored_as", STORED_AS)
@pytest.mark.parametrize(("background", "share"), [(0, 0.3), (0.3, 0.05), (1, 0.6)])
def test_cells_that_are_negative_for_one_marker_are_a_population(stored_as, background, share):
    rng = np.random.default_rng(0)
    negative = rng.random(10_000) < share
    means = np.tile([90.0] * 4 + [0.5] * 5, (len(negative), 1))
    means[negative, 0] = background
    assert adjusted_rand_score(negative, clusters(STORED_AS[stored_as](ion_counts(means, rng), rng))) > 0.99


@pytest.mark.parametrize("stored_as", STORED_AS)
@pytest.mark.parametrize(("n_markers", "background"), [(3, 1.5), (8, 0.4), (20, 1)])
def test_faint_background_splits_no_population(stored_as, n_markers, background):
    rng = np.random.default_rng(1)
    kinds = rng.choice(4, 25_000, p=[0.5, 0.25, 0.15, 0.1])
    means = np.where(np.arange(n_markers) % 4 == kinds[:, None], 120, background)
    labels = clusters(STORED_AS[stored_as](ion_counts(means, rng), rng))
    assert labels.nunique() == 4
    assert adjusted_rand_score(kinds, labels) > 0.99


@pytest.mark.parametrize("spillover", [0, 0.1, 0.25])
@pytest.mark.parametrize("brightness", [8e4, 1.4e5])
def test_saturated_events_stay_in_their_population(spillover, brightness):
    rng = np.random.default_rng(2)
    matrix = np.eye(6) + np.triu(rng.uniform(0, spillover, (6, 6)), 1)
    true = np.array([brightness, 2e4, 0, 5e3, 0, 0]) * rng.lognormal(0, 0.6, (30_000, 6))
    measured = (rng.poisson(true @ matrix / 10) * 10 + rng.normal(0, 40, true.shape)).clip(max=262_143)
    assert clusters(measured @ np.linalg.inv(matrix), cofactor=800).nunique() == 1


def test_a_population_that_is_all_off_the_scale_is_one():
    values = np.random.default_rng(3).lognormal(7, 0.5, (10_000, 5))
    values[:500, 0] = 262_143
    assert list(np.flatnonzero(clusters(values, cofactor=150) != "0")) == list(range(500))
