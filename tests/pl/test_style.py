import numpy as np

from cytohebb.pl._style import ticks_in_units


def test_an_axis_of_about_a_decade_has_round_ticks_that_are_spread_out():
    scale = (lambda x: np.arcsinh(x / 450), lambda x: 450 * np.sinh(x))
    places, labels, _ = ticks_in_units(scale, tuple(scale[0](np.array([2500, 90_000]))), 6)
    assert labels == ["5000", "20k", "50k"]
    np.testing.assert_allclose(places, np.arcsinh(np.array([5000, 20_000, 50_000]) / 450))
