"""Draw the README's figure: ``python docs/figure.py``."""

from pathlib import Path

import matplotlib.pyplot as plt

import cytohebb as ch

METHODS = {"rhlc": "RHLC", "phenograph": "PhenoGraph"}

figure, panels = plt.subplot_mosaic(
    [[*METHODS, "gates"]], figsize=(12, 4.2), width_ratios=[1, 1, 1.25], layout="constrained"
)
rings, marrow = ch.datasets.rings(), ch.datasets.marrow_simulated()
ch.pp.arcsinh(marrow, cofactor=5)
for key, name in METHODS.items():
    for adata in (rings, marrow):
        getattr(ch.tl, key)(adata)
    clusters = rings.obs[key].cat
    panels[key].scatter(
        *rings.obsm["X_plane"].T, c=(2 * clusters.codes + clusters.codes // 10) % 20, s=3, cmap="tab20", vmin=0, vmax=19
    )
    panels[key].set(aspect=1, title=f"{name}: {len(clusters.categories)} clusters")
    panels[key].set_axis_off()
ch.pl.fmeasure(marrow, truth="gate", clusters=list(METHODS), ax=panels["gates"])
figure.savefig(Path(__file__).parent / "_static" / "overview.png", dpi=110)
