import colorsys
from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from cytohebb.pl._palette import related_colors


def luminance(color):
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in to_rgb(color)]
    return np.dot(linear, [0.2126, 0.7152, 0.0722])


@pytest.mark.parametrize("n_colors", [1, 8, 40, 150])
def test_colours_differ_show_on_white_and_keep_their_lineages_hue(n_colors):
    lineages = np.random.default_rng(0).integers(8, size=n_colors).tolist()
    colors = related_colors(lineages)
    assert len(set(colors)) == n_colors
    assert min(1.05 / (luminance(color) + 0.05) for color in colors) > 2
    hues = [colorsys.rgb_to_hls(*to_rgb(color))[0] for color in colors]
    for a, b in combinations(range(n_colors), 2):
        assert lineages[a] != lineages[b] or abs((hues[a] - hues[b] + 0.5) % 1 - 0.5) < 0.1
