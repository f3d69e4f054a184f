"""io and pp on unusual objects: the result on the plain equivalent, or a refusal that changes nothing."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytohebb as ch

CHANNELS = ["Time", "FSC-A", "FSC-H", "V1-A|Live/Dead", "B1-A|TCRδ/é", "B2-A|CD3é", "manual|label"]
SPILL = "3,V1-A,B1-A,B2-A,1,0.1,0,0.05,1,0.2,0,0.1,1"
pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


@pytest.fixture(scope="module")
def study(tmp_path_factory, fcs_bytes):
    """Two files of whole numbers, so that every type of X holds the same values."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    for name in ("a.fcs", "é.fcs"):
        size = rng.normal(50_000, 5_000, 150)
        width = np.where(np.arange(150) % 15, rng.normal(1, 0.02, 150), 1.8)
        stains = rng.normal(0, 100, (150, 3)) + 9_000 * (rng.random((150, 3)) < [0.1, 0.5, 0.5])
        stains = stains @ np.array(SPILL.split(",")[4:], dtype=float).reshape(3, 3)
        rows = np.column_stack([np.arange(150), size * width, size, stains, rng.integers(1, 3, 150)]).round()
        (folder / name).write_bytes(fcs_bytes(rows, CHANNELS, keywords={"SPILL": SPILL}))
    return ch.io.read_fcs(folder)


def dense(matrix):
    return sparse.csr_matrix(matrix[:] if not hasattr(matrix, "to_memory") else matrix.to_memory()).toarray()


def exported(adata, folder):
    again = ch.io.read_fcs(ch.io.write_fcs(adata, folder, obs=[]))
    assert again.uns["meta"]["spill"].shape == (3, 3)
    return again


def sketched(adata, folder, copy):
    return ch.pp.sketch(adata, n=40, use_rep="X_rep", copy=copy)


def labels_of(adata):
    return pd.Series(np.resize(["T/NK", None, "Mé"], adata.n_obs)).astype(pd.CategoricalDtype(["none", "T/NK", "Mé"]))


FUNCTIONS = {
    "compensate": lambda adata, _, copy: ch.pp.compensate(adata, copy=copy),
    "arcsinh": lambda adata, _, copy: ch.pp.arcsinh(adata, copy=copy),
    "logicle": lambda adata, _, copy: ch.pp.logicle(adata, copy=copy),
    "mark_ready": lambda adata, _, copy: ch.pp.mark_ready(adata, copy=copy),
    "clean": lambda adata, _, copy: ch.pp.clean(adata, copy=copy),
    "subsample": lambda adata, _, copy: ch.pp.subsample(adata, n=20, copy=copy),
    "sketch": sketched,
    "gates from a channel": lambda adata, _, copy: ch.io.read_gates(
        adata, "manual", names={1: "B/é", 2: "T"}, copy=copy
    ),
    "gates from a table": lambda adata, _, copy: ch.io.read_gates(adata, labels_of(adata), copy=copy),
    "write_fcs": lambda adata, folder, copy: exported(adata, folder),
}


def with_x(convert):
    def form(adata, _):
        adata.X = convert(adata.X)
        return adata

    return form


def view(adata, _):
    parent = adata[np.r_[: adata.n_obs, :10]].copy()
    return parent[: adata.n_obs]


def saved(read, convert=np.asarray):
    def form(adata, folder):
        adata.X = convert(adata.X)
        adata.write_h5ad(folder / "a.h5ad")
        return read(folder / "a.h5ad")

    return form


def from_zarr(adata, folder):
    adata.write_zarr(folder / "a.zarr")
    return ad.read_zarr(folder / "a.zarr")


def same_cell_names(adata, _):
    adata.obs_names = ["cell"] * adata.n_obs
    return adata


def unused_categories(adata, _):
    for key in ("sample", "file"):
        adata.obs[key] = adata.obs[key].cat.add_categories("absent")
    return adata


def read_only(values):
    values.flags.writeable = False
    return values


