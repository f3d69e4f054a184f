"""Time every public function and command on a simulated marrow of three sizes, beside the obvious peer.

    python benchmarks/everything.py [--cells 2000 100000 1000000] [--only tl.rhlc pl.heatmap] [--no-peers]

Each is called once at each size, after one call at the smallest size, which is shown as "first". Plots are rendered,
and commands run in a new process. Beyond 100,000 cells a peer is not run if its last time predicts more than a minute,
nor any of ours if it predicts more than five. The downloads are left out.
"""

import argparse
import gc
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flowio
import flowutils
import matplotlib.pyplot as plt
import numpy as np
import openTSNE
import pandas as pd
import scanpy as sc
from anndata import AnnData
from common import show
from compare import run_flowsom, run_scanpy
from sklearn import cluster, metrics
from transfer import by_faiss

import cytohebb as ch
from cytohebb.cli import app

PEER_SECONDS, OUR_SECONDS = 60, 300
# pipeline.py times these.
PIPELINE = {"cytohebb name", "cytohebb apply", *(f"workflow.{name}" for name in ch.workflow.__all__)}
# cleaning.py times the steps among these, on real files.
RAW_STEPS = {"pp.normalize_beads", "pp.debarcode", "pl.barcodes", "get.spillover"}
DOWNLOADS = {"datasets.levine13", "datasets.levine32", "datasets.samusik"}
N_SAMPLES, EPS = 4, 1.0


