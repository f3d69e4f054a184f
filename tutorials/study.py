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
# # A study: from FCS files to a difference in abundance
#
# Six donors each give a sample before and after a treatment. The study is **simulated**, and one difference is planted
# in it: the treatment triples the NK cells. Run this as a script, or make it a notebook with
# `jupytext --to ipynb study.py`.

# %%
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import numpy as np
import pandas as pd

import cytohebb as ch

N_SIMULATED = int(os.environ.get("CYTOHEBB_TUTORIAL_CELLS", 60_000))
N_DONORS = 6

# %% [markdown]
# ## Simulate the files
#
# Skip this part if you have files of your own. Each donor has a mix of populations of their own, which varies a little
# between visits. A DNA channel is added, in which debris is dim and doublets are twice as bright as cells.

# %%
rng = np.random.default_rng(0)
pool = ch.datasets.marrow_simulated(5 * N_SIMULATED, noise=0.05)
population, n_populations = pool.obs["gate"].cat.codes.to_numpy(), len(pool.obs["gate"].cat.categories)
unused, samples, sheet = np.ones(pool.n_obs), {}, []
for donor in range(1, N_DONORS + 1):
    own_mix = rng.lognormal(0, 0.3, n_populations)
    for visit in ("before", "after"):
        weights = unused * (own_mix * rng.lognormal(0, 0.1, n_populations))[population]
        weights[pool.obs["gate"] == "NK"] *= 3 if visit == "after" else 1
        rows = rng.choice(pool.n_obs, N_SIMULATED // (2 * N_DONORS), replace=False, p=weights / weights.sum())
        unused[rows] = 0
        counts, n_nuclei = pool.X[rows], np.where(population[rows] < 0, 0.03, 1)
        doublets = rng.random(len(rows)) < 0.03
        counts[doublets] += pool.X[rng.choice(pool.n_obs, doublets.sum())]
        dna = rng.lognormal(np.log(800 * (n_nuclei + doublets)), 0.1)
        var = pd.concat([pool.var, pd.DataFrame({"channel": "Ir191Di", "marker": "DNA1"}, index=["DNA1"])])
        samples[f"donor{donor}_{visit}"] = anndata.AnnData(np.column_stack([counts, dna]), var=var)
        sheet.append({"file": f"donor{donor}_{visit}.fcs", "condition": visit, "donor": f"donor{donor}"})

scratch = TemporaryDirectory()
folder = Path(scratch.name)
ch.io.write_fcs(anndata.concat(samples, label="sample", index_unique="-", merge="same"), folder / "fcs")
pd.DataFrame(sheet).to_csv(folder / "samples.csv", index=False)

# %% [markdown]
# ## Read and clean
#
# The sample sheet has a row for each file, and its columns join `obs`. `pp.clean` only flags events. Look at its cuts
# before you leave them out.

# %%
events = ch.io.read_fcs(folder / "fcs", samples=folder / "samples.csv")
ch.pp.clean(events)
figure = ch.pl.clean(events)
adata = events[events.obs["clean"]].copy()

# %% [markdown]
# ## Cluster and name
#
# All samples are clustered together, so that a cluster means the same in each. `tl.annotate` describes the clusters
# by their markers. To name and merge them, give it `names={0: "CD4 T", 3: "CD4 T"}`.

# %%
ch.pp.arcsinh(adata, cofactor=5)
ch.tl.rhlc(adata)
ch.tl.annotate(adata, "rhlc")
ax = ch.pl.heatmap(adata, "population")

# %% [markdown]
# ## Compare the conditions
#
# The replicates are the six donors, however many cells they gave. Pairing takes out the differences between them.

# %%
ax = ch.pl.frequencies(adata, "population", condition="condition")
result = ch.get.differential_abundance(adata, "population", "condition", reference="before", paired="donor")
print(result[["cluster", "fraction_reference", "fraction", "log2_fold_change", "fdr"]].head().to_string())

# %% [markdown]
# The planted population comes first. Its share grows less than threefold, because it also adds to the total, and for
# the same reason all other shares fall a little. Check what the cluster is in the view that you would gate it in: NK
# cells of this panel have CD38 and CD45RA, and neither CD3 nor CD19.

# %%
found = result["cluster"][0]
ax = ch.pl.biaxial(adata, "CD3", "CD38", color="population", groups=found)

# %% [markdown]
# ## Save
#
# One command does all of the above and writes a report:
#
# ```console
# cytohebb run fcs --samples samples.csv --reference before --paired donor --out results
# ```

# %%
ch.io.write_csv(ch.get.frequencies(adata, "population"), folder / "frequencies.csv")
scratch.cleanup()
