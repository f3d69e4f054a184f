import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytohebb as ch
from cytohebb._panel.channels import select_channels
from cytohebb._store.ranges import require_ready

TRUE = np.random.default_rng(0).gamma(2, 50, (1500, 2))
CHANNELS = ["Time", "A|CD3", "B|CD4/CD8"]


@pytest.fixture
def adata(fcs_file, tmp_path):
    for name, spill in (("a.fcs", 0.1), ("b.fcs", 0.3)):
        rows = np.column_stack([np.arange(len(TRUE)), TRUE @ [[1, spill], [0.05, 1]]])
        fcs_file(name, rows, CHANNELS, keywords={"$SPILLOVER": f"2,A,B,1,{spill},0.05,1"})
    return ch.io.read_fcs(tmp_path)


def is_ready(adata, layer=None):
    try:
        require_ready(adata, select_channels(adata, None), layer)
    except ValueError as error:
        assert "ch.pp.arcsinh" in str(error)
        return False
    return True


def test_arcsinh_changes_markers_once_and_keeps_the_raw_values(adata):
    before = adata.X.copy()
    ch.pp.arcsinh(adata, cofactor={"CD3": 5, "B": 150})
    np.testing.assert_allclose(adata.X[:, 1:], np.arcsinh(before[:, 1:] / [5, 150]), rtol=1e-6)
    np.testing.assert_array_equal(adata.X[:, 0], before[:, 0])
    np.testing.assert_array_equal(adata.layers["raw"], before)
    for step in (ch.pp.arcsinh, ch.pp.logicle, ch.pp.compensate):
        with pytest.raises(ValueError, match="already transformed by arcsinh"):
            step(adata)


@pytest.mark.parametrize("cofactor", [0, -1, np.nan, "5", [1, 2, 3]])
def test_a_bad_cofactor_changes_nothing(adata, cofactor):
    with pytest.raises(ValueError, match="cofactor"):
        ch.pp.arcsinh(adata, cofactor=cofactor)
    assert "raw" not in adata.layers


def test_views_and_copies_leave_the_original_alone(adata):
    before = adata.X.copy()
    view = adata[:10]
    ch.pp.arcsinh(view, keep_raw=False)
    assert is_ready(view)
    assert is_ready(ch.pp.arcsinh(adata, copy=True))
    np.testing.assert_array_equal(adata.X, before)


def test_readiness_follows_the_steps(adata):
    assert is_ready(ad.AnnData(adata.X))
    assert not is_ready(adata)
    assert is_ready(ch.pp.mark_ready(adata, copy=True))
    ch.pp.compensate(adata)
    assert not is_ready(adata)
    ch.pp.arcsinh(adata, markers="CD3")
    assert not is_ready(adata)
    ch.pp.logicle(adata, markers="B")
    assert is_ready(adata)
    assert not is_ready(adata, "raw")
    assert [step.partition("(")[0] for step in adata.uns["preprocessing"]["steps"]] == [
        "compensate",
        "arcsinh",
        "logicle",
    ]
    adata.X = adata.layers["raw"].copy()
    assert not is_ready(adata)
    ch.pp.compensate(adata)
    np.testing.assert_allclose(adata.X[:1500, 1:], TRUE, rtol=1e-4)


@pytest.mark.parametrize("ready", [False, True])
def test_the_record_survives_subsets_files_and_concatenation(adata, tmp_path, ready):
    if ready:
        ch.pp.arcsinh(adata, keep_raw=False)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    small = ch.pp.subsample(adata, n=2, copy=True)
    joined = ad.concat([small, small], index_unique="-")
    for each in (adata[[1], 1:], ad.read_h5ad(tmp_path / "saved.h5ad"), small, joined):
        assert is_ready(each) == ready


def test_a_half_transformed_concatenation_is_neither_clustered_nor_transformed(adata):
    joined = ad.concat([ch.pp.arcsinh(adata[:1500], copy=True), adata[1500:1600]])
    assert not is_ready(joined)
    with pytest.raises(ValueError, match="already"):
        ch.pp.arcsinh(joined)


def test_changes_by_other_means_pass_and_are_not_transformed_again(adata):
    adata.layers["mine"] = np.arcsinh(adata.X / 5)
    assert is_ready(adata, "mine")
    adata.X = adata.layers["mine"].copy()
    assert is_ready(adata)
    with pytest.raises(ValueError, match="force=True"):
        ch.pp.arcsinh(adata)
    ch.pp.arcsinh(adata, force=True)
    assert "raw" not in adata.layers


def test_linear_values_that_were_rescaled_are_still_linear(adata):
    adata.X *= 1.02
    assert not is_ready(adata)
    expected = np.arcsinh(adata.X[:, 1:] / 5)
    ch.pp.arcsinh(adata, cofactor=5)
    np.testing.assert_allclose(adata.X[:, 1:], expected, rtol=1e-6)


