# ---
# jupyter:
#   jupytext:
#     text_representation:
#       extension: .py
#       format_name: percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Cluster shape bias: the experiments of Lorimer et al. (2016)
#
# "Nonparametric clustering approach towards big data" argues that PhenoGraph and t-SNE break up concave populations and
# that RHLC does not. This tutorial repeats its experiments, and ends in a list of claims and measurements. Run it as a
# script, or make it a notebook with `jupytext --to ipynb lorimer.py`.
#
# The rings and shapes are **simulated** after the paper's description, and our RHLC is a reconstruction, so a
# disagreement may lie in either. The paper puts no number on success. Here it is an unweighted F of 0.9, and a "wide
# range" is half of the values of k or more.

# %%
import os
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc

import cytohebb as ch

# A folder with one FCS file per manual gate of the bone marrow of Bendall et al. (2011). Without it, a simulated one.
FOLDER = os.environ.get("CYTOHEBB_MARROW")
MARKERS = ["CD45", "CD45RA", "CD19", "CD11b", "CD4", "CD8", "CD34", "CD20", "CD33", "CD123", "CD38", "CD90"]
CD3 = "110_114-CD3" if FOLDER else "CD3"  # the real files have five CD3 channels
N_CELLS = int(os.environ.get("CYTOHEBB_TUTORIAL_CELLS", 12_000))
KS = [10, 20, 40, 63, 100, 160, 320]
SUCCESS = 0.9
METHODS = {
    "PhenoGraph": ("phenograph", {}),
    "RHLC components": ("rhlc", {"readout": "components"}),  # the paper's read-out
    "RHLC valleys": ("rhlc", {"readout": "valleys"}),  # our default
}
claims = []


def cluster(adata, name, **options):
    method, own_options = METHODS[name]
    getattr(ch.tl, method)(adata, key_added=name, **own_options, **options)


def compare(adata, data_name):
    """Draw F against k for each method, over its clusters in the plane at its best k, and judge the paper's claims."""
    _, axes = plt.subplots(2, len(METHODS), figsize=(12, 7.5), layout="constrained")
    tables = {}
    for (name, (method, options)), (above, below) in zip(METHODS.items(), axes.T, strict=True):
        tables[name] = table = ch.tl.sweep(adata, "gate", method, {"k": KS}, **options)
        ch.pl.sweep(table, ax=above).set_title(name)
        f = table.set_index("k")["unweighted_f"]
        cluster(adata, name, k=f.idxmax())
        title = f"k = {f.idxmax()}, F = {f.max():.2f}"
        sc.pl.embedding(adata, "plane", color=name, title=title, legend_loc=None, frameon=False, ax=below, show=False)

        good = f.index[f >= SUCCESS].tolist()
        measured = f"best: {title}; succeeds at {f'k = {good}' if good else 'no k'}"
        if method == "phenograph":
            claims.append((f"{data_name}: {name} fails at every k", measured, not good))
        else:
            claims.append((f"{data_name}: {name} succeeds over a wide range of k", measured, 2 * len(good) >= len(KS)))
    plt.show()
    return tables


# %% [markdown]
# ## Two rings (figures 1 and 2)
#
# The rings have equal density, with a band of sparse noise between them that the scores leave out. A dashed line is
# the score of putting all points in one cluster. `ch.tl.sweep` searches for neighbours once, at k = 320.

