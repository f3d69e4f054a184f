"""Every tool, table and plot on every awkward input.

Each must give what it gives on the plain equivalent of that input. Where `REFUSALS` says so, it must instead raise an
error of ours and leave the object as it was.
"""

import re
import traceback
from functools import cache
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from matplotlib.text import Text
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import cytohebb as ch

pytestmark = pytest.mark.filterwarnings("ignore:.*(names are not unique|not fully connected|as actual)")

MARKERS = ["CD3", "CD4", "CD19"]
N_CELLS = 240


def simulated(n_cells=N_CELLS, seed=0):
    """Three populations far apart, in four samples. Whole numbers, so that every type of X holds the same values."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n_cells, p=[0.5, 0.3, 0.2])
    values = np.rint(1000 * (rng.normal(size=(n_cells, 3)) + 4 + 14 * np.eye(3)[kind]))
    sample = np.arange(n_cells) % 4
    obs = {
        "gate": pd.Categorical.from_codes(kind, ["0", "1", "2"]),
        "population of origin": kind,
        "sample": pd.Categorical.from_codes(sample, ["s1", "s2", "s3", "s4"]),
        "condition": pd.Categorical.from_codes(sample // 2, ["before", "then"]),
    }
    # Scatter is there to be cleaned by, and to stay out of every distance.
    scatter = np.rint(rng.normal(np.where(rng.random(n_cells) < 0.2, 8_000, 60_000), 2_000))
    var = pd.DataFrame(
        {"channel": ["FL1-A", "FL2-A", "FL3-A", "FSC-A"], "transform": "ready as read"}, index=[*MARKERS, "FSC-A"]
    )
    names = [f"cell{number}" for number in range(n_cells)]
    return AnnData(np.column_stack([values, scatter]).astype("f4"), obs=pd.DataFrame(obs, names), var=var)


# What is compared of each kind of result


def labels(key):
    return lambda adata, _: list(adata.obs[key])


def table(key, name):
    return lambda adata, _: adata.uns[key][name]


def returned(_, result):
    return result


def distances(adata, _):
    return np.sort(adata.obsp["distances"].data.reshape(adata.n_obs, -1))


def islands(adata, _):
    """t-SNE is chaotic, so a rounding error moves the map. What must stay is which cells lie together."""
    nearest = KDTree(adata.obsm["X_tsne"]).query(adata.obsm["X_tsne"], 2)[1][:, 1]
    return list(adata.obs["population of origin"].iloc[nearest])


def drawing(_, result):
    """All text and all coordinates of a figure."""
    texts, numbers = [], []
    for ax in result.figure.axes:
        texts += [ax.get_title(side) for side in ("left", "center", "right")]
        texts += [text.get_text() for text in [*ax.texts, *(ax.legend_.findobj(Text) if ax.legend_ else ())]]
        numbers += [line.get_xydata() for line in ax.lines]
        numbers += [np.ma.filled(image.get_array(), -1) for image in ax.images]
        numbers += [patch.get_patch_transform().transform(patch.get_path().vertices) for patch in ax.patches]
        for collection in ax.collections:
            numbers += [collection.get_offsets(), *(path.vertices for path in collection.get_paths())]
    return texts, np.concatenate([np.ravel(each) for each in numbers])


def detector(adata, column):
    return adata.var["channel"].iloc[column]


# Each function's call, and how to read its result
CALLS = {
    "pp.neighbors": (lambda a: ch.pp.neighbors(a, k=20), distances),
    "tl.rhlc": (lambda a: ch.tl.rhlc(a, k=20), labels("rhlc")),
    "tl.recut": (lambda a: ch.tl.recut(a, n_clusters=1), labels("rhlc")),
    "tl.phenograph": (lambda a: ch.tl.phenograph(a, k=20, resolution=0.1), labels("phenograph")),
    "tl.spectral": (lambda a: ch.tl.spectral(a, k=20, n_clusters=3), labels("spectral")),
    "tl.kmeans": (lambda a: ch.tl.kmeans(a, n_clusters=min(3, len(a)), n_init=2), labels("kmeans")),
    "tl.agglomerative": (lambda a: ch.tl.agglomerative(a, n_clusters=min(3, len(a))), labels("agglomerative")),
    "tl.dbscan": (lambda a: ch.tl.dbscan(a, eps=4000.5, min_samples=min(5, len(a) // 10 + 1)), labels("dbscan")),
    "tl.tsne": (lambda a: ch.tl.tsne(a, perplexity=10, n_iter=120), islands),
    "tl.silhouette": (lambda a: ch.tl.silhouette(a, clusters="gate"), table("silhouette", "scores")),
    "tl.fmeasure": (lambda a: ch.tl.fmeasure(a, "gate", ["gate", "sample"]), table("fmeasure", "summary")),
    "tl.separation": (lambda a: ch.tl.separation(a, "gate", k=20), table("separation", "pairs")),
    "tl.sweep": (lambda a: ch.tl.sweep(a, "gate", "rhlc", {"k": [15, 20]}), returned),
    "tl.annotate": (
        lambda a: ch.tl.annotate(a, "gate", markers=[detector(a, 0), detector(a, 2)]),
        table("population", "clusters"),
    ),
    "tl.classify": (
        lambda a: ch.tl.classify(a, pd.DataFrame({detector(a, 0): ["+", "-"], detector(a, 1): ["-", "+"]}, ["0", "1"])),
        labels("cell_type"),
    ),
    "tl.gating": (
        lambda a: ch.tl.gating(a, "gate", markers=[detector(a, 0), detector(a, 1)]),
        lambda a, _: a.uns["gating"]["summary"]["f"].to_numpy(),
    ),
    "tl.transfer": (lambda a: ch.tl.transfer(a, a, "gate", max_remoteness=None, key_added="found"), labels("found")),
    "get.frequencies": (lambda a: ch.get.frequencies(a, "gate"), returned),
    "get.medians": (lambda a: ch.get.medians(a, "gate", by="sample"), returned),
    "get.differential_abundance": (lambda a: ch.get.differential_abundance(a, "gate", "condition"), returned),
    "get.differential_state": (
        lambda a: ch.get.differential_state(
            a, "gate", "condition", markers=detector(a, 0), thresholds={detector(a, 0): 9e3}
        ),
        lambda _, table: table.sort_values(["cluster", "statistic"])[["n", "value", "p"]].to_numpy(),
    ),
    "get.thresholds": (lambda a: ch.get.thresholds(a, markers=detector(a, 0)), returned),
    "get.splits": (lambda a: ch.get.splits(a)[["description", "valley", "threshold"]].head(1), returned),
    "get.technology": (ch.get.technology, returned),
    "pl.biaxial": (lambda a: ch.pl.biaxial(a, detector(a, 0), detector(a, 1), color="gate"), drawing),
    "pl.clean": (ch.pl.clean, drawing),
    "pl.confusion": (lambda a: ch.pl.confusion(a, "gate", "sample"), drawing),
    "pl.distributions": (lambda a: ch.pl.distributions(a, "sample"), drawing),
    "pl.fmeasure": (lambda a: ch.pl.fmeasure(a, "gate", "sample"), drawing),
    "pl.frequencies": (lambda a: ch.pl.frequencies(a, "gate", condition="condition"), drawing),
    "pl.heatmap": (lambda a: ch.pl.heatmap(a, "gate"), drawing),
    "pl.hierarchy": (ch.pl.hierarchy, drawing),
    "pl.kdistance": (ch.pl.kdistance, drawing),
    "pl.separation": (lambda a: ch.pl.separation(a, "gate", k=20), drawing),
    "pl.sweep": (ch.pl.sweep, drawing),
}
# What has to run first. It runs on the plain object, which is made awkward afterwards.
EARLIER = {
    "tl.recut": CALLS["tl.rhlc"][0],
    "get.splits": CALLS["tl.rhlc"][0],
    "pl.hierarchy": CALLS["tl.rhlc"][0],
    "pl.sweep": lambda a: ch.tl.sweep(a, "gate", "dbscan", {"eps": [1000.5, 2500.5]}),
    "pl.clean": lambda a: ch.pp.clean(a, by=None),
}


# Each case turns an object into an awkward one and its plain equivalent. None stands for the object as it came.


def with_x(convert):
    def case(adata, _):
        adata.X = convert(adata.X)
        return adata, None

    return case


def view(adata, _):
    return adata[:], None


def backed(adata, folder):
    adata.write_h5ad(folder / "cells.h5ad")
    return anndata.read_h5ad(folder / "cells.h5ad", backed="r"), None


def repeated_cell_names(adata, _):
    adata.obs_names = ["cell"] * adata.n_obs
    return adata, None


def repeated_channel_names(adata, _):
    adata.var_names = ["CD3", "CD3", "CD19", "FSC-A"]
    adata.var["marker_class"] = ["type", "type", "type", "none"]  # or the antibody would count once
    return adata, None


def constant_channel(adata, _):
    adata.X[:, 2] = 7000
    plain = adata.copy()
    plain.X[:, 2] = 0
    return adata, plain


def identical_events(adata, _):
    rows = np.concatenate([np.arange(adata.n_obs), np.zeros(300, dtype=int)])
    return adata[rows].copy(), None


def first(n_cells):
    return lambda adata, _: (adata[:n_cells].copy(), None)


def old_graph(build, rows):
    def case(adata, _):
        plain = adata[rows].copy()
        build(adata)
        return adata[rows].copy(), plain

    return case


def by_us(adata):
    ch.pp.neighbors(adata, k=20)


def by_scanpy(adata):
    sc.pp.neighbors(graph := adata[:, MARKERS].copy(), n_neighbors=21)
    adata.obsp, adata.uns["neighbors"] = dict(graph.obsp), graph.uns["neighbors"]


def with_gates(convert):
    """Every tenth cell has no gate, which the plain object says with "unassigned"."""

    def case(adata, _):
        codes = np.where(np.arange(adata.n_obs) % 10, adata.obs["gate"].cat.codes, -1)
        adata.uns["gate_colors"] = ["red"] * 4  # or else -1, which sorts first, would shift the palette
        plain = adata.copy()
        plain.obs["gate"] = pd.Categorical.from_codes(codes % 4, ["0", "1", "2", "unassigned"])
        adata.obs["gate"] = convert(codes)
        return adata, plain

    return case


def unused_categories(adata, _):
    for key in ("gate", "sample", "condition"):
        adata.obs[key] = adata.obs[key].cat.add_categories("unused")
    return adata, None


ODD = {"CD3": "pERK1/2", "CD4": "IFN-λ1", "s1": "s1 Zoë/1", "before": "before/µ$_$"}


def odd_names(adata, _):
    adata.var_names = [ODD.get(name, name) for name in adata.var_names]
    for key in ("sample", "condition"):
        adata.obs[key] = adata.obs[key].cat.rename_categories(lambda name: ODD.get(name, name))
    adata.obs["gate"] = adata.obs["gate"].cat.rename_categories(lambda name: f"{name}é/")
    return adata, None


SOME, SHUFFLED = np.arange(N_CELLS) % 5 > 0, np.random.default_rng(0).permutation(N_CELLS)
CASES = {
    "view": view,
    "backed": backed,
    "backed sparse": lambda adata, folder: backed(with_x(sparse.csr_matrix)(adata, folder)[0], folder),
    "backed view": lambda adata, folder: view(backed(adata, folder)[0], folder),
    "sparse": with_x(sparse.csr_matrix),
    "float64": with_x(lambda x: x.astype("f8")),
    "integer": with_x(lambda x: x.astype("u2" if x.max() < 2**16 else "u4")),
    "repeated cell names": repeated_cell_names,
    "repeated channel names": repeated_channel_names,
    "constant channel": constant_channel,
    "identical events": identical_events,
    "fewer cells than k": first(12),
    "one cell": first(1),
    "no cells": first(0),
    "our graph, subset": old_graph(by_us, SOME),
    "our graph, reordered": old_graph(by_us, SHUFFLED),
    "scanpy's graph, subset": old_graph(by_scanpy, SOME),
    "scanpy's graph, reordered": old_graph(by_scanpy, SHUFFLED),
    "missing labels": with_gates(lambda codes: pd.Categorical.from_codes(codes, ["0", "1", "2"])),
    "missing strings": with_gates(lambda codes: np.where(codes < 0, None, codes.astype(str))),
    "-1 for noise": with_gates(lambda codes: codes),
    "unused categories": unused_categories,
    "odd names": odd_names,
}
# These have no plain equivalent. `KNOWN` says what is right for them.
UNPAIRED = ("identical events", "fewer cells than k", "one cell")

NEED_K = "pp.neighbors|tl.(rhlc|phenograph|spectral|tsne|separation|sweep)|pl.separation"
# For each case, the functions that must refuse it and what they must say
REFUSALS = {
    "backed view": {r"pp\..*|tl\..*|pl.(fmeasure|separation)": r"to_memory\(\)"},
    "no cells": {"(?!get.technology).*": "no cells"},
    "one cell": {
        NEED_K + "|tl.silhouette": "smaller (k|perplexity)|has 1 (groups|clusters)",
        "tl.transfer": "at least two cells",
        "get.differential_.*": "needs two",
        "tl.gating": "that a gate needs",
        "pl.kdistance": "cells",
        "pl.sweep": "other cells",
    },
    "repeated channel names": {"tl.transfer": "no single channel.*Rename"},
    "fewer cells than k": {NEED_K: "smaller (k|perplexity)", "tl.gating": "a gate needs", "pl.sweep": "other cells"},
    "identical events": {"tl.recut|pl.hierarchy|get.splits": "does not fit", "pl.sweep": "other cells"},
    **{
        case: {"pl.sweep": "other cells or gates"}
        for case in CASES
        if re.search("subset|missing|-1|odd", case)  # the gates are no longer those that were scored
    },
}
# These show the constant channel itself.
SHOW_VALUES = ("get.medians", "pl.heatmap", "pl.distributions")


def follows_the_gates(found, adata):
    """No cluster mixes gates, and no gate is split, except that a heap of identical events is a peak of its own."""
    found, in_heap = np.array(found), adata.to_df().duplicated(keep=False).to_numpy()
    counts = pd.crosstab(found, np.array(adata.obs["gate"])).drop("unassigned", errors="ignore")
    most = adata.obs["gate"].nunique() + in_heap.any()
    is_pure = ((counts > 0).sum(axis=1) == 1).all()
    return (
        is_pure and len(counts) <= most and len(set(found[in_heap])) <= 1 and counts.to_numpy().sum() > 0.9 * len(found)
    )


def by_hand(adata):
    return (
        adata.to_df()[MARKERS]
        .reset_index(drop=True)
        .groupby([adata.obs[key].array for key in ("gate", "sample")], observed=False)
    )


def shows(expected):
    """The drawing holds each of these numbers."""
    return lambda found, a: all(np.isclose(found[1], each, rtol=1e-4).any() for each in np.ravel(expected(a)))


def says(expected):
    return lambda found, a: set(expected(a)) <= set(found[0])


def percent(adata, rows, columns):
    return 100 * pd.crosstab(adata.obs[rows].array, adata.obs[columns].array, normalize="index")


def best_f(adata):
    shared = pd.crosstab(adata.obs["gate"].array, adata.obs["sample"].array).to_numpy()
    return (2 * shared / np.add.outer(shared.sum(axis=1), shared.sum(axis=0))).max(axis=1)


def farthest_twelfth_neighbor(adata):
    return np.sort(cdist(adata.X[:, :3], adata.X[:, :3]))[:, min(12, adata.n_obs - 1)].max()


KNOWN = {
    "pp.neighbors": lambda found, a: np.allclose(found, np.sort(cdist(a.X[:, :3], a.X[:, :3]))[:, 1:21], rtol=1e-5),
    **dict.fromkeys(["tl.rhlc", "tl.phenograph", "tl.spectral", "tl.kmeans", "tl.agglomerative"], follows_the_gates),
    **dict.fromkeys(["tl.transfer", "tl.tsne", "tl.dbscan"], follows_the_gates),
    "tl.annotate": lambda found, a: found["n_cells"].to_dict() == a.obs["gate"].value_counts().to_dict(),
    "tl.recut": lambda found, _: set(found) == {"0"},
    "tl.silhouette": lambda found, _: found["silhouette"].item() > 0.8,
    "tl.fmeasure": lambda found, _: found.at["gate", "matched_f"] == 1,
    "tl.separation": lambda found, _: (found["depth"] > 0.8).all(),
    "tl.sweep": lambda found, _: (found["matched_f"] > 0.95).all(),
    "get.frequencies": lambda found, a: np.allclose(
        found[list(a.obs["gate"].cat.categories)],
        pd.crosstab(a.obs["sample"].array, a.obs["gate"].array, normalize="index"),
    ),
    "get.medians": lambda found, a: np.allclose(found, by_hand(a).median(), equal_nan=True),
    "get.differential_abundance": lambda found, a: np.allclose(
        found.set_index("cluster")["fraction"].sort_index(), percent(a, "sample", "gate").loc[["s3", "s4"]].mean() / 100
    ),
    "get.differential_state": lambda found, a: (
        a.n_obs < 100 or np.allclose(found[::2, 1], by_hand(a)["CD3"].median().unstack()[["s3", "s4"]].mean(axis=1))
    ),
    "get.thresholds": lambda found, a: a.n_obs == 1 or 8_000 < found["threshold"].iloc[0] < 14_000,
    "tl.classify": lambda found, a: (
        a.n_obs < 100
        or np.mean(np.array(found) == np.array(a.obs["population of origin"].map({0: "0", 1: "1", 2: "unassigned"})))
        > 0.9
    ),
    "tl.gating": lambda found, a: a.n_obs < 100 or found.min() > 0.85,
    "get.splits": lambda found, a: list(found["valley"]) == [True] * (a.n_obs > 1),
    "get.technology": lambda found, _: found == "flow",
    "pl.biaxial": says(lambda a: a.obs["gate"]),
    "pl.clean": says(lambda a: [f"Debris: {(a.X[:, 3] < 30_000).sum()} events"]),
    "pl.confusion": shows(lambda a: percent(a, "gate", "sample")),
    "pl.distributions": says(lambda a: [*MARKERS, *a.obs["sample"]]),
    "pl.fmeasure": shows(best_f),
    "pl.frequencies": shows(lambda a: percent(a, "sample", "gate")),
    "pl.heatmap": shows(lambda a: a.to_df()[MARKERS].groupby(a.obs["gate"].array, observed=True).median()),
    "pl.hierarchy": shows(lambda a: a.uns["rhlc"]["hierarchy"]["resolutions"][1 : a.obs["rhlc"].nunique()]),
    "pl.kdistance": shows(farthest_twelfth_neighbor),
    "pl.separation": says(lambda a: a.obs["gate"]),
    "pl.sweep": shows(lambda a: a.uns["sweep"]["table"]["eps"]),
}


@cache
def prepared(name):
    adata = simulated()
    if name in EARLIER:
        EARLIER[name](adata)
    return adata


def run(name, adata):
    call, read = CALLS[name]
    try:
        return read(adata, call(adata))
    finally:
        plt.close("all")


@cache
def plain_result(name):
    return run(name, prepared(name).copy())


def plain_names(result):
    """Undo `odd_names`. Where two channels are called CD3, a result cannot say CD4."""
    if isinstance(result, str):
        for name, odd in ODD.items():
            result = result.replace(odd, name)
        return result.replace("é/", "").replace("CD4", "CD3")
    return result


def assert_same(found, expected):
    if isinstance(expected, pd.DataFrame):
        assert_same(
            *([list(each.columns), list(each.index), *each.to_numpy(object).tolist()] for each in (found, expected))
        )
    elif isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, str):
        assert plain_names(found) == plain_names(expected)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def state(adata):
    fields = {slot: repr(dict(getattr(adata, slot))) for slot in ("obsm", "obsp", "uns")}
    return fields, adata.obs.to_csv(), adata.is_view, adata.isbacked


def assert_refused(call, adata, message):
    before = state(adata)
    with pytest.raises((ValueError, KeyError), match=message) as caught:
        call(adata)
    assert Path(traceback.extract_tb(caught.tb)[-1].filename).is_relative_to(Path(ch.__file__).parent)
    assert state(adata) == before
    assert not plt.get_fignums()


def test_every_public_function_is_in_the_table():
    public = {f"{space}.{name}" for space in ("tl", "get", "pl") for name in getattr(ch, space).__all__}
    # These need linear values, a preprocessing step or a table of tests, and have tests of their own.
    others = {"get.spillover", "pl.barcodes", "pl.batches", "pl.volcano", "pl.effects", "pl.hits", "pl.tree_effects"}
    others |= {"pl.gating"}
    assert set(CALLS) == set(KNOWN) == (public | {"pp.neighbors"}) - others


@pytest.mark.parametrize("name", CALLS)
def test_the_plain_result_is_right(name):
    assert KNOWN[name](plain_result(name), prepared(name))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", CALLS)
def test_awkward_input(name, case, tmp_path):
    plt.close("all")
    adata, plain = CASES[case](prepared(name).copy(), tmp_path)
    for functions, message in REFUSALS.get(case, {}).items():
        if re.fullmatch(functions, name):
            assert_refused(CALLS[name][0], adata, message)
            return
    found = run(name, adata)
    if case in UNPAIRED or (case == "constant channel" and name in SHOW_VALUES):
        assert KNOWN[name](found, adata)
    else:
        assert_same(found, plain_result(name) if plain is None else run(name, plain))
