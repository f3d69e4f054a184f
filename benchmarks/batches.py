"""Print the figures of docs/batches.md.

python benchmarks/batches.py DATA [gates] [replicates] [biology] [transfer] [speed]

DATA holds batches/, gated/ and studies/bcrxl/. The peers are harmonypy, cycombinepy, which needs pandas 2, and
cytonormpy, which is installed with --no-deps beside pytometry. Those that are missing are left out.
"""

import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData
from common import f_of_gates, fastest, rhlc, run_parts, show

import cytohebb as ch

Method = Callable[[AnnData], np.ndarray]


def ours(adata: AnnData, **options: object) -> np.ndarray:
    """Correct with the defaults."""
    return ch.pp.correct_batches(adata, copy=True, keep_raw=False, **options).X


def harmony(adata: AnnData) -> np.ndarray:
    """Run Harmony on the markers themselves."""
    import harmonypy

    return np.asarray(harmonypy.run_harmony(adata.X, adata.obs, "batch", verbose=False).Z_corr)


def cycombine(adata: AnnData) -> np.ndarray:
    """Run cyCombine, with the condition as its covariate."""
    import cycombinepy

    covariate = "condition" if "condition" in adata.obs else None
    return cycombinepy.batch_correct(adata, covar=covariate, copy=True).layers["cycombine_corrected"]


def cytonorm(adata: AnnData) -> np.ndarray:
    """Run CytoNorm with ten FlowSOM clusters on the anchors, or without any on a sample drawn from each batch."""
    import cytonormpy

    kinds = np.where(adata.obs.get("anchor", np.zeros(adata.n_obs, bool)), "ref", "other")
    obs = adata.obs[["batch", "sample"]].astype(str).assign(reference=kinds, batch=pd.factorize(adata.obs["batch"])[0])
    obs["file_name"] = obs["sample"] + obs["reference"]
    copy = AnnData(adata.X.copy(), obs=obs, var=adata.var[[]], layers={"compensated": adata.X.copy()})
    model = cytonormpy.CytoNorm()
    model.add_clusterer(cytonormpy.FlowSOM(n_clusters=10, seed=0))
    model.run_anndata_setup(copy, channels=list(copy.var_names))
    model.run_clustering(test_cluster_cv=False)
    model.calculate_quantiles()
    model.calculate_splines()
    with redirect_stdout(None):
        model.normalize_data(n_jobs=1)
    return copy.layers["cyto_normalized"]


PEERS = {"harmonypy": harmony, "cycombinepy": cycombine, "cytonormpy": cytonorm}
METHODS: dict[str, Method] = {"none": lambda adata: adata.X, "cytohebb": ours}
METHODS |= {name: method for name, method in PEERS.items() if find_spec(name)}


def load(path: Path) -> AnnData:
    """Read an .npz file."""
    data = np.load(path)
    obs = pd.DataFrame({name: data[name] for name in ("labels", "sample", "batch") if name in data}).rename(index=str)
    return AnnData(data["X"].astype(np.float32), obs=obs, var=pd.DataFrame(index=data["markers"]))


def gap(clusters: np.ndarray, batches: np.ndarray) -> float:
    """Return the total variation distance between the batches' cluster frequencies, averaged over pairs."""
    shares = pd.crosstab(np.asarray(batches), clusters, normalize="index").to_numpy()
    return float(np.mean([np.abs(a - b).sum() / 2 for a, b in combinations(shares, 2)]))


def marker_gap(values: np.ndarray, batches: np.ndarray) -> float:
    """Return the earth mover's distance between two batches in one marker, in its standard deviations, on average."""
    quantiles = [np.quantile(values[batches == batch], np.linspace(0.01, 0.99, 99), axis=0) for batch in set(batches)]
    return float(np.mean([np.abs(a - b) / values.std(axis=0) for a, b in combinations(quantiles, 2)]))


def gates(data: Path) -> None:
    """Score RHLC against the gates after each method."""
    for name in ("multicenter", "flowatlas_all"):
        adata, rows = load(data / f"batches/{name}.npz"), {}
        bare = AnnData(adata.X, obs=adata.obs[["batch"]])
        seeds = {f"cytohebb, seed {seed}": lambda adata, seed=seed: ours(adata, random_state=seed) for seed in (1, 2)}
        for method, correct in (
            METHODS | seeds | {"cytohebb, samples unknown": lambda _, bare=bare: ours(bare)}
        ).items():
            clusters = rhlc(correct(adata))
            rows[method] = {
                "F": f_of_gates(adata.obs["labels"], clusters).mean(),
                "gap": gap(clusters, adata.obs["batch"]),
            }
        show(name, pd.DataFrame(rows).T)


