"""Results survive saving, files from earlier releases stay usable, and docs/fields.md lists what is stored."""

import gzip
import re
import runpy
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytohebb as ch
from cytohebb._store.record import transform_parameters
from cytohebb._store.versions import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore:.*(not fully connected|as actual)")

STORED = Path(__file__).parents[1] / "stored"
PAGE = (Path(__file__).parents[2] / "docs" / "fields.md").read_text(encoding="utf-8")
KEPT = [f"format_{version}" for version in range(1, FORMAT_VERSION + 1)]
SLOTS = ("layers", "obs", "var", "obsm", "obsp", "uns")


@pytest.fixture(scope="module")
def fresh():
    return runpy.run_path(str(STORED / "make.py"))["make"]()


@pytest.fixture(scope="module")
def opened(fresh, tmp_path_factory):
    """Today's results after saving and loading, and the kept files."""
    folder = tmp_path_factory.mktemp("stored")
    fresh.copy().write_h5ad(folder / "cells.h5ad")
    fresh.copy().write_zarr(folder / "cells.zarr")
    objects = {"h5ad": anndata.read_h5ad(folder / "cells.h5ad"), "zarr": anndata.read_zarr(folder / "cells.zarr")}
    for name in KEPT:
        (folder / f"{name}.h5ad").write_bytes(gzip.decompress((STORED / name / "cells.h5ad.gz").read_bytes()))
        objects[name] = anndata.read_h5ad(folder / f"{name}.h5ad")
    return objects


@pytest.fixture(params=["h5ad", "zarr", *KEPT])
def adata(opened, request):
    yield opened[request.param].copy()
    plt.close("all")


def plain(value):
    """Nested lists and dicts, without the types that differ between a file and memory."""
    if isinstance(value, pd.DataFrame):
        return {"rows": list(map(str, value.index))} | {name: plain(column) for name, column in value.items()}
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if sparse.issparse(value):
        return plain(value.toarray())
    if isinstance(value, pd.Series):
        return [None if pd.isna(each) else each for each in value]
    return np.asarray(value).tolist()


def fields(adata):
    return {(slot, name) for slot in SLOTS for name in getattr(adata, slot) if name is not None}


def listed(text):
    return set(re.findall(r'`(\w+)\["(\w+)"\]`', text))


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_every_field_survives_saving(fresh, opened, kind):
    assert fields(opened[kind]) == fields(fresh)
    np.testing.assert_array_equal(opened[kind].X, fresh.X)
    for slot, name in fields(fresh):
        assert plain(getattr(opened[kind], slot)[name]) == plain(getattr(fresh, slot)[name]), (slot, name)


def test_a_loaded_object_can_be_saved_again(adata, tmp_path):
    ch.tl.recut(adata, n_clusters=2, key_added="coarse")
    ch.tl.rhlc(adata)
    adata.write_h5ad(tmp_path / "again.h5ad")
    assert plain(dict(anndata.read_h5ad(tmp_path / "again.h5ad").uns)) == plain(dict(adata.uns))


def test_the_study_has_the_result_of_every_tool(fresh):
    tools = {entry.get("tool") for entry in fresh.uns.values() if isinstance(entry, dict)}
    assert tools - {None} == {"gate", "clean", "neighbors", *ch.tl.__all__} - {"recut"}  # which writes what rhlc does


@pytest.mark.parametrize("source", ["h5ad", KEPT[-1]])
def test_the_page_lists_every_field_and_key(opened, source):
    adata, (general, _) = opened[source], PAGE.split("## Fields of particular objects")
    assert listed(general) == fields(adata)
    assert f"The format version is {FORMAT_VERSION}." in PAGE
    for row in re.findall(r"^\| `uns.*", general, flags=re.MULTILINE):
        _, names, _, holds, _ = row.split("|")
        for name in re.findall(r'"(?!meta"|\w+_colors")(\w+)"', names):
            entry = next(iter(adata.uns[name].values())) if name == "files" else adata.uns[name]
            usual = {"format_version", "tool", "params", "n_cells"} if "tool" in entry else set()
            assert set(re.findall(r"`(\w+)`", holds)) | usual == set(entry), name
            assert entry["format_version"] == FORMAT_VERSION


def test_the_page_lists_the_fields_of_the_simulated_data():
    made = [
        getattr(ch.datasets, name)(300) for name in ("marrow_simulated", "rings", "shapes", "knots", "bit_patterns")
    ]
    assert set().union(*map(fields, made)) <= listed(PAGE)


@pytest.mark.parametrize("subset", [False, True], ids=["whole", "subset"])
def test_it_plots(adata, subset):
    if subset:
        adata = adata[(adata.obs["gate"] != "Other").to_numpy() & (adata.obs["sample"] != "b2").to_numpy()].copy()
    n_clusters, n_gates = adata.obs["rhlc"].nunique(), adata.obs["gate"].nunique()
    assert len(ch.pl.hierarchy(adata).get_yticks()) == n_clusters
    assert ch.pl.heatmap(adata, "rhlc").images[0].get_array().shape == (n_clusters, 3)
    assert ch.pl.confusion(adata, "gate", "rhlc").images[0].get_array().shape == (n_gates + 1, n_clusters)
    assert len(ch.pl.frequencies(adata, "rhlc").collections) == n_clusters
    assert len(ch.pl.fmeasure(adata, "gate", "rhlc").get_yticks()) == n_gates
    assert len(ch.pl.separation(adata, "gate").texts) == n_gates
    assert "10³" in [tick.get_text() for tick in ch.pl.biaxial(adata, "CD3", "TCRa/b").get_xticklabels()]
    (cut,) = ch.pl.clean(adata).axes
    assert cut.get_title() == f"Debris: {(~adata.obs['clean']).sum()} events"
    assert len(cut.collections[0].get_segments()) == adata.obs["sample"].nunique()
    if subset:
        with pytest.raises(ValueError, match="other cells"):
            ch.pl.sweep(adata)
    else:
        assert list(ch.pl.sweep(adata).lines[0].get_xdata()) == [5, 8]


