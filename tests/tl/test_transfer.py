import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.spatial import KDTree
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

import cytohebb as ch

NAMES = ["CD3", "CD4", "CD8"]


def blobs(n, seed, names=NAMES):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    values = (rng.normal(size=(n, 3)) + 12 * np.eye(3)[kind]).astype("f4")
    obs = pd.DataFrame({"gate": pd.Categorical.from_codes(kind, ["z", "a", "m"])}, index=np.arange(n).astype(str))
    return AnnData(values, obs=obs, var=pd.DataFrame(index=names))


def marrow(n, seed, cofactor=5):
    ch.pp.arcsinh(adata := ch.datasets.marrow_simulated(n, random_state=seed), cofactor=cofactor)
    return adata


def test_labels_keep_the_names_order_and_colours_of_the_reference():
    reference, query = blobs(900, 0), blobs(500, 1)
    reference.uns["gate_colors"] = ["red", "green", "blue"]
    ch.tl.transfer(query, reference, "gate", key_added="found", max_remoteness=None)
    pd.testing.assert_series_equal(query.obs["found"], query.obs["gate"], check_names=False)
    assert query.uns["found_colors"] == ["red", "green", "blue"]
    np.testing.assert_allclose(query.obs["found_confidence"], 1, rtol=1e-5)
    assert list(reference.obs.columns) == ["gate"]


def test_the_vote_equals_a_plain_numpy_one():
    rng = np.random.default_rng(0)
    known, new, labels = rng.normal(size=(800, 4)), rng.normal(size=(300, 4)) * 1.5, rng.integers(3, size=800) ** 2 // 2
    query = AnnData(new)
    ch.tl.transfer(query, AnnData(known, obs={"kind": labels}), "kind")
    own, (distances, nearest) = KDTree(known).query(known, 16)[0][:, 1:], KDTree(known).query(new, 16)
    votes = (
        np.exp(-4 * distances**2 / (distances[:, -1:] * own[nearest, -1])) / np.bincount(labels)[labels[nearest]] ** 0.2
    )
    shares = np.einsum("cn,cnl->cl", votes, np.eye(3)[labels[nearest]]) / votes.sum(axis=1, keepdims=True)
    remote = distances.mean(axis=1) / own[nearest].mean(axis=(1, 2)) > 2
    assert 0 < remote.sum() < 100
    assert list(query.obs["kind"]) == list(np.where(remote, "unassigned", shares.argmax(axis=1).astype(str)))
    np.testing.assert_allclose(query.obs["kind_confidence"], np.where(remote, 0, shares.max(axis=1)), atol=1e-4)


def test_it_beats_a_plain_vote_on_held_out_marrow(data_dir):
    data = np.load(data_dir / "gated" / "marrow.npz")
    values, gates = data["X"], data["labels"]
    query = AnnData(values[1::8])
    ch.tl.transfer(query, AnnData(values[::4], obs={"gate": gates[::4]}), "gate")
    plain = KNeighborsClassifier(30, algorithm="brute").fit(values[::4], gates[::4]).predict(values[1::8])
    ours, theirs = (
        f1_score(gates[1::8], found, labels=np.unique(gates), average="macro") for found in (query.obs["gate"], plain)
    )
    assert ours > theirs + 0.02


def test_a_population_that_the_reference_lacks_stays_unassigned(logged_warnings):
    reference, query = blobs(3000, 0), blobs(3000, 1)
    ch.tl.transfer(query, reference[reference.obs["gate"] != "a"], "gate", key_added="found")
    unassigned = query.obs["found"] == "unassigned"
    assert unassigned[query.obs["gate"] == "a"].all()
    assert unassigned[query.obs["gate"] != "a"].mean() < 0.03
    assert list(query.obs["found"].cat.categories) == ["z", "m", "unassigned"]
    assert any("unlike any" in message for message in logged_warnings)


def test_cells_like_the_ungated_ones_stay_unassigned():
    reference, query = blobs(900, 0), blobs(300, 1)
    reference.obs["gate"] = reference.obs["gate"].cat.remove_categories("m")
    ch.tl.transfer(query, reference, "gate", key_added="found", max_remoteness=None)
    assert list(query.obs["found"]) == list(query.obs["gate"].astype(str).replace("m", "unassigned"))


def test_markers_are_matched_by_name_whatever_their_order_and_metal():
    reference = blobs(900, 0, ["170Er_CD3", "145Nd_CD4", "CD8"])
    query = blobs(300, 1, ["154Sm_CD3", "cd4", "CD8-FITC"])[:, ::-1].copy()
    ch.tl.transfer(query, reference, "gate", key_added="found", max_remoteness=None)
    assert list(query.obs["found"]) == list(query.obs["gate"])
    with pytest.raises(KeyError, match=r"145Nd_CD4.*markers="):
        ch.tl.transfer(query[:, [0, 2]], reference, "gate", key_added="found")


def test_it_compares_the_markers_that_were_clustered_on():
    reference, query = blobs(900, 0), blobs(300, 1)[:, :2].copy()
    ch.tl.rhlc(reference, markers=["CD4", "CD3"])
    ch.tl.transfer(query, reference, "rhlc")
    assert list(query.uns["rhlc"]["params"]["markers"]) == ["CD4", "CD3"]


def test_differing_transforms_are_refused():
    query = marrow(300, 1, cofactor=150)
    with pytest.raises(ValueError, match=r"cofactor=150.*query.*cofactor=5.*reference"):
        ch.tl.transfer(query, marrow(1000, 0), "gate", key_added="found")
    assert "found" not in query.obs


def test_the_querys_own_labels_are_not_replaced_unasked():
    reference, query = blobs(300, 0), blobs(100, 1)
    with pytest.raises(ValueError, match="key_added"):
        ch.tl.transfer(query, reference, "gate")
    del query.obs["gate"]
    for _ in range(2):
        ch.tl.transfer(query, reference, "gate")
    assert np.mean(query.obs["gate"].astype(str) == blobs(100, 1).obs["gate"].astype(str)) > 0.95


@pytest.mark.parametrize("n_reference", [2, 5, 17])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-20)])
def test_a_tiny_reference_labels_its_own_cells(n_reference, offset, unit):
    values = np.arange(n_reference)[:, None] * np.ones(2) * unit + offset
    query, halves = AnnData(values), np.where(np.arange(n_reference) < n_reference / 2, "low", "high")
    ch.tl.transfer(query, AnnData(values, obs={"half": halves}), "half")
    assert list(query.obs["half"].iloc[[0, -1]]) == ["low", "high"]


def test_heaps_of_identical_cells():
    values = np.repeat(np.eye(3, dtype="f4"), 900, axis=0)
    query = AnnData(np.vstack([np.eye(3), [[50, 50, 50]]]))
    ch.tl.transfer(query, AnnData(values, obs={"heap": np.repeat(list("abc"), 900)}), "heap")
    assert list(query.obs["heap"]) == ["a", "b", "c", "unassigned"]


def test_threads_change_nothing():
    reference, query = marrow(6000, 0), marrow(4000, 1)
    one, three = (ch.tl.transfer(query, reference, "gate", key_added="found", n_jobs=n, copy=True).obs for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