def replicates(data: Path) -> None:
    """Compare the clusters of a sample that ran in every batch, among cells that are no anchors."""
    for name in ("aurora_batches", "cytonorm_batches"):
        events = ch.io.read_fcs(data / "batches" / name, samples=data / "batches" / name / "samples.csv")
        ch.pp.arcsinh(events)
        obs = events.obs[["batch", "sample"]].copy()
        if "role" in events.obs:
            obs["anchor"], held_out = events.obs["role"] == "train", events.obs["role"] == "validate"
        else:  # each batch has the reference once, so half of its cells are the anchor
            is_reference, is_odd = events.obs["reference"].astype(str) == "True", events.obs["event"] % 2 == 1
            obs["anchor"], held_out = is_reference & is_odd, is_reference & ~is_odd
        types = events[:, events.var["marker_class"] == "type"]
        adata, rng, rows = AnnData(types.X.copy(), obs=obs, var=types.var[[]]), np.random.default_rng(0), {}
        adata.obs["clean"] = ~held_out  # which keeps them out of our fit. Harmony and cyCombine see all cells.
        batches = obs["batch"][held_out].to_numpy()
        for method, correct in (METHODS | {"cytohebb, anchors": lambda adata: ours(adata, anchors="anchor")}).items():
            values, found = np.asarray(correct(adata), np.float32), []
            for _ in range(8):  # another order of the rows moves the borders of clusters
                order = rng.permutation(len(values))
                clusters = rhlc(values[order])[np.argsort(order)][held_out]
                found.append(
                    (gap(clusters, batches), np.mean([gap(clusters, rng.permutation(batches)) for _ in range(5)]))
                )
            rows[method] = dict(zip(("gap", "by chance"), np.mean(found, axis=0), strict=True))
            rows[method]["markers"] = marker_gap(values[held_out], batches)
            rows[method]["markers by chance"] = marker_gap(values[held_out], rng.permutation(batches))
        show(name, pd.DataFrame(rows).T)


def planted(adata: AnnData, rng: np.random.Generator) -> dict[str, Callable[[Method], float]]:
    """Return each test of the biology, on multicenter with 6 of 8 samples treated in one batch and 2 in the other."""
    numbers = adata.obs["sample"].astype(int)
    treated = (numbers <= 6) | (numbers >= 15)
    adata.obs["condition"] = np.where(treated, "treated", "control")

    def effect(values: pd.Series) -> float:
        by_sample = values.groupby([adata.obs["batch"], treated, numbers]).mean()
        return float(by_sample.groupby(level=[0, 1]).mean().unstack().diff(axis=1)[True].mean())

    rare, rows = adata.copy(), np.flatnonzero((adata.obs["batch"] == "B") & (rng.random(adata.n_obs) < 0.01))
    rare.X[rows] = np.array([4.5, 0.5, 5, 0.5, 4, 5, 0.5, 4]) + rng.normal(0, 0.3, (len(rows), 8))
    is_rare = np.isin(np.arange(adata.n_obs), rows)

    # Half of the B cells of the controls go, so that they are twice as many in the treated.
    is_b = adata.obs["labels"] == "gate 1"
    fewer = adata[~(is_b & ~treated & (rng.random(adata.n_obs) < 0.5))].copy()

    def abundance(correct: Method) -> float:
        clusters, truth = pd.Series(rhlc(correct(fewer)), fewer.obs_names), is_b[fewer.obs_names]
        found = truth.groupby(clusters).transform("mean") > 0.5
        logs = [np.log2(each.groupby(numbers).transform("mean")) for each in (found, truth)]
        return effect(logs[0]) / effect(logs[1])

    is_t = adata.obs["labels"] == "gate 4"
    state = rng.normal(1.5, 0.5, adata.n_obs) + 0.8 * (treated & is_t) + 0.6 * (adata.obs["batch"] == "B")
    with_state = AnnData(np.column_stack([adata.X, state]).astype(np.float32), obs=adata.obs)

    def shift(correct: Method) -> float:
        # Across the batches, so that a batch effect that is left shows too
        means = pd.Series(correct(with_state)[:, -1], adata.obs_names)[is_t].groupby(treated).mean()
        return float(means[True] - means[False]) / 0.8

    return {
        "F of 1% in one batch": lambda correct: f_of_gates(np.where(is_rare, "rare", "rest"), rhlc(correct(rare)))[
            "rare"
        ],
        "twofold abundance, kept": abundance,
        "state shift, kept": shift,
    }