def test_it_recuts(adata):
    ch.tl.recut(adata, resolution=1, key_added="again")
    assert list(adata.obs["again"]) == list(adata.obs["rhlc"])
    gated = adata[adata.obs["gate"].notna()].copy()
    ch.tl.recut(gated, n_clusters=3)
    assert (pd.crosstab(gated.obs["rhlc"], gated.obs["gate"]) > 0).sum().tolist() == [1, 1, 1]


def test_its_splits_are_described_where_they_were_kept(adata):
    table, is_first_format = ch.get.splits(adata), adata.uns["rhlc"]["format_version"] == 1
    assert table.iloc[0][["n_high", "n_low"]].sum() == pytest.approx(adata.obs["sketch_weight"].sum(), abs=3)
    assert set(table["description"] == "") == set(table["threshold"].isna()) == {is_first_format}
    ch.tl.recut(adata, n_clusters=2)
    assert adata.uns["rhlc"]["algorithm_version"] == (1 if is_first_format else 2)


def test_its_record_has_the_cofactors_and_refuses_a_second_transform(adata):
    assert transform_parameters(adata)["arcsinh_cofactor"].dropna().tolist() == [150] * 3
    with pytest.raises(ValueError, match=r"already transformed by arcsinh\(cofactor=150\)"):
        ch.pp.arcsinh(adata)
    ch.pp.arcsinh(adata, cofactor=1000, markers="FSC-A")
    assert adata.var["arcsinh_cofactor"].dropna().tolist() == [1000, 150, 150, 150]


def test_the_first_format_of_a_model_labels_its_study():
    model, events = ch.workflow.Model.load(STORED / "model_1"), ch.io.read_fcs(STORED / "format_1" / "a1.fcs")
    names = pd.read_csv(STORED / "format_1" / "labels.csv").query("channel == 'gate'").set_index("number")["name"]
    gates = events.to_df()["gate"].map(names).replace("", None).dropna()
    assert plain(model.predict(events)[gates.index]) == plain(gates.replace("Other", None))  # which it discards


def test_its_graph_is_still_used(adata, logged_warnings):
    ch.tl.phenograph(adata, key_added="again")
    assert not logged_warnings
    assert (adata.obsp["again_connectivities"] != adata.obsp["phenograph_connectivities"]).nnz == 0


def test_it_tabulates(adata):
    counts = adata.obs.pivot_table("sketch_weight", "sample", "rhlc", "sum", fill_value=0, observed=False)
    table = ch.get.frequencies(adata, "rhlc", counts=True)
    assert list(table.columns) == ["condition", *counts.columns]
    np.testing.assert_allclose(table[counts.columns], counts, rtol=1e-6)
    assert ch.get.medians(adata, "population")["CD19"].idxmax() == "B/plasma"
    assert set(ch.get.differential_abundance(adata, "rhlc", "condition")["cluster"]) == set(counts.columns)


@pytest.mark.parametrize("name", KEPT)
def test_the_export_has_the_values_and_labels_and_takes_a_transfer(opened, name):
    reference, query = opened[name], ch.io.read_fcs(STORED / name / "a1.fcs")
    source = reference[reference.obs["sample"] == "a1"]
    np.testing.assert_array_equal(query[:, list(source.var_names)].X, source.layers["raw"])
    assert query.to_df()["rhlc"].astype(int).astype(str).tolist() == list(source.obs["rhlc"])
    names = pd.read_csv(STORED / name / "labels.csv").query("channel == 'gate'").set_index("number")["name"]
    assert plain(query.to_df()["gate"].map(names)) == plain(source.obs["gate"])

    ch.pp.compensate(query)
    ch.pp.arcsinh(query, cofactor=150)
    ch.tl.transfer(query, reference, "population", max_remoteness=None)
    assert list(query.obs["population"]) == list(source.obs["population"])


@pytest.mark.parametrize(
    ("key", "use"),
    [
        ("neighbors", ch.tl.phenograph),
        ("neighbors", ch.tl.dbscan),
        ("rhlc", lambda a: ch.tl.recut(a, n_clusters=2)),
        ("rhlc", ch.pl.hierarchy),
        ("rhlc", lambda a: ch.pl.heatmap(a, "rhlc")),
        ("rhlc", lambda a: ch.tl.transfer(a, a, "rhlc", key_added="new")),
        ("fmeasure", lambda a: ch.pl.fmeasure(a, "gate", "rhlc")),
        ("sweep", ch.pl.sweep),
        ("clean", ch.pl.clean),
    ],
)
def test_a_result_from_a_later_release_is_refused(fresh, key, use):
    adata = fresh.copy()
    adata.uns[key]["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match=rf"uns\['{key}'\].*Upgrade"):
        use(adata)
