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
# # t-SNE and DBSCAN: the experiments of Avella et al. (2021)
#
# "t-SNE & DBscan on structural complex datasets" clusters linked curves and binary data, as they are and after t-SNE.
# This tutorial repeats its experiments, and ends in a list of claims and measurements. Run it as a script, or make it
# a notebook with `jupytext --to ipynb avella.py`.
#
# All three sets are **simulated** after the paper's description, so its figures can only be matched roughly. Here an
# NMI agrees if it is within 0.1 of the paper's, and a range is wide if it covers a quarter of the grid. As in the
# paper, DBSCAN's best NMI is picked with the true labels, which flatters it. Our NMI counts each noise point as a
# cluster of its own, so a run that assigns nothing does not score 0.

# %%
import os
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc

import cytohebb as ch

N_CELLS = int(os.environ.get("CYTOHEBB_TUTORIAL_CELLS", 600))
TOLERANCE, WIDE = 0.1, 0.25
claims = []


def nmi(adata, key):
    ch.tl.fmeasure(adata, "gate", key)
    return adata.uns["fmeasure"]["summary"].at[key, "nmi"]


def best_run(table):
    return table.loc[table["nmi"].idxmax()]


def near_best(table):
    """Return the share of the runs whose NMI is within 0.02 of the best."""
    return (table["nmi"] >= table["nmi"].max() - 0.02).mean()


def first_neighbor_knee(adata, use_rep=None):
    """Return the unit in which the paper states eps: the knee of the sorted distances to the first neighbour."""
    distances = np.sort(ch.pp.neighbors(adata, k=1, use_rep=use_rep, copy=True).obsp["distances"].data)
    return distances[np.argmax(np.linspace(distances[0], distances[-1], len(distances)) - distances)]


def show(adata, table, use_rep=None):
    """Draw the t-SNE map, the k-distance curve and DBSCAN's NMI, as in the paper's figures 1 and 2."""
    _, axes = plt.subplots(1, 3, figsize=(15, 4.2), layout="constrained", width_ratios=[1, 1, 1.4])
    sc.pl.tsne(adata, color="gate", title="t-SNE, by true label", legend_loc=None, size=25, ax=axes[0], show=False)
    ch.pl.kdistance(adata, use_rep=use_rep, ax=axes[1])
    ch.pl.sweep(table, ax=axes[2]).set_title("DBSCAN on the map" if use_rep else "DBSCAN on the raw values")
    plt.show()


# %% [markdown]
# ## Three linked curves in five dimensions