def biology(data: Path) -> None:
    """Plant differences, and make up batches where there are none."""
    from sklearn.metrics import adjusted_rand_score

    rng = np.random.default_rng(0)
    tests = planted(load(data / "batches/multicenter.npz"), rng)
    show(
        "Planted", pd.DataFrame({name: {test: run(METHODS[name]) for test, run in tests.items()} for name in METHODS}).T
    )
    marrow = load(data / "gated/marrow.npz")
    marrow.obs["sample"] = marrow.obs["batch"] = rng.integers(3, size=marrow.n_obs).astype(str)
    events = ch.io.read_fcs(data / "studies/bcrxl", samples=data / "studies/bcrxl/samples.csv")
    ch.pp.arcsinh(events)
    types = events[:, events.var["marker_class"] == "type"]
    patients = AnnData(types.X.copy(), obs=events.obs[["sample", "condition"]].copy())
    # Each batch gets one sample of every patient, half of them stimulated.
    is_first = (events.obs["patient"].cat.codes + events.obs["condition"].cat.codes) % 2 == 0
    patients.obs["batch"] = np.where(is_first, "a", "b")
    by_patient = patients.copy()
    by_patient.obs["batch"] = np.where(events.obs["patient"].cat.codes % 2, "a", "b")
    for name, adata in {
        "marrow, by cell": marrow,
        "bcrxl, by sample": patients,
        "bcrxl, by patient": by_patient,
    }.items():
        before, rows = rhlc(adata.X), {}
        for method, correct in list(METHODS.items())[1:]:
            moves = np.abs((after := correct(adata)) - adata.X).mean(axis=0) / adata.X.std(axis=0)
            rows[method] = {
                "mean SD": moves.mean(),
                "worst marker": moves.max(),
                "ARI": adjusted_rand_score(before, rhlc(after)),
            }
        show(f"Made-up batches: {name}", pd.DataFrame(rows).T)


def transfer(data: Path) -> None:
    """Run on one batch of multicenter, name its clusters by their gates, and apply that to the other."""
    adata = load(data / "batches/multicenter.npz")
    with TemporaryDirectory() as name:
        folder, truth = Path(name), {}
        for batch in "AB":
            own = adata[adata.obs["batch"] == batch].copy()
            files = ch.io.write_fcs(own, folder / batch, obs=[])
            pd.DataFrame({"file": [file.name for file in files], "batch": batch}).to_csv(
                folder / f"{batch}.csv", index=False
            )
            truth[batch] = own.obs["labels"].set_axis(
                pd.MultiIndex.from_arrays([own.obs["sample"], own.obs.groupby("sample").cumcount()])
            )

        def labels(cells: AnnData, batch: str) -> pd.DataFrame:
            gate = truth[batch][list(zip(cells.obs["sample"], cells.obs["event"], strict=True))].to_numpy()
            return pd.DataFrame({"cluster": cells.obs["rhlc"].astype(str).to_numpy(), "gate": gate})[gate != ""]

        for old, new in ("AB", "BA"):
            first = ch.workflow.run(folder / old, out=folder / f"run {old}", layout="samples")
            names = labels(first.cells, old).groupby("cluster")["gate"].agg(lambda gates: gates.mode()[0])
            for correct in (False, True):
                options = {
                    "samples": folder / f"{new}.csv",
                    "correct_batches": correct,
                    "out": folder / f"{new} {correct}",
                }
                found = labels(ch.workflow.apply(first.model, folder / new, **options).cells, new)
                right = (found["cluster"].map(names) == found["gate"]).mean()
                print(f"{old} to {new}, {'corrected' if correct else 'as read'}: {right:.1%} of gated cells are right")


def speed(data: Path) -> None:
    """Time multicenter, with its cells drawn again and again with a little noise."""
    adata, rng, rows = load(data / "batches/multicenter.npz"), np.random.default_rng(0), {}
    ours(adata[::20].copy())
    for n_cells in (100_000, 1_000_000, 10_000_000):
        drawn = rng.integers(adata.n_obs, size=n_cells)
        obs = adata.obs[["sample", "batch"]].astype("category").iloc[drawn].reset_index(drop=True).rename(index=str)
        large = AnnData(adata.X[drawn] * rng.lognormal(0, 0.03, (n_cells, 8)).astype(np.float32), obs=obs)
        methods = [name for name in METHODS if name == "cytohebb" or (name != "none" and n_cells <= 1_000_000)]
        rows[n_cells] = {name: fastest(lambda name=name, large=large: METHODS[name](large), 1)[0] for name in methods}
    show("Seconds", pd.DataFrame(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, gates, replicates, biology, transfer, speed)