RELOADS = {"h5ad": saved(ad.read_h5ad), "zarr": from_zarr}
FORMS = {
    "view": view,
    "csr": with_x(sparse.csr_matrix),
    "float64": with_x(lambda values: values.astype(np.float64)),
    "integer": with_x(lambda values: values.astype(np.int32)),
    "read-only": with_x(read_only),
    "backed": saved(lambda path: ad.read_h5ad(path, backed="r")),
    "backed csr": saved(lambda path: ad.read_h5ad(path, backed="r"), sparse.csr_matrix),
    "same cell names": same_cell_names,
    "unused categories": unused_categories,
}


def state(adata):
    return {
        "X": dense(adata.X),
        "layers": {name: dense(layer) for name, layer in adata.layers.items() if name},
        "obs": {name: list(map(str, column)) for name, column in adata.obs.items()},
        "var": {name: list(map(str, column)) for name, column in adata.var.items()},
        "obsm": {name: np.array(entry) for name, entry in adata.obsm.items()},
        "uns": sorted(adata.uns),
    }


@pytest.fixture
def plain(study):
    # Out of order, as a backed matrix cannot be read
    adata = study[np.random.default_rng(0).permutation(study.n_obs)].copy()
    adata.obsm["X_rep"] = np.arcsinh(adata.X[:, 4:6] / 150)
    return adata


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_form_of_an_object_does_not_change_the_result(plain, name, form, tmp_path):
    function = FUNCTIONS[name]
    expected = state(function(plain, tmp_path / "plain", True))
    adata = FORMS[form](plain.copy(), tmp_path)
    before = state(adata)
    np.testing.assert_equal(state(function(adata, tmp_path / "copy", True)), expected)
    np.testing.assert_equal(state(adata), before)
    if name == "write_fcs":
        return
    if adata.isbacked and (adata.is_view or not name.startswith(("clean", "gates"))):  # which leave X alone
        with pytest.raises(ValueError, match=r"(backed by|view of) a file"):
            function(adata, None, False)
        np.testing.assert_equal(state(adata), before)
        return
    parent = adata._adata_ref if adata.is_view else plain
    parent_before = state(parent)
    function(adata, None, False)
    np.testing.assert_equal(state(adata), expected)
    np.testing.assert_equal(state(parent), parent_before)


def edited(change):
    def make(adata):
        change(adata)
        return adata

    return make


def same_channel_names(adata):
    adata.var_names = [*adata.var_names[:4], "CD3", "CD3", "label"]


def constant_channels(adata):
    adata.X[:, 1:4] = [0, 7, 0]


def missing_sample(adata):
    adata.obs.loc[adata.obs_names[0], "sample"] = None


# Each with the functions that refuse it, and their reason
CONTENTS = {
    "no cells": (lambda adata: adata[:0].copy(), "clean|compensate|sketch|gates|write_fcs", "no cells"),
    "one cell": (lambda adata: adata[:1].copy(), None, None),
    "identical events": (lambda adata: adata[[0] * 400].copy(), None, None),
    "constant channels": (edited(constant_channels), None, None),
    "same channel names": (edited(same_channel_names), None, None),
    "missing sample": (edited(missing_sample), "clean|subsample|write_fcs", "missing for 1 cells"),
    "no AnnData": (lambda adata: adata.to_df(), ".", "must be an AnnData"),
}