# %%
knots = ch.datasets.knots(N_CELLS * 3 // 2)
ax = plt.figure(figsize=(5, 4.5), layout="constrained").add_subplot(projection="3d")
for curve in knots.obs["gate"].cat.categories:
    ax.scatter(*knots.X[knots.obs["gate"] == curve, :3].T, s=6)
ax.set_title("The first three dimensions")
plt.show()

# %% [markdown]
# The paper embeds the curves at perplexity 20. It runs DBSCAN on the raw values, and finds an NMI of 1 for
# `min_samples` from 1 to 8 and `eps` from 17,000 to 26,000, which is 3 to 5 times the knee of the first neighbour. Our
# curves have other units, so we compare ratios.

# %%
ch.tl.tsne(knots, perplexity=20)
ch.tl.dbscan(knots, use_rep="X_tsne", key_added="island")
purity = pd.crosstab(knots.obs["island"], knots.obs["gate"]).max(axis=1).sum() / knots.n_obs
measured = f"{purity:.0%} of the points lie on an island of their own curve; {knots.obs['island'].nunique()} islands"
claims.append(("Knots: t-SNE at perplexity 20 separates the curves", measured, purity > 0.99))

knee = first_neighbor_knee(knots)
grid = {"eps": knee * np.arange(1, 13), "min_samples": range(1, 9)}
knots_table = ch.tl.sweep(knots, "gate", "dbscan", grid)
show(knots, knots_table)

worst = knots_table.groupby("eps")["nmi"].min()
perfect = worst.index[worst > 0.999] / knee
measured = f"from {perfect.min():.0f} to {perfect.max():.0f} times the knee" if len(perfect) else "at no eps"
claims += [
    (
        "Knots: NMI 1 at min_samples 1 to 8, over a 1.5-fold range of eps",
        measured,
        perfect.max() / perfect.min() >= 1.5,
    ),
    ("Knots: 3 to 5 times the first neighbour's knee is a good eps", measured, {3, 4, 5} <= set(perfect.round())),
]

# %% [markdown]
# With no `eps`, `ch.tl.dbscan` takes the dashed line of the middle panel, and needs no labels.

# %%
ch.tl.dbscan(knots)
print(f"eps = {knots.uns['dbscan']['params']['eps']:.3g} gives NMI {nmi(knots, 'dbscan'):.2f}")

# %% [markdown]
# ## Five bits
#
# Three labels fix the first three bits and two bits are random, which leaves 12 distinct rows. Raw distances are the
# square roots of whole numbers, so one `eps` between each two covers all that DBSCAN can do.

# %%
five = ch.datasets.bit_patterns(N_CELLS, n_dims=5)
print("Labels:", *five.obs["gate"].cat.categories)
min_samples = [1, 2, 4, 8, 12, 16, 24, 32]
raw_table = ch.tl.sweep(five, "gate", "dbscan", {"eps": np.sqrt(np.arange(5) + 0.5), "min_samples": min_samples})
ch.tl.tsne(five)
grid = {"eps": np.ptp(five.obsm["X_tsne"]) * np.linspace(0.02, 0.4, 10), "min_samples": min_samples}
map_table = ch.tl.sweep(five, "gate", "dbscan", grid, use_rep="X_tsne")
show(five, map_table, "X_tsne")

ch.tl.dbscan(five, use_rep="X_tsne", eps=grid["eps"][0], key_added="island")
n_islands, raw, mapped = five.obs["island"].nunique(), raw_table["nmi"].max(), map_table["nmi"].max()
claims += [
    ("5 bits: t-SNE does not show three clusters", f"{n_islands} islands", n_islands != 3),
    ("5 bits: t-SNE improves DBSCAN", f"best NMI {raw:.2f} raw, {mapped:.2f} on the map", mapped > raw + 0.02),
    ("5 bits: DBSCAN on the map reaches NMI 0.73", f"{mapped:.2f}", abs(mapped - 0.73) <= TOLERANCE),
    ("5 bits: it does so over a wide range", f"{near_best(map_table):.0%} of the grid", near_best(map_table) >= WIDE),
]

# %% [markdown]
# ## Thirty-six bits
#
# Five labels each fix a run of 8 to 16 bits. The paper's text gives 0.88 as DBSCAN's best NMI on the map, and its table
# I gives 0.95.

# %%
bits = ch.datasets.bit_patterns(N_CELLS, n_dims=36)
print(*bits.obs["gate"].cat.categories, sep="\n")
raw_table = ch.tl.sweep(bits, "gate", "dbscan", {"eps": np.sqrt(np.arange(4, 13) + 0.5), "min_samples": min_samples})
ch.tl.tsne(bits)
knee = first_neighbor_knee(bits, "X_tsne")
grid = {"eps": knee * np.arange(1, 7, 0.5), "min_samples": min_samples}
map_table = ch.tl.sweep(bits, "gate", "dbscan", grid, use_rep="X_tsne")
show(bits, map_table, "X_tsne")

spread = pd.DataFrame(bits.obsm["X_tsne"]).groupby(bits.obs["gate"].to_numpy()).var().sum(axis=1)
run_length = len(spread.idxmax().strip("."))
multiple = best_run(map_table)["eps"] / knee
claims += [
    ("36 bits: the run of 8 gives the sparsest cluster", f"the widest is the run of {run_length}", run_length == 8),
    ("36 bits: DBSCAN needs precise tuning", f"{near_best(map_table):.0%} of the grid", near_best(map_table) < WIDE),
    ("36 bits: the best eps is within 5 times the first neighbour's knee", f"{multiple:.1f} times", multiple <= 5),
]

# %% [markdown]
# Three of the paper's methods must be told the number of clusters, and the silhouette picks it. The paper does not say
# in which space it measured 0.62. We take the map, since random bits keep the raw silhouette low.

# %%
ch.tl.silhouette(bits, n_clusters=range(2, 11), key_added="raw_silhouette")
ch.tl.silhouette(bits, n_clusters=range(2, 11), use_rep="X_tsne")
on_raw, on_map = bits.uns["raw_silhouette"], bits.uns["silhouette"]
n_clusters, width = on_map["n_clusters"], on_map["scores"]["silhouette"].max()

# Two runs may overlap and nearly agree, so the answer depends on the draw. Other seeds show how much.
picks = []
for seed in range(1, 6):
    other = ch.datasets.bit_patterns(N_CELLS, random_state=seed)
    ch.tl.tsne(other)
    ch.tl.silhouette(other, use_rep="X_tsne")
    picks.append(other.uns["silhouette"]["n_clusters"])
measured = f"{n_clusters} on the map, {on_raw['n_clusters']} raw; other draws: {picks}"
claims += [
    ("36 bits: the silhouette picks 5", measured, n_clusters == 5),
    ("36 bits: that silhouette is 0.62", f"{width:.2f} on the map", abs(width - 0.62) <= TOLERANCE),
]
pd.DataFrame({"raw": on_raw["scores"]["silhouette"], "t-SNE": on_map["scores"]["silhouette"]}).round(2)

# %% [markdown]
# ### Table I
#
# As in the paper, k-means, agglomerative and spectral clustering are asked for five clusters. RHLC and PhenoGraph run
# at their defaults, and are told neither the labels nor their number. Times are the shorter of two runs on a
# fresh copy, and include the search for neighbours.

# %%
PAPER = pd.DataFrame(
    [(0.44, 0.95, 18), (0.99, 0.96, 177), (0.92, 0.96, 12), (0.98, 0.94, 205)],
    index=["dbscan", "kmeans", "agglomerative", "spectral"],
    columns=["NMI raw", "NMI t-SNE", "ms"],
)
table_one = pd.DataFrame(index=[*PAPER.index, "rhlc", "phenograph"])
for space, use_rep, dbscan_table in [("raw", None, raw_table), ("t-SNE", "X_tsne", map_table)]:
    options = {method: {"n_clusters": 5} for method in ["kmeans", "agglomerative", "spectral"]}
    options["dbscan"] = best_run(dbscan_table)[["eps", "min_samples"]].to_dict()
    for method in table_one.index:
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            result = getattr(ch.tl, method)(bits, use_rep=use_rep, copy=True, **options.get(method, {}))
            seconds.append(time.perf_counter() - start)
        table_one.loc[method, [f"NMI {space}", f"ms {space}"]] = nmi(result, method), 1000 * min(seconds)
print(table_one.join(PAPER.add_prefix("paper: ")).round(2).to_string(na_rep=""))

for method in PAPER.index:
    ours, theirs = (table.loc[method, ["NMI raw", "NMI t-SNE"]] for table in (table_one, PAPER))
    claim = "Table I: {} has NMI {:.2f} raw and {:.2f} on the map".format(method, *theirs)
    claims.append((claim, "{:.2f} and {:.2f}".format(*ours), ((ours - theirs).abs() <= TOLERANCE).all()))
by_speed = table_one.loc[PAPER.index, "ms t-SNE"].sort_values()
measured = ", ".join(f"{method} {ms:.0f} ms" for method, ms in by_speed.items())
quickest = set(by_speed.index[:2]) == {"dbscan", "agglomerative"}
claims.append(("Table I: dbscan and agglomerative are the quickest", measured, quickest))

# %% [markdown]
# ## The paper's claims and our measurements

# %%
for claim, measured, agrees in claims:
    print(f"{'agrees' if agrees else 'DIFFERS':9}{claim}\n{'':9}{measured}")
