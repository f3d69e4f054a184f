"""Colours that are related within a lineage, and as distinct as their number allows, also to the colour-blind."""

import colorsys
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

# Six of Okabe and Ito's colours, without their yellow, and two of Paul Tol's
_FAMILIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
N_FAMILIES = len(_FAMILIES)
_HUE_SHIFTS, _LIGHTNESSES, _SATURATIONS = np.linspace(-0.045, 0.045, 5), np.linspace(0.24, 0.72, 9), (0.45, 0.85)
_LUMINANCE, _MOST_LUMINANCE = np.array([0.2126, 0.7152, 0.0722]), 0.47  # a contrast of 2 against white


def _linear(colors: np.ndarray) -> np.ndarray:
    return np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)


def _as_seen(colors: np.ndarray) -> np.ndarray:
    """Return lightness, blue against yellow, and red against green, which counts least since many cannot see it."""
    red, green, blue = np.cbrt(_linear(colors)).T
    return np.c_[np.cbrt(_linear(colors) @ _LUMINANCE), 0.4 * (blue - (red + green) / 2), 0.2 * (red - green)]


@cache
def _shades(family: int) -> np.ndarray:
    """Return the family's own colour, and then the others of nearly its hue."""
    own = np.array(list(bytes.fromhex(_FAMILIES[family][1:]))) / 255
    hue = colorsys.rgb_to_hls(*own)[0]
    shades = np.array(
        [colorsys.hls_to_rgb(hue + shift, *rest) for shift, *rest in product(_HUE_SHIFTS, _LIGHTNESSES, _SATURATIONS)]
    )
    return np.vstack([own, shades[_linear(shades) @ _LUMINANCE < _MOST_LUMINANCE]])


def related_colors(lineages: Sequence[int]) -> list[str]:
    """Give each group, in turn, the shade of its lineage that is least like any colour given so far."""
    families = {lineage: place % N_FAMILIES for place, lineage in enumerate(dict.fromkeys(lineages))}
    firsts = {family: _shades(family)[0] for family in families.values()}
    taken, colors = list(firsts.values()), []
    for lineage in lineages:
        if (color := firsts.pop(families[lineage], None)) is None:
            shades = _shades(families[lineage])
            gaps = np.square(_as_seen(shades)[:, None] - _as_seen(np.array(taken))).sum(axis=2)
            taken.append(color := shades[(1 / (gaps + 1e-4) ** 2).sum(axis=1).argmin()])
        colors.append(f"#{bytes(np.rint(255 * color).astype(np.uint8)).hex()}")
    return colors