@pytest.mark.parametrize("by_us", [False, True])
def test_a_rebuilt_transformed_object_is_clustered_and_not_transformed_again(adata, by_us):
    source = ch.pp.arcsinh(adata, cofactor=150, copy=True) if by_us else adata
    rebuilt = ad.AnnData(source.X if by_us else np.arcsinh(adata.X / 150), obs=source.obs, var=source.var)
    assert is_ready(rebuilt)
    with pytest.raises(ValueError, match="already"):
        ch.pp.arcsinh(rebuilt)


def test_values_transformed_by_hand_are_not_exported_as_read(adata, tmp_path):
    adata.X = np.arcsinh(adata.X / 150)
    for each in (adata, ch.pp.mark_ready(adata, copy=True)):
        with pytest.raises(ValueError, match="has changed since it was read"):
            ch.io.write_fcs(each, tmp_path / "out")


@pytest.mark.parametrize("merge", [None, "first"])
@pytest.mark.parametrize(("first", "second"), [(5, 150), ({"CD3": 5, "B": 150}, {"CD3": 150, "B": 5})])
def test_objects_join_only_if_their_cofactors_agree(adata, merge, first, second):
    def joined(*cofactors):
        parts = [ch.pp.arcsinh(adata, cofactor=each, keep_raw=False, copy=True) for each in cofactors]
        return ad.concat(parts, merge=merge, index_unique="-")

    assert is_ready(joined(first, first))
    with pytest.raises(ValueError, match="transformed in different ways"):
        ch.pp.neighbors(mixed := joined(first, second))
    assert is_ready(ch.pp.mark_ready(mixed, copy=True))


def test_the_record_has_numbers_as_numbers(adata):
    ch.pp.arcsinh(adata, cofactor={"CD3": 123.456789})
    ch.pp.logicle(adata, w={"B": 0.75})
    np.testing.assert_array_equal(adata.var["arcsinh_cofactor"], [np.nan, 123.456789, np.nan])
    assert adata.var.iloc[2][["logicle_t", "logicle_m", "logicle_w", "logicle_a"]].tolist() == [262144, 4.5, 0.75, 0]


def test_a_blank_tube_and_dim_metals_are_linear(fcs_file, tmp_path):
    rng, channels = np.random.default_rng(0), [f"Nd14{n}Di|CD{n}" for n in range(2, 8)]
    for name, means in (("blank.fcs", [0.3] * 6), ("cells.fcs", [100] + [0.3] * 5)):
        fcs_file(name, rng.poisson(means, (400, 6)) * rng.uniform(0.5, 1, (400, 6)), channels)
    ch.pp.arcsinh(adata := ch.io.read_fcs(tmp_path))
    assert set(adata.var["arcsinh_cofactor"]) == {5}


def test_graphs_become_stale_and_scanpy_still_takes_them(adata):
    import scanpy as sc

    adata = adata[:60].copy()
    adata.obsp["connectivities"] = adata.obsp["distances"] = sparse.eye(60, k=1, format="csr")
    adata.uns["neighbors"] = {"distances_key": "distances", "connectivities_key": "connectivities", "params": {}}
    ch.pp.arcsinh(adata)
    assert adata.uns["neighbors"]["params"]["stale"]
    sc.tl.leiden(adata, flavor="igraph", n_iterations=1)
    assert adata.obs["leiden"].nunique() > 1


def test_each_file_is_compensated_once_with_its_own_matrix(adata):
    ch.pp.compensate(adata)
    np.testing.assert_allclose(adata.X[:, 1:], np.vstack([TRUE, TRUE]), rtol=1e-4)
    with pytest.raises(ValueError, match="already compensated"):
        ch.pp.compensate(adata)


def test_a_given_matrix(adata, tmp_path):
    (tmp_path / "spill.csv").write_text(",A :: CD3,B :: CD4\nB :: CD4,5,100\nA :: CD3,100,10\n")
    frame = pd.DataFrame([[1, 0.1], [0.05, 1]], columns=["CD3", "CD4/CD8"])
    for matrix in (frame, tmp_path / "spill.csv", adata.uns["files"]["a.fcs"]["spill"]):
        np.testing.assert_allclose(ch.pp.compensate(adata, matrix=matrix, copy=True).X[:1500, 1:], TRUE, rtol=1e-4)


@pytest.mark.parametrize(
    ("spill", "message"),
    [(None, "no complete"), ("2,A,Z,1,0.1,0.2,1", r"needs the channels \['Z'\]"), ("2,A,B,1,1,1,1", "inverted")],
)
def test_an_unusable_matrix_is_refused_with_the_file(fcs_file, spill, message):
    adata = ch.io.read_fcs(fcs_file("c.fcs", [[1, 2, 3]], CHANNELS, keywords={"SPILL": spill}))
    with pytest.raises(ValueError, match=rf"c\.fcs.*{message}"):
        ch.pp.compensate(adata)
    assert adata.X.tolist() == [[1, 2, 3]]