@pytest.mark.parametrize("content", CONTENTS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_odd_contents_give_a_sound_result_or_a_refusal(plain, name, content, tmp_path):
    make, refusing, reason = CONTENTS[content]
    adata = make(plain)
    if content == "no AnnData":
        adata.n_obs = len(adata)
    before = state(plain if content == "no AnnData" else adata)
    if refusing and pd.Series([name]).str.match(refusing)[0]:
        with pytest.raises(ValueError, match=reason):
            FUNCTIONS[name](adata, tmp_path / "out", False)
        np.testing.assert_equal(state(plain if content == "no AnnData" else adata), before)
        assert not list(tmp_path.iterdir())
        return
    result = FUNCTIONS[name](adata, tmp_path / "out", True)
    if name == "mark_ready":
        np.testing.assert_array_equal(result.X, adata.X)
        assert set(result.var["transform"]) == {"ready as read"}
    elif name == "compensate":
        spill = np.array(SPILL.split(",")[4:], dtype=float).reshape(3, 3)
        np.testing.assert_allclose(result.X[:, 3:6] @ spill, adata.X[:, 3:6], atol=0.01)
    elif name == "write_fcs":
        np.testing.assert_array_equal(np.sort(result.X, axis=0), np.sort(adata.X, axis=0))
    elif name in ("arcsinh", "logicle"):
        np.testing.assert_array_equal(*(np.argsort(each.X, axis=0, stable=True) for each in (result, adata)))
    elif name == "clean" and content != "same channel names":
        assert result.obs["clean"].all()
    elif name == "subsample":
        assert result.n_obs == adata.obs["sample"].value_counts().clip(upper=20).sum()
    elif name == "gates from a channel":
        assert list(result.obs["gate"]) == [{1: "B/é", 2: "T"}[number] for number in adata.X[:, -1]]
    elif name == "gates from a table":
        assert result.obs["gate"].isna().sum() == labels_of(adata).isna().sum()
    elif name == "sketch":
        assert result.obs["sketch_weight"].sum() == pytest.approx(adata.n_obs)


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_all_that_is_stored_works_after_reloading(study, form, tmp_path):
    steps = [
        lambda adata: ch.io.read_gates(adata, "manual", names={1: "B/é", 2: "T"}),
        ch.pp.clean,
        ch.pp.compensate,
        lambda adata: ch.pp.subsample(adata, n=120),
        ch.pp.logicle,
        lambda adata: ch.pp.clean(adata, gate="B/é", key_added="kept"),
        lambda adata: ch.pp.sketch(adata, n=100),
    ]
    direct, reloaded = study.copy(), study.copy()
    for number, step in enumerate(steps):
        step(direct)
        step(reloaded)
        if number in (0, 3, len(steps) - 1):
            reloaded = RELOADS[form](reloaded, tmp_path)
    np.testing.assert_equal(state(reloaded), state(direct))
    assert list(reloaded.uns["preprocessing"]["steps"]) == direct.uns["preprocessing"]["steps"]
    first, second = (ch.io.write_fcs(each, tmp_path / name) for name, each in {"a": direct, "b": reloaded}.items())
    np.testing.assert_equal(state(ch.io.read_fcs(first)), state(ch.io.read_fcs(second)))
    keywords = ch.io.read_fcs_info(second)[0].keywords
    assert (keywords["cytohebb_export"], keywords["cytohebb_version"]) == ("1", ch.__version__)


@pytest.mark.parametrize(
    ("entry", "use"),
    [
        (lambda uns: uns["files"]["a.fcs"], ch.pp.compensate),
        (lambda uns: uns["preprocessing"], ch.pp.arcsinh),
        (lambda uns: uns["gate"], lambda adata: ch.pp.clean(adata, gate="1")),
    ],
)
def test_a_later_format_is_refused(study, entry, use):
    adata = ch.io.read_gates(study, "manual", copy=True)
    entry(adata.uns)["format_version"] += 1
    before = state(adata)
    with pytest.raises(ValueError, match="Upgrade cytohebb"):
        use(adata)
    np.testing.assert_equal(state(adata), before)


@pytest.mark.parametrize("name", ["rings", "shapes", "knots", "bit_patterns", "marrow_simulated"])
def test_simulated_sets_of_one_cell_and_with_bad_arguments(name, tmp_path):
    simulate = getattr(ch.datasets, name)
    usual = simulate(2000)
    for n_cells in (1, 50):
        adata = simulate(n_cells)
        assert (adata.n_obs, list(adata.var_names)) == (n_cells, list(usual.var_names))
        assert (np.abs(adata.X - usual.X.mean(axis=0)) < 2 * np.ptp(usual.X, axis=0)).all()
    for reload in RELOADS.values():
        np.testing.assert_equal(state(reload(adata.copy(), tmp_path)), state(adata))
    for bad in ({"n_cells": 0}, {"n_cells": 2.5}, {"noise": "much"}, {"random_state": -1}, {"random_state": "a"}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            simulate(**bad)