# %%
rings = ch.datasets.rings(N_CELLS * 2 // 3)
ring_tables = compare(rings, "Rings")

# %% [markdown]
# Is it the learning that parts the rings? Without it, the strong links are simply the short ones, and they cross the
# noise.

# %%
by_epochs = ch.tl.sweep(rings, "gate", "rhlc", {"n_epochs": [0, 4]}, k=63, readout="components")
without, with_learning = by_epochs["unweighted_f"]
measured = f"at k = 63, F is {with_learning:.2f} with learning and {without:.2f} without"
claims.append(("Rings: RHLC components succeeds by its learning", measured, without < SUCCESS <= with_learning))

# %% [markdown]
# ## Eight shapes in eight dimensions (figures 3 and 4)
#
# The paper's equation 2 lifts a plane into eight dimensions. The methods see only those, and we draw their clusters in
# the plane.

# %%
shapes = ch.datasets.shapes(N_CELLS, n_dims=8)
shape_tables = compare(shapes, "Shapes")

weighted = shape_tables["PhenoGraph"]["weighted_f"]
measured = ", ".join(f"{f:.2f}" for f in weighted)
claims.append(("Shapes: PhenoGraph's weighted F rises with k", measured, weighted.is_monotonic_increasing))

# %% [markdown]
# The paper's RHLC has one distance scale for all points, and "struggles to cluster the lowest density cluster". We look
# at the paper's example of k = 63.

# %%
cluster(shapes, "RHLC components", k=63)
ch.tl.fmeasure(shapes, "gate", "RHLC components")
per_shape = shapes.uns["fmeasure"]["gates"].set_index("gate")["f"]
sparse_f, other_f = per_shape["sparse patch"], per_shape.drop("sparse patch").median()
measured = f"at k = 63 its F is {sparse_f:.2f}, and the median of the others {other_f:.2f}"
claims.append(("Shapes: RHLC components struggles with the sparsest shape", measured, sparse_f < min(SUCCESS, other_f)))
per_shape.round(2)

# %% [markdown]
# ## t-SNE of the shapes
#
# t-SNE began from random places when the paper was written, so that is the start on which we judge its claims. Our
# default, the principal components, is shown too. To count tears, DBSCAN joins points that are within a fiftieth of the
# map's width of each other. A shape is torn if no such island holds 90% of it.

# %%
_, axes = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
sc.pl.embedding(shapes, "plane", color="gate", title="The plane", frameon=False, ax=axes[0], show=False)
in_one_piece = pd.DataFrame()
for init, ax in zip(["random", "pca"], axes[1:], strict=True):
    ch.tl.tsne(shapes, init=init)
    sc.pl.tsne(shapes, color="gate", title=f"t-SNE, init={init!r}", legend_loc=None, frameon=False, ax=ax, show=False)
    in_shapes = shapes[shapes.obs["gate"].notna()]  # noise could bridge a tear
    islands = ch.tl.dbscan(in_shapes, use_rep="X_tsne", eps=np.ptp(shapes.obsm["X_tsne"]) / 50, copy=True).obs
    in_one_piece[init] = pd.crosstab(islands["gate"], islands["dbscan"], normalize="index").max(axis=1)
plt.show()

is_convex = in_one_piece.index.isin(["disc", "dense spot", "sparse patch"])
convex, concave = in_one_piece[is_convex] < SUCCESS, in_one_piece[~is_convex] < SUCCESS
for claim, torn, agrees in [
    ("t-SNE keeps the convex shapes whole", convex, not convex["random"].any()),
    ("t-SNE tears most concave shapes apart", concave, concave["random"].mean() > 0.5),
]:
    claims.append((claim, f"{torn['random'].sum()} of {len(torn)} torn; {torn['pca'].sum()} from a PCA start", agrees))
in_one_piece.round(2)

# %% [markdown]
# ## Bone marrow (section 5)
#
# The paper finds that RHLC merges some large populations that both the gates and PhenoGraph split. Here a gate is large
# if it has 2% of the gated cells, and two gates are merged if they have the same best cluster.

# %%
marrow = ch.io.read_gated_fcs(FOLDER) if FOLDER else ch.datasets.marrow_simulated(N_CELLS * 5 // 2)
marrow_name = "Real marrow" if FOLDER else "Simulated marrow"
print(f"{marrow_name}: {marrow.n_obs:,} cells")
ch.pp.arcsinh(marrow, cofactor=5)
ch.pp.neighbors(marrow, markers=[*MARKERS, CD3])
for name in METHODS:
    cluster(marrow, name)
ch.pl.fmeasure(marrow, "gate", list(METHODS)).figure.suptitle(marrow_name)
plt.show()

gates = marrow.uns["fmeasure"]["gates"]
large = gates[gates["n_cells"] >= 0.02 * marrow.obs["gate"].count()]
best = large.pivot(index="gate", columns="clustering", values="best_cluster")
split = [(a, b) for a, b in combinations(best.index, 2) if best.at[a, "PhenoGraph"] != best.at[b, "PhenoGraph"]]
for name in ["RHLC components", "RHLC valleys"]:
    merged = [(a, b) for a, b in split if best.at[a, name] == best.at[b, name] != "unassigned"]
    measured = f"merges {len(merged)} of {len(split)} such pairs"
    claims.append((f"{marrow_name}: {name} merges large gates that PhenoGraph splits", measured, bool(merged)))

# %% [markdown]
# ## The paper's claims and our measurements

# %%
for claim, measured, agrees in claims:
    print(f"{'agrees' if agrees else 'DIFFERS':9}{claim}\n{'':9}{measured}")