def test_stored_values_with_a_gain_are_not_compensated(fcs_file):
    path = fcs_file("c.fcs", [[1, 2, 3]], CHANNELS, keywords={"SPILL": "2,A,B,1,0.1,0,1", "$P2G": 4})
    with pytest.raises(ValueError, match="scale=True"):
        ch.pp.compensate(ch.io.read_fcs(path, scale=False))


def test_values_agree_with_flowkit(data_dir):
    flowkit = pytest.importorskip("flowkit")
    path = data_dir / "gates/flowjo/68983.fcs"
    sample, adata = flowkit.Sample(path), ch.io.read_fcs(path)
    sample.apply_compensation(sample.metadata["spill"])
    ch.pp.compensate(adata)
    np.testing.assert_allclose(adata.X, sample.get_events("comp"), rtol=1e-6, atol=1e-6)
    markers = adata.var["is_marker"].to_numpy()
    # Gating-ML's arcsinh with T = cofactor * sinh(M ln 10) is ours divided by M ln 10.
    for ours, theirs, factor in (
        (ch.pp.logicle(adata, w=1, copy=True), flowkit.transforms.LogicleTransform(262144, 1, 4.5, 0), 1),
        (
            ch.pp.arcsinh(adata, cofactor=5, copy=True),
            flowkit.transforms.AsinhTransform(5 * np.sinh(np.log(10)), 1, 0),
            np.log(10),
        ),
    ):
        sample.apply_transform(theirs)
        np.testing.assert_allclose(ours.X[:, markers], factor * sample.get_events("xform")[:, markers], atol=1e-5)


def test_logicle_maps_the_top_to_one_and_keeps_nan():
    adata = ad.AnnData(np.array([[262144, 0, np.nan]]))
    ch.pp.logicle(adata)
    np.testing.assert_allclose(adata.X, [[1, 0.5 / 4.5, np.nan]], rtol=1e-6)


def test_subsample_is_seeded_for_each_sample(adata):
    both = ch.pp.subsample(adata, n=100, copy=True)
    assert list(both.obs["sample"].value_counts()) == [100, 100]
    assert list(ch.pp.subsample(adata[1500:], n=100, copy=True).obs_names) == list(both.obs_names[100:])
    assert list(ch.pp.subsample(adata, n=100, random_state=1, copy=True).obs_names) != list(both.obs_names)
    assert ch.pp.subsample(adata, n=10**6, copy=True).n_obs == 3000
    ch.pp.subsample(adata, fraction=0.1, by=None)
    assert adata.n_obs == 300
    with pytest.raises(ValueError, match="fraction"):
        ch.pp.subsample(adata, n=0.5)


@pytest.mark.parametrize("transform", [ch.pp.arcsinh, ch.pp.logicle])
@pytest.mark.parametrize("spread", [30, 1_000])
def test_default_scales_leave_the_negative_population_of_a_dye_one_peak(fcs_file, transform, spread):
    values = np.random.default_rng(0).normal(0, spread, 6_000) + np.repeat([0, 50_000], [5_000, 1_000])
    adata = ch.io.read_fcs(fcs_file("a.fcs", values[:, None], ["PE-A|CD4"]))
    transform(adata)
    negative, positive = np.split(adata.X[:, 0], [5_000])
    counts = np.histogram(negative, 7, np.quantile(negative, [0.01, 0.99]))[0]
    assert counts[3] > 0.8 * counts.max()
    assert positive.min() > negative.max()


def test_a_spillover_file_with_a_title_or_a_word(tmp_path):
    adata = ad.AnnData(pd.DataFrame({"A": [100.0], "B": [25.0]}, index=["cell"]))
    (tmp_path / "spill.csv").write_text("Matrix of Monday\n,A,B\nA,1,0.25\nB,0,1\n")
    assert ch.pp.compensate(adata, matrix=tmp_path / "spill.csv", copy=True).X.tolist() == [[100, 0]]
    (tmp_path / "spill.csv").write_text(",A,B\nA,1,n/a\nB,0,1\n")
    with pytest.raises(ValueError, match="of A into B is 'n/a'"):
        ch.pp.compensate(adata, matrix=tmp_path / "spill.csv")


@pytest.mark.parametrize(("t", "m", "w", "a"), [(262144, 4.5, 0.5, 0), (4e6, 5.5, 2, 1), (1024, 4, 0, 0)])
def test_logicle_is_within_a_millionth_of_flowutils_at_any_magnitude(t, m, w, a):
    from flowutils import transforms

    sizes = 10 ** np.random.default_rng(0).uniform(-6, 12, 20_000)
    values = np.r_[0, sizes, -sizes].astype("f4")
    ch.pp.logicle(adata := ad.AnnData(values[:, None].copy()), t=t, m=m, w=w, a=a)
    expected = transforms.logicle(values.astype("f8"), None, t=t, m=m, w=w, a=a)
    np.testing.assert_allclose(adata.X[:, 0], expected, atol=1e-6, rtol=0)
