"""The compiled statistics of a cluster against numpy's."""

import numpy as np
import pytest

from cytohebb.core import algebra
from cytohebb.core.rhlc import cloud as clouds


@pytest.fixture(params=[(17, 1), (100, 5), (1024, 16), (2500, 37)], ids=str)
def case(request):
    (n_cells, n_markers), rng = request.param, np.random.default_rng(0)
    mixing = rng.normal(size=(n_markers, n_markers)) * 0.7 ** np.arange(n_markers)[:, None]
    points = (rng.normal(size=(2 * n_cells, n_markers)) @ (mixing + 0.2 * np.eye(n_markers)) + 50).astype("f4")
    rows = rng.permutation(2 * n_cells)[:n_cells].astype("i4")
    return points, rows, points[rows].astype("f8"), clouds.cloud_of(points, rows)


def test_centre_covariance_and_padding(case):
    _, rows, cells, cloud = case
    np.testing.assert_allclose(cloud.centre, cells.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(cloud.covariance, np.cov(cells.T, bias=True), atol=1e-4)
    np.testing.assert_allclose(cloud.markers[:, : len(rows)].T, cells - cells.mean(axis=0), atol=1e-4)
    assert not cloud.markers[:, len(rows) :].any()


def test_inverse_and_axes(case):
    covariance = case[3].covariance
    np.testing.assert_allclose(algebra.invert(covariance.copy()), np.linalg.inv(covariance), rtol=1e-6, atol=1e-9)
    left = covariance.copy()
    for expected in np.linalg.eigh(covariance)[1].T[::-1][:3]:
        algebra.flatten(left, axis := algebra.widest_axis(left))
        assert abs(axis @ expected) > 0.999


def test_contrast_and_division(case):
    points, rows, cells, cloud = case
    direction = algebra.normalise(np.arange(cells.shape[1]) % 3 + 0.5)
    above = cells @ direction > (threshold := (cells @ direction).mean() + 0.1)
    low, high = clouds.divide(points, rows, direction, threshold)
    assert (list(low), list(high)) == (list(rows[~above]), list(rows[above]))

    contrast = clouds.contrast_of(cloud, np.pad(above, (0, cloud.markers.shape[1] - len(rows))).astype("f4"))
    difference = cells[above].mean(axis=0) - cells[~above].mean(axis=0)
    square_z = difference**2 / (cells.var(axis=0) * (1 / above.sum() + 1 / (~above).sum()))
    np.testing.assert_allclose(contrast.differences, difference * (1 - 3.5**2 / square_z).clip(0), atol=1e-3)
    np.testing.assert_allclose(
        contrast.variances, (cells[above].var(axis=0) + cells[~above].var(axis=0)) / 2, atol=1e-3
    )
    assert contrast.share == pytest.approx(above.mean())
