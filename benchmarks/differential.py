"""Print the figures of docs/differences.md.

python benchmarks/differential.py DATA [null] [power] [lineages] [known] [speed]

DATA holds studies/, batches/ and whole/activation.npz. The peers need Rscript with edgeR and limma.
"""

import subprocess
import warnings
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from common import fastest, run_parts, show

import cytohebb as ch

# The tests on tables, which spares building an AnnData of cells for each of thousands of studies
from cytohebb.get import _abundance, _design, _state, _testing, _tree

N_STUDIES = 200


class Real(NamedTuple):
    """A real study that RHLC has clustered."""

    counts: pd.DataFrame
    tree: _tree.Tree
    states: _state.States


def activation(data: Path) -> AnnData:
    """Read the 32 samples of T cells at four doses."""
    arrays = np.load(data / "whole/activation.npz")
    obs = pd.DataFrame({name: arrays[name] for name in ("sample", "labels", "ova", "treatment")}).rename(index=str)
    return AnnData(arrays["X"], obs=obs, var=pd.DataFrame(index=arrays["markers"]))


@cache
def real_studies(data: Path) -> dict[str, Real]:
    """Cluster three studies."""
    aurora, multicenter = ch.io.read_fcs(data / "batches/aurora_batches"), np.load(data / "batches/multicenter.npz")
    ch.pp.arcsinh(aurora)
    obs = pd.DataFrame({name: multicenter[name] for name in ("sample", "batch")}).rename(index=str)
    corrected = ch.pp.correct_batches(AnnData(multicenter["X"], obs=obs), copy=True)
    studies = {}
    for name, adata in {"activation": activation(data), "aurora_batches": aurora, "multicenter": corrected}.items():
        ch.tl.rhlc(adata)
        counts, columns = ch.get.frequencies(adata, "rhlc", counts=True, sheet=False), _state.tested_markers(adata)
        states = _state.read_states(adata, "rhlc", counts, columns, _state.chosen_thresholds(adata, columns, None))
        flat = _state.States(*(each.reshape(-1, len(counts)) for each in states))
        studies[name] = Real(counts, _tree.read_tree(adata, "rhlc", "sample"), flat)
    return studies


