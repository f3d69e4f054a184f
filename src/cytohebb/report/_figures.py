"""The report's images."""

import base64
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..pl._style import shorten

_DPI = 130
_PAGE_DPI = 100


class Image(NamedTuple):
    """A PNG as a data URL, and its width on the page."""

    url: str
    width: int


def image(drawn: Any) -> Image:
    """Save and close the figure of these axes, or this figure."""
    import matplotlib.pyplot as plt

    figure, png = drawn.figure.figure, BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    plt.close(figure)
    return Image(
        f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}", round(figure.get_figwidth() * _PAGE_DPI)
    )


def draw_map(points: Any, labels: pd.Series, colors: dict[str, str], *, numbered: bool) -> Any:
    """Draw the t-SNE, coloured by labels."""
    import matplotlib.pyplot as plt

    ax = plt.subplots(figsize=(5.3, 5.3), layout="constrained")[1]
    ax.scatter(points[:, 0], points[:, 1], c=list(labels.fillna("unassigned").map(colors)), s=6, linewidth=0)
    ax.set_axis_off()
    ax.set_title(str(labels.name), fontsize=10, parse_math=False)
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
    for name in sorted(set(labels) - {"unassigned"}) if numbered else ():
        # Beside the cell nearest to the median, which may itself lie between two islands
        own = points[labels == name]
        x, y = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        style = {"textcoords": "offset points", "fontsize": 8, "bbox": box, "parse_math": False}
        ax.annotate(shorten(name), (x, y), (4, 4), **style)  # type: ignore[arg-type]
    return ax