class Inputs:
    """What the functions work on, made when first needed and never within a timing."""

    def __init__(self, n_cells: int, folder: Path) -> None:
        self.n, self.folder, self._numbers = n_cells, folder, count()

    def new_path(self, suffix: str = "") -> Path:
        """Name a file or folder that does not exist yet."""
        return self.folder / f"{next(self._numbers)}{suffix}"

    @cached_property
    def raw(self) -> AnnData:
        """Counts with a DNA channel, in four samples."""
        marrow, rng = ch.datasets.marrow_simulated(self.n), np.random.default_rng(0)
        var = pd.concat([marrow.var, pd.DataFrame({"channel": "Ir191Di", "marker": "DNA1"}, index=["DNA1"])])
        adata = AnnData(np.column_stack([marrow.X, rng.lognormal(7, 0.1, self.n).astype("f4")]), marrow.obs, var)
        samples = np.arange(self.n) * N_SAMPLES // self.n
        adata.obs["sample"], adata.obs["condition"] = pd.Categorical(samples), pd.Categorical(samples % 2)
        adata.obs["batch"] = pd.Categorical(samples // 2)
        return adata

    @cached_property
    def cells(self) -> AnnData:
        """Transformed markers."""
        return ch.pp.arcsinh(self.raw[:, :-1], cofactor=5, copy=True)

    @cached_property
    def cleaned(self) -> AnnData:
        """Counts with the cuts of the cleaning."""
        return ch.pp.clean(self.raw, copy=True)

    @cached_property
    def clustered(self) -> AnnData:
        """Cells with a graph and clusters."""
        return ch.tl.rhlc(self.cells, copy=True)

    @cached_property
    def corrected(self) -> AnnData:
        """Cells of two batches."""
        return ch.pp.correct_batches(self.cells, copy=True)

    @cached_property
    def gated(self) -> AnnData:
        """Clusters with gates."""
        return ch.tl.gating(self.clustered, "rhlc", copy=True)

    @cached_property
    def tested(self) -> tuple[AnnData, pd.DataFrame]:
        """Clusters, and tests along their tree."""
        return self.clustered, ch.get.differential_abundance(self.clustered, "rhlc", "condition", tree=True)

    @cached_property
    def swept(self) -> AnnData:
        """Cells with a sweep."""
        sweep(adata := self.cells.copy())
        return adata

    @cached_property
    def halves(self) -> tuple[AnnData, AnnData]:
        """A query and a reference."""
        return self.cells[::2].copy(), self.cells[1::2].copy()

    @cached_property
    def files(self) -> list[Path]:
        """An FCS file for each sample."""
        return ch.io.write_fcs(self.raw, self.new_path(), obs=[])

    @cached_property
    def gate_folder(self) -> Path:
        """An FCS file for each gate."""
        gated = self.raw[self.raw.obs["gate"].notna()].copy()
        gated.obs["sample"] = gated.obs["gate"]
        return ch.io.write_fcs(gated, self.new_path(), obs=[])[0].parent

    @cached_property
    def table(self) -> Path:
        """The counts as CSV."""
        self.raw.to_df().to_csv(path := self.new_path(".csv"), index=False)
        return path

    @cached_property
    def spillover(self) -> pd.DataFrame:
        """A matrix for all channels."""
        return pd.DataFrame(0.99 * np.eye(self.raw.n_vars) + 0.01, self.raw.var_names, self.raw.var_names)


def sweep(adata: AnnData) -> None:
    """Sweep two values."""
    ch.tl.sweep(adata, "gate", method="phenograph", grid={"resolution": [0.5, 1]})


def cohort(i: Inputs) -> None:
    """Sketch a tenth, cluster it and label all."""
    files = ch.cohort.Cohort(i.files, i.new_path(), prepare=lambda adata: ch.pp.arcsinh(adata, cofactor=5))
    ch.tl.rhlc(sketch := files.sketch(n=i.n // N_SAMPLES // 10))
    files.label(sketch, "rhlc")


def command(*words: Any) -> None:
    """Run the command, start-up included."""
    subprocess.run([sys.executable, "-m", "cytohebb", *map(str, words)], check=True, capture_output=True)


def write_by_flowio(adata: AnnData, path: Path) -> None:
    """Write the same values to one file."""
    with path.open("wb") as file:
        flowio.create_fcs(file, adata.X.ravel(), list(adata.var_names))


def codes(adata: AnnData, key: str) -> np.ndarray:
    """Return labels as numbers."""
    return adata.obs[key].cat.codes.to_numpy(np.int64)


Call = Callable[[Any, Inputs], Any]
# For each name: the input that it gets a copy of, our call, and perhaps a peer's name and call
CASES: dict[str, tuple[str, Call] | tuple[str, Call, str, Call]] = {
    "io.read_fcs": (
        "files",
        lambda f, _: ch.io.read_fcs(f),
        "flowio",
        lambda f, _: [flowio.FlowData(str(p)).as_array() for p in f],
    ),
    "io.read_fcs_info": (
        "files",
        lambda f, _: ch.io.read_fcs_info(f),
        "flowio",
        lambda f, _: [flowio.FlowData(str(p), only_text=True) for p in f],
    ),
    "io.read_gated_fcs": ("gate_folder", lambda f, _: ch.io.read_gated_fcs(f)),
    "io.read_gates": ("raw", lambda a, _: ch.io.read_gates(a, a.obs["gate"], key_added="read")),
    "io.read_table": ("table", lambda p, _: ch.io.read_table(p), "scanpy", lambda p, _: sc.read_csv(p)),
    "io.write_csv": (
        "raw",
        lambda a, i: ch.io.write_csv(a.obs, i.new_path()),
        "pandas",
        lambda a, i: a.obs.to_csv(i.new_path()),
    ),
    "io.write_fcs": (
        "raw",
        lambda a, i: ch.io.write_fcs(a, i.new_path()),
        "flowio",
        lambda a, i: write_by_flowio(a, i.new_path()),
    ),
    "datasets.marrow_simulated": ("n", lambda n, _: ch.datasets.marrow_simulated(n)),
    "datasets.study_simulated": ("n", lambda n, _: ch.datasets.study_simulated(n)),
    "datasets.rings": ("n", lambda n, _: ch.datasets.rings(n)),
    "datasets.shapes": ("n", lambda n, _: ch.datasets.shapes(n)),
    "datasets.knots": ("n", lambda n, _: ch.datasets.knots(n)),
    "datasets.bit_patterns": ("n", lambda n, _: ch.datasets.bit_patterns(n)),
    "pp.arcsinh": ("raw", lambda a, _: ch.pp.arcsinh(a, cofactor=5), "numpy", lambda a, _: np.arcsinh(a.X / 5)),
    "pp.logicle": (
        "raw",
        lambda a, _: ch.pp.logicle(a, w=0.5),
        "flowutils",
        lambda a, _: flowutils.transforms.logicle(a.X.astype("f8"), list(range(13))),
    ),
    "pp.compensate": (
        "raw",
        lambda a, i: ch.pp.compensate(a, matrix=i.spillover),
        "flowutils",
        lambda a, i: flowutils.compensate.compensate(a.X, i.spillover.to_numpy()),
    ),
    "pp.mark_ready": ("raw", lambda a, _: ch.pp.mark_ready(a)),
    "pp.clean": ("raw", lambda a, _: ch.pp.clean(a)),
    "pp.subsample": (
        "cells",
        lambda a, _: ch.pp.subsample(a, fraction=0.1),
        "scanpy",
        lambda a, _: sc.pp.sample(a, 0.1),
    ),
    "pp.sketch": ("cells", lambda a, _: ch.pp.sketch(a, fraction=0.1)),
    "pp.neighbors": ("cells", lambda a, _: ch.pp.neighbors(a), "scanpy", lambda a, _: sc.pp.neighbors(a, 31)),
    "tl.rhlc": ("cells", lambda a, _: ch.tl.rhlc(a), "FlowSOM", lambda a, _: run_flowsom(a.X, 2)),
    "tl.recut": ("clustered", lambda a, _: ch.tl.recut(a, resolution=0.5)),
    "tl.phenograph": ("cells", lambda a, _: ch.tl.phenograph(a), "scanpy", lambda a, _: run_scanpy(a.X, 2)),
    "tl.separation": (
        "clustered",
        lambda a, _: ch.tl.separation(a, "rhlc"),
        "scanpy's PAGA",
        lambda a, _: sc.tl.paga(a, "rhlc"),
    ),
    "tl.tsne": ("cells", lambda a, _: ch.tl.tsne(a), "openTSNE", lambda a, _: openTSNE.TSNE(n_jobs=2).fit(a.X)),
    "tl.dbscan": (
        "cells",
        lambda a, _: ch.tl.dbscan(a, eps=EPS, use_rep="X"),
        "scikit-learn",
        lambda a, _: cluster.DBSCAN(EPS, n_jobs=2).fit(a.X),
    ),
    "tl.kmeans": (
        "cells",
        lambda a, _: ch.tl.kmeans(a, n_clusters=16),
        "scikit-learn",
        lambda a, _: cluster.KMeans(16, n_init=10).fit(a.X),
    ),
    "tl.agglomerative": (
        "cells",
        lambda a, _: ch.tl.agglomerative(a, n_clusters=16),
        "scikit-learn",
        lambda a, _: cluster.AgglomerativeClustering(16).fit(a.X),
    ),
    "tl.spectral": (
        "cells",
        lambda a, _: ch.tl.spectral(a, n_clusters=16),
        "scikit-learn",
        lambda a, _: cluster.SpectralClustering(16, affinity="nearest_neighbors", n_neighbors=31).fit(a.X),
    ),
    "tl.silhouette": (
        "clustered",
        lambda a, _: ch.tl.silhouette(a, clusters="rhlc"),
        "scikit-learn",
        lambda a, _: metrics.silhouette_score(a.X, codes(a, "rhlc"), sample_size=10_000),
    ),
    "tl.fmeasure": (
        "clustered",
        lambda a, _: ch.tl.fmeasure(a, "gate", "rhlc"),
        "scikit-learn's ARI",
        lambda a, _: metrics.adjusted_rand_score(codes(a, "gate"), codes(a, "rhlc")),
    ),
    "tl.sweep": ("cells", lambda a, _: sweep(a)),
    "tl.transfer": (
        "halves",
        lambda h, _: ch.tl.transfer(*h, "gate", key_added="found"),
        "faiss",
        lambda h, _: by_faiss(f"IVF{int(h[1].n_obs ** 0.5)},Flat", 8, h[1].X, codes(h[1], "gate") + 1, h[0].X),
    ),
    "tl.annotate": ("clustered", lambda a, _: ch.tl.annotate(a, "rhlc", gates="gate")),
    "get.frequencies": (
        "clustered",
        lambda a, _: ch.get.frequencies(a, "rhlc"),
        "pandas",
        lambda a, _: pd.crosstab(a.obs["sample"], a.obs["rhlc"], normalize="index"),
    ),
    "get.medians": (
        "clustered",
        lambda a, _: ch.get.medians(a, "rhlc"),
        "scanpy",
        lambda a, _: sc.get.aggregate(a, "rhlc", "median"),
    ),
    "get.differential_abundance": ("clustered", lambda a, _: ch.get.differential_abundance(a, "rhlc", "condition")),
    "get.differential_state": ("clustered", lambda a, _: ch.get.differential_state(a, "rhlc", "condition")),
    "get.thresholds": ("cells", lambda a, _: ch.get.thresholds(a)),
    "pp.correct_batches": ("cells", lambda a, _: ch.pp.correct_batches(a)),
    "tl.classify": ("cells", lambda a, _: ch.tl.classify(a, "human")),
    "tl.gating": ("clustered", lambda a, _: ch.tl.gating(a, "rhlc")),
    "io.write_gates": ("gated", lambda a, i: ch.io.write_gates(a, i.new_path())),
    "pl.batches": ("corrected", lambda a, _: ch.pl.batches(a)),
    "pl.gating": ("gated", lambda a, _: ch.pl.gating(a, "0")),
    "pl.volcano": ("tested", lambda pair, _: ch.pl.volcano(*pair)),
    "pl.effects": ("tested", lambda pair, _: ch.pl.effects(*pair)),
    "pl.hits": ("tested", lambda pair, _: ch.pl.hits(*pair)),
    "pl.tree_effects": ("tested", lambda pair, _: ch.pl.tree_effects(*pair)),
    "get.splits": ("clustered", lambda a, _: ch.get.splits(a)),
    "get.technology": ("raw", lambda a, _: ch.get.technology(a)),
    "pl.biaxial": (
        "clustered",
        lambda a, _: ch.pl.biaxial(a, "CD4", "CD8", color="rhlc"),
        "scanpy",
        lambda a, _: sc.pl.scatter(a, "CD4", "CD8", color="rhlc", show=False),
    ),
    "pl.clean": ("cleaned", lambda a, _: ch.pl.clean(a)),
    "pl.confusion": ("clustered", lambda a, _: ch.pl.confusion(a, "gate", "rhlc")),
    "pl.distributions": (
        "cells",
        lambda a, _: ch.pl.distributions(a, "sample"),
        "scanpy",
        lambda a, _: sc.pl.stacked_violin(a, list(a.var_names), "sample", show=False),
    ),
    "pl.fmeasure": ("clustered", lambda a, _: ch.pl.fmeasure(a, "gate", "rhlc")),
    "pl.frequencies": ("clustered", lambda a, _: ch.pl.frequencies(a, "rhlc")),
    "pl.heatmap": (
        "clustered",
        lambda a, _: ch.pl.heatmap(a, "rhlc"),
        "scanpy (means)",
        lambda a, _: sc.pl.matrixplot(a, list(a.var_names), "rhlc", dendrogram=True, show=False),
    ),
    "pl.hierarchy": ("clustered", lambda a, _: ch.pl.hierarchy(a)),
    "pl.kdistance": ("cells", lambda a, _: ch.pl.kdistance(a, use_rep="X")),
    "pl.separation": ("clustered", lambda a, _: ch.pl.separation(a, "rhlc")),
    "pl.sweep": ("swept", lambda a, _: ch.pl.sweep(a)),
    "cohort.Cohort": ("files", lambda _, i: cohort(i)),
    "cytohebb info": ("files", lambda f, _: command("info", *f)),
    "cytohebb demo": ("n", lambda n, i: command("demo", "--cells", n, "--out", i.new_path())),
    "cytohebb run": ("files", lambda f, i: command("run", f[0].parent, "--out", i.new_path())),
}


def seconds(call: Call, needs: str, inputs: Inputs) -> float:
    """Time one call, and the rendering of what it drew."""
    given = getattr(inputs, needs)
    given = given.copy() if isinstance(given, AnnData) else given
    gc.collect()
    start = time.perf_counter()
    call(given, inputs)
    for number in plt.get_fignums():
        plt.figure(number).savefig(BytesIO(), format="png", dpi=150)
    plt.close("all")
    return time.perf_counter() - start


def time_case(name: str, sizes: list[Inputs], with_peer: bool) -> dict[str, str]:
    """Return the cells of one row of the table."""
    needs, ours, *peer = CASES[name]
    row, refused = {}, set()
    runs = [("", ours, OUR_SECONDS)] + ([("peer ", peer[1], PEER_SECONDS)] if peer and with_peer else [])
    for label, call, limit in runs:
        row[f"{label}first"], expected_per_cell = f"{seconds(call, needs, sizes[0]):.3f}", 0.0
        for inputs in sizes:
            if inputs.n in refused or (inputs.n > 100_000 and expected_per_cell * inputs.n > limit):
                continue
            try:
                taken = seconds(call, needs, inputs)
            except ValueError as error:
                if label:
                    raise
                print(error, file=sys.stderr)
                refused.add(inputs.n)
                row[f"{inputs.n:,}"] = "refused"
            else:
                row[f"{label}{inputs.n:,}"], expected_per_cell = f"{taken:.3f}", taken / inputs.n
    return row | ({"peer": peer[0]} if peer and with_peer else {})


def main() -> None:
    """Run and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", nargs="+", type=int, default=[2_000, 100_000, 1_000_000])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    public = {f"{space}.{name}" for space in ch.__all__ for name in getattr(getattr(ch, space), "__all__", ())}
    public |= {f"cytohebb {each.callback.__name__}" for each in app.registered_commands}
    if missing := public - DOWNLOADS - PIPELINE - RAW_STEPS - set(CASES):
        sys.exit(f"Add a case for {sorted(missing)}.")
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    rows = {}
    with TemporaryDirectory() as folder:
        sizes = [Inputs(n_cells, Path(folder, str(n_cells))) for n_cells in options.cells]
        for inputs in sizes:
            inputs.folder.mkdir()
        for name in options.only:
            rows[name] = time_case(name, sizes, not options.no_peers)
            print(name, rows[name], file=sys.stderr, flush=True)
    show("Seconds", pd.DataFrame.from_dict(rows, orient="index").fillna("").drop(columns="peer first", errors="ignore"))


if __name__ == "__main__":
    main()