def design_of(counts: pd.DataFrame) -> _design.Design:
    """Compare the second half of the rows with the first."""
    obs = pd.DataFrame(
        {"sample": pd.Categorical(counts.index, counts.index), "x": np.arange(len(counts)) >= len(counts) // 2}
    )
    sizes = counts.sum(axis=1).rename(index=str).rename_axis("sample")
    return _design.read_design(AnnData(obs=obs.rename(index=str)), sizes, "x", None, None, None, None)


def long_table(counts: pd.DataFrame, hits: np.ndarray, values: np.ndarray | None = None) -> pd.DataFrame:
    """Lay out features by samples for R."""
    table = pd.DataFrame(product(range(len(hits)), range(len(counts))), columns=["feature", "sample"])
    table["condition"], table["total"] = (
        table["sample"] >= len(counts) // 2,
        counts.sum(axis=1).to_numpy()[table["sample"]],
    )
    return table.astype(int).assign(count=hits.ravel(), value=np.nan if values is None else values.ravel())


def peers(tables: list[pd.DataFrame], kind: str) -> pd.DataFrame:
    """Return the peers' p values of each study's features."""
    rows = pd.concat(dict(enumerate(tables)), names=["study"]).reset_index("study")
    with TemporaryDirectory() as folder:
        rows.to_csv(given := Path(folder, "in.csv"), index=False)
        script, found = Path(__file__).with_name("diffcyt_engines.R"), Path(folder, "out.csv")
        subprocess.run(["Rscript", script, given, found, kind], check=True)
        return pd.read_csv(found).set_axis(rows["study"][rows["sample"] == 0])


def any_found(p_values: pd.DataFrame) -> dict[str, float]:
    """Return the share of studies with any FDR under 0.05."""
    by_study = p_values.groupby(level=0)
    return (
        by_study.agg(lambda p: _testing.false_discovery_rates(p.reset_index(drop=True)).min() < 0.05).mean().to_dict()
    )


def simulated(n: int, is_uneven: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Count 30 clusters from common to nearly absent, with depths that vary tenfold, and one tube of 3 or 50 cells."""
    shares = np.geomspace(1, 1e-4, 30) * rng.lognormal(0, rng.uniform(0.1, 0.7, 30), (2 * n, 30))
    depths = np.geomspace(2_000, 20_000, 100)[rng.integers(100, size=2 * n)] * np.repeat(
        [0.2 if is_uneven else 1, 1], n
    )
    depths[rng.integers(2 * n)] = rng.choice([3, 50])
    counts = rng.multinomial(depths.astype(int), shares / shares.sum(axis=1, keepdims=True))
    return pd.DataFrame(counts).rename(columns=str)


def null(data: Path) -> None:
    """Count the studies with any finding where nothing differs."""
    rng, rows = np.random.default_rng(0), {}
    for n, is_uneven in product((3, 5, 10, 20), (False, True)):
        studies = [simulated(n, is_uneven, rng) for _ in range(2 * N_STUDIES)]
        ours = np.mean([_abundance.by_cluster(each, design_of(each))["fdr"].min() < 0.05 for each in studies])
        theirs = any_found(peers([long_table(each, each.to_numpy().T) for each in studies[:N_STUDIES]], "counts"))
        rows[f"simulated, {n} a side{', 5 times the depth on one' * is_uneven}"] = {"abundance": ours} | theirs
    for (name, real), n in product(real_studies(data).items(), (3, 8)):
        found, by_counts, by_medians = [], [], []
        for _ in range(N_STUDIES):
            some = rng.permutation(len(real.counts))[: 2 * n]
            counts, tree = real.counts.iloc[some], real.tree._replace(counts=real.tree.counts.iloc[some])
            design, states = design_of(counts), _state.States(*(each[:, some] for each in real.states))
            p_values = [test(states, design.comparisons[0])["p"] for test in (_state._medians, _state._positives)]
            rates = _abundance.by_cluster(counts, design)["fdr"], _abundance.along_tree(counts, tree, design)["fdr"]
            found.append(
                [
                    each.min() < 0.05
                    for each in (*rates, _testing.false_discovery_rates(pd.concat(p_values, ignore_index=True)))
                ]
            )
            by_counts.append(long_table(counts, counts.to_numpy().T))
            by_medians.append(long_table(counts, states.sizes, states.medians / states.sizes))
        ours = dict(zip(("abundance", "tree", "state"), np.mean(found, axis=0), strict=True))
        rows[f"{name}, {n} a side"] = (
            ours | any_found(peers(by_counts, "counts")) | any_found(peers(by_medians, "medians"))
        )
    show("Share of null studies with any FDR < 0.05", pd.DataFrame(rows).T)


def recall(p_values: pd.Series, is_changed: np.ndarray) -> float:
    """Return the share of the changes that are found at the threshold whose true FDR is 10%."""
    truth = is_changed[np.argsort(p_values.fillna(1).to_numpy(), kind="stable")]
    found = np.cumsum(truth)
    return float(found[found >= 0.9 * np.arange(1, len(truth) + 1)].max(initial=0) / truth.sum())


def thinned(counts: pd.DataFrame, kept: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Keep a share of each column's cells in one half of the samples. The others stay in the total."""
    values, half = counts.to_numpy(int).copy(), slice(*sorted((len(counts) // 2, rng.choice([0, len(counts)]))))
    values[half] = rng.binomial(values[half], kept)
    return pd.DataFrame(values, counts.index, counts.columns).assign(unassigned=counts.sum(axis=1) - values.sum(axis=1))


def power(data: Path) -> None:
    """Plant twofold changes in a fifth of the clusters, and shifts of half the cells' SD in a tenth of the medians."""
    rng, rows = np.random.default_rng(0), {}
    for (name, real), n in product(real_studies(data).items(), (3, 8)):
        results = {"abundance": ([], [], []), "state": ([], [], [])}
        for _ in range(N_STUDIES):
            some = rng.permutation(len(real.counts))[: 2 * n]
            is_changed = rng.random(real.counts.shape[1]) < 0.2
            counts = thinned(real.counts.iloc[some], np.where(is_changed, 0.5, 1), rng)
            design, states = design_of(counts), _state.States(*(each[:, some] for each in real.states))
            ours = _abundance.by_cluster(counts, design).set_index("cluster")["p_value"][real.counts.columns]
            is_shifted, spreads = (
                rng.random(len(states.sizes)) < 0.1,
                np.sqrt(states.variances.sum(1) / states.sizes.sum(1)),
            )
            shifts = np.outer(np.nan_to_num(is_shifted * spreads / 2), np.arange(2 * n) >= n)
            states = states._replace(medians=states.medians + shifts * states.sizes)
            found = {
                "abundance": (ours, is_changed, long_table(counts, counts.to_numpy().T[:-1])),
                "state": (
                    _state._medians(states, design.comparisons[0])["p"],
                    is_shifted,
                    long_table(counts, states.sizes, states.medians / states.sizes),
                ),
            }
            for test, parts in found.items():
                for collected, part in zip(results[test], parts, strict=True):
                    collected.append(part)
        row = rows[f"{name}, {n} a side"] = {}
        for (test, (ours, truth, tables)), kind in zip(results.items(), ("counts", "medians"), strict=True):
            p_values = {test: pd.concat(ours)} | dict(peers(tables, kind).items())
            row |= {method: recall(each, np.concatenate(truth)) for method, each in p_values.items()}
    show("Share of planted changes found, at a true FDR of 10%", pd.DataFrame(rows).T)


def independent(rng: np.random.Generator) -> Real:
    """Simulate 200 samples of 40 clusters, which vary independently by 30%."""
    shares = rng.lognormal(0, 0.7, 40) * rng.lognormal(0, 0.3, (200, 40))
    counts = pd.DataFrame(rng.multinomial(10_000, shares / shares.sum(axis=1, keepdims=True))).rename(columns=str)
    centres = AnnData(rng.normal(size=(40, 5)), obs=pd.DataFrame({"cluster": counts.columns}, counts.columns))
    tree = _tree.read_tree(centres, "cluster", None)
    return Real(counts, tree._replace(counts=counts[tree.tips]), None)


def lineages(data: Path) -> None:
    """Thin a whole lineage of 4 to 12 clusters, and count the studies in which any change within it is reported."""
    rng, rows = np.random.default_rng(0), {}
    for (name, real), kept in product(
        (real_studies(data) | {"simulated": independent(rng)}).items(), (0.85, 0.75, 0.5)
    ):
        nodes, found = (
            real.tree.nodes["cluster"].str.replace(r"[ab]+$", "", regex=True).str.split(" + ", regex=False).map(set),
            [],
        )
        tips, sizes = nodes[: len(real.tree.tips)], real.tree.sums(real.tree.counts.mean().to_numpy())
        candidates = nodes[nodes.map(len).between(4, 12) & (sizes < 0.5 * sizes[-1])]
        for _ in range(N_STUDIES if len(candidates) else 0):
            lineage, some = candidates.iloc[rng.integers(len(candidates))], rng.permutation(len(real.counts))[:12]
            parts = thinned(
                real.tree.counts.iloc[some].set_axis(real.counts.index[some]),
                np.where(tips.map(lineage.issuperset), kept, 1),
                rng,
            )
            counts = parts.T.groupby([*tips.map(min), "unassigned"]).sum().T
            design, tree = design_of(counts), real.tree._replace(counts=parts.iloc[:, :-1])
            row = []
            for table in (_abundance.by_cluster(counts, design), _abundance.along_tree(counts, tree, design)):
                reported = [set(each.rstrip("ab").split(" + ")) for each in table["cluster"][table["fdr"] < 0.05]]
                covered = set().union(*reported) & lineage
                row += [
                    bool(covered),
                    len(covered) / len(lineage),
                    np.mean([not each & lineage for each in reported] or [0]),
                ]
            found.append(row)
        if found:
            names = [f"{test}: {what}" for test in ("flat", "tree") for what in ("any", "its clusters", "false")]
            rows[f"{name}, {kept:.0%} left"] = dict(zip(names, np.mean(found, axis=0), strict=True))
    show("Changes that span a lineage, 6 samples a side", pd.DataFrame(rows).T)


def known(data: Path) -> None:
    """Look for what is known to change."""
    for name, lineage, marker in (("bcrxl", ["CD20"], "pS6"), ("aurora_tcells", ["CD4"], "TNFa")):
        with TemporaryDirectory() as folder:
            results = ch.workflow.run(
                data / "studies" / name, samples=data / "studies" / name / "samples.csv", out=folder
            )
        limits, table = ch.get.thresholds(results.cells)["threshold"], results.tables["differential_state"]
        inside = (results.tables["medians"][lineage] > limits[lineage]).all(axis=1)
        rows = table[table["cluster"].isin(inside.index[inside]) & (table["marker"] == marker)]
        show(
            f"{name}: {table.attrs['model']}",
            rows.iloc[:4][["cluster", "statistic", "value", "value_reference", "p", "fdr"]].astype(
                {"p": str, "fdr": str}
            ),
        )
    adata = activation(data)
    table = ch.get.differential_state(adata, "labels", "ova", trend="rank", covariates="treatment", markers="CD69")
    show(f"activation: {table.attrs['model']}", table[["cluster", "statistic", "effect", "fdr"]].astype({"fdr": str}))


def speed(_: Path) -> None:
    """Time 200 paired samples of 100 clusters and 30 markers, with 20 batches."""
    rng, rows = np.random.default_rng(0), {}
    for n_cells in (100_000, 1_000_000):
        sample, cluster = rng.integers(200, size=n_cells), rng.integers(100, size=n_cells)
        columns = {
            "sample": sample,
            "cluster": cluster,
            "condition": sample % 2,
            "donor": sample // 2,
            "batch": sample % 19,
        }
        obs = pd.DataFrame(columns).astype("category").rename(index=str)
        adata = AnnData(rng.normal(size=(n_cells, 30)).astype(np.float32), obs=obs)
        rows[n_cells] = {
            f"{test.__name__}{', tree' * tree}": fastest(
                lambda test=test, tree=tree, adata=adata: test(
                    adata, "cluster", "condition", paired="donor", covariates="batch", tree=tree
                ),
                1,
            )[0]
            for test, tree in product((ch.get.differential_abundance, ch.get.differential_state), (False, True))
        }
    show("Seconds", pd.DataFrame(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, null, power, lineages, known, speed)
