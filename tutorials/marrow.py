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
# # Bone marrow: from raw counts to scored clusters
#
# This tutorial clusters a mass cytometry sample with RHLC and PhenoGraph and scores both against the gates. Run it as a
# script, or make it a notebook with `jupytext --to ipynb marrow.py`.
#
# It uses a **simulated** marrow. For your own data, set `FOLDER` to a folder with one FCS file per manual gate, and
# `MARKERS` to the markers that you gated on. CD3 joins them below.

# %%
import os

import scanpy as sc

import cytohebb as ch

FOLDER = os.environ.get("CYTOHEBB_MARROW")  # for example "marrow/"
MARKERS = ["CD45", "CD45RA", "CD19", "CD11b", "CD4", "CD8", "CD34", "CD20", "CD33", "CD123", "CD38", "CD90"]
N_SIMULATED = int(os.environ.get("CYTOHEBB_TUTORIAL_CELLS", 30_000))

# %% [markdown]
# ## Read the cells
#
# Rows are events and columns are channels. `read_gated_fcs` names each gate after the part of its file name that
# differs from the others.

# %%
adata = ch.io.read_gated_fcs(FOLDER) if FOLDER else ch.datasets.marrow_simulated(N_SIMULATED)
adata.obs["gate"].value_counts(dropna=False)

# %% [markdown]
# ## Transform, and find neighbours
#
# Raw counts span orders of magnitude, so the brightest markers would decide every distance. The arcsinh evens them out.
# A cofactor of 5 is usual for mass cytometry. The counts stay in `layers["raw"]`.
#
# Name markers as you say them: "CD45" finds a channel called "115-CD45", and never CD45RA. A name that fits several
# channels is refused. The marrow of Bendall et al. (2011) has five for CD3, so there we give the full name of one.

# %%
cd3 = "110_114-CD3" if "110_114-CD3" in adata.var_names else "CD3"
ch.pp.arcsinh(adata, cofactor=5)
ch.pp.neighbors(adata, markers=[*MARKERS, cd3])

# %% [markdown]
# ## Cluster
#
# Both methods start from the graph that was just built. Neither sees the gates.

# %%
ch.tl.rhlc(adata)
ch.tl.phenograph(adata)
adata.obs[["rhlc", "phenograph"]].nunique()

# %% [markdown]
# ## Score against the gates
#
# A gate's F is the harmonic mean of precision and recall for the cluster that fits it best. Unweighted F counts all
# gates alike, weighted F counts them by size, and matched F lets each cluster serve one gate only.

# %%
ax = ch.pl.fmeasure(adata, truth="gate", clusters=["rhlc", "phenograph"])
adata.uns["fmeasure"]["summary"]

# %% [markdown]
# The worst gates show how a method departs from the gating. Low precision means that the gate shares its cluster with
# others, and low recall that it is split. In the simulated marrow the myeloid progenitors and the three monocyte gates
# are cuts through one continuum, so the data have no border there for a method to find.

# %%
adata.uns["fmeasure"]["gates"].sort_values("f").groupby("clustering").head(4)

# %% [markdown]
# ## Go on in scanpy
#
# The graph and the labels are where scanpy expects them. `adata.write_h5ad("marrow.h5ad")` saves them with the scores.

# %%
sc.tl.umap(adata)
sc.pl.umap(adata, color=["gate", "rhlc", "phenograph"], ncols=1)
