"""Make a small simulated study that holds every kind of stored result.

    python tests/stored/make.py

writes it to ``format_<version>/`` beside this file, and its model to ``model_<version>/``. It replaces no earlier one:
those stay as they are, to prove that later releases still read them.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import cytohebb as ch
from cytohebb._store.versions import FORMAT_VERSION
from cytohebb.workflow._model import MODEL_FORMAT

MARKERS = ["CD3", "CD19", "TCRa/b"]
POPULATIONS = {"T αβ": [6000, 40, 4000], "B/plasma": [40, 6000, 40], "Other": [40, 40, 40]}
SAMPLES = {"a1": "before", "b1": "before", "a2": "after", "b2": "after"}
N_EVENTS = 110
SPILLOVER = pd.DataFrame([[1, 0.1, 0], [0.02, 1, 0], [0, 0, 1]], MARKERS, MARKERS, dtype=float)


def write_simulated_files(folder):
    """Flow cytometry of three populations and debris. The channel "label" has the gates."""
    rng, n = np.random.default_rng(0), N_EVENTS * len(SAMPLES)
    kind = rng.choice(4, n, p=[0.4, 0.25, 0.15, 0.2])
    levels = np.array([*POPULATIONS.values(), [10, 10, 10]])[kind]
    stains = (levels * rng.lognormal(0, 0.2, levels.shape)) @ SPILLOVER.to_numpy()
    size = rng.lognormal(np.log(np.where(kind == 3, 6_000, 60_000)), 0.1)
    var = pd.DataFrame(
        {"channel": ["FSC-A", "FL1-A", "FL2-A", "FL3-A", "label"], "marker": ["", *MARKERS, ""]},
        ["FSC-A", *MARKERS, "label"],
    )
    events = AnnData(np.rint(np.column_stack([size, stains, (kind + 1) % 4])).astype("f4"), var=var)
    events.obs["sample"], events.uns["meta"] = np.repeat(list(SAMPLES), N_EVENTS), {"spill": SPILLOVER}
    ch.io.write_fcs(events, folder)


def analyse(folder):
    """Read such files, and run all that stores anything."""
    sheet = pd.DataFrame({"file": [f"{name}.fcs" for name in SAMPLES], "condition": SAMPLES.values()})
    events = ch.io.read_fcs(folder, samples=sheet)
    ch.io.read_gates(events, "label", names=dict(enumerate(POPULATIONS, start=1)))
    ch.pp.clean(events)
    ch.pp.compensate(events)
    ch.pp.arcsinh(events, cofactor=150)
    adata = ch.pp.sketch(events, n=120, copy=True)
    ch.pp.neighbors(adata, k=8)
    ch.tl.rhlc(adata)
    ch.tl.phenograph(adata)
    ch.tl.spectral(adata, n_clusters=3)
    ch.tl.kmeans(adata, n_clusters=3)
    ch.tl.agglomerative(adata, n_clusters=3)
    ch.tl.tsne(adata, perplexity=10)
    ch.tl.dbscan(adata, use_rep="X_tsne")
    ch.tl.silhouette(adata, n_clusters=[2, 3, 4])
    ch.tl.fmeasure(adata, "gate", ["rhlc", "phenograph"])
    ch.tl.separation(adata, "gate")
    ch.pl.separation(adata, "gate", pair=("T αβ", "Other"))
    ch.tl.sweep(adata, "gate", "phenograph", {"k": [5, 8], "algorithm": ["leiden", "louvain"]})
    ch.tl.annotate(adata, "rhlc", gates="gate")
    ch.tl.classify(adata, pd.DataFrame({"CD3": ["+", "-"], "CD19": ["-", "+"]}, ["T", "B"]))
    ch.tl.gating(adata, "gate")
    ch.pl.heatmap(adata, "population")
    ch.tl.transfer(adata, events, "gate", key_added="transferred")
    return adata


def make():
    with tempfile.TemporaryDirectory() as folder:
        write_simulated_files(folder)
        return analyse(folder)


def keep_results(target):
    adata = make()
    ch.io.write_fcs(adata[adata.obs["sample"] == "a1"], target, obs=["rhlc", "gate"])
    for record in adata.uns["files"].values():
        record["path"] = record["file"]  # the temporary folder is gone
    adata.write_h5ad(plain := target / "cells.h5ad")
    # HDF5 gives each of the many small entries far more room than its content.
    (target / "cells.h5ad.gz").write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
    plain.unlink()


def keep_model(target):
    with tempfile.TemporaryDirectory() as folder:
        write_simulated_files(folder)
        gates = ch.workflow.run(folder, out=Path(folder, "out"), gates="label").tables["clusters"]["gate"]
        names = gates.map({"1": "T αβ", "2": "B/plasma", "3": "discard"})
        ch.workflow.name(Path(folder, "out"), dict(names)).model.save(target)


if __name__ == "__main__":
    for name, keep in ((f"format_{FORMAT_VERSION}", keep_results), (f"model_{MODEL_FORMAT}", keep_model)):
        if not (folder := Path(__file__).parent / name).exists():
            keep(folder)
