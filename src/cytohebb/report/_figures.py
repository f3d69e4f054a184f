"""The report's images."""

import base64
from io import BytesIO
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from anndata import AnnData

import cytohebb as ch

_DPI = 130
_PAGE_DPI = 100
_MAP_CELLS = 3_000
_MAP_CELLS_PER_CLUSTER = 20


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


def embed(adata: AnnData, clusters: str, n_jobs: int | None) -> AnnData:
    """Return a t-SNE of a few thousand random cells, with some more of each cluster that would hardly show."""
    params = adata.uns[clusters]["params"]
    order = np.random.default_rng(params["random_state"]).permutation(adata.n_obs)
    labels = adata.obs[clusters].iloc[order]
    rank_in_cluster = labels.groupby(labels, observed=True).cumcount().to_numpy()
    rows = order[(np.arange(adata.n_obs) < _MAP_CELLS) | (rank_in_cluster < _MAP_CELLS_PER_CLUSTER)]
    shown = AnnData(adata[:, params["markers"]][rows].to_df(), obs=cast("pd.DataFrame", adata.obs).iloc[rows].copy())
    ch.tl.tsne(shown, markers=params["markers"], n_iter=500, random_state=params["random_state"], n_jobs=n_jobs)
    return shown


def draw_map(shown: AnnData, key: str, palette: list[str], *, numbered: bool) -> Any:
    """Draw the t-SNE, coloured by a column whose categories have these colours."""
    import matplotlib.pyplot as plt

    ax = plt.subplots(figsize=(5.3, 5.3), layout="constrained")[1]
    points, labels = np.asarray(shown.obsm["X_tsne"]), shown.obs[key]
    ax.scatter(points[:, 0], points[:, 1], c=np.array([*palette, "#d3d3d3"])[labels.cat.codes], s=6, linewidth=0)
    ax.set_axis_off()
    ax.set_title(key, fontsize=10, parse_math=False)
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
    for name in labels.cat.categories.drop("unassigned", errors="ignore") if numbered else ():
        # Beside the cell nearest to the median, which may itself lie between two islands
        own = points[labels == name]
        x, y = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        ax.annotate(name, (x, y), (4, 4), textcoords="offset points", fontsize=8, bbox=box)
    return ax
