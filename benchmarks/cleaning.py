"""Print the figures of docs/cleaning.md.

python benchmarks/cleaning.py DATA [gates] [time] [beads] [barcodes] [spillover] [speed]

DATA holds raw/, studies/, gates/flowjo/ and gated/marrow_fcs/.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from anndata import AnnData
from common import run_parts, show

import cytohebb as ch

MANUAL_GATES = {"raw/omip021_raw": "Cells", "gates/flowjo": "Singlets2", "studies/aurora_tcells": "Live"}
STEADY_FILES = [
    *(f"studies/activation/Activation_{number}.fcs" for number in (6, 7, 8, 11, 12)),
    *("raw/omip021_raw/Donor1.fcs", "raw/omip021_raw/Donor2.fcs", "gates/flowjo/68983.fcs"),
    "raw/cytof_raw_qc/raw_cytof.fcs",
]
KEYS = {
    "debarcode_zunder/sample_barcoded_file.fcs": "sample_barcode_key.csv",
    "catalyst/sample_ff.fcs": "sample_key.csv",
}
MASSES = [102, 104, 105, 106, 108, 110]
KEY = pd.DataFrame([[int(m in on) for m in MASSES] for on in combinations(MASSES, 3)], columns=MASSES).rename(index=str)


def gates(data: Path) -> None:
    """Compare with manual gates, and show the debris of each file of a raw study."""
    for folder, gate in MANUAL_GATES.items():
        adata = ch.io.read_fcs(data / folder)
        ch.io.read_gates(adata, next((data / folder).glob("*.wsp")))
        ch.pp.clean(adata)
        members, kept = adata.obsm["gate_membership"], adata.obs["clean"]
        stay, go = kept[members[gate]].mean(), 1 - kept[~members[gate]].mean()
        print(f"{folder}: {stay:.1%} of {gate} stay, and {go:.1%} of the rest go")
        if "Debris" in members:
            print(f"  {1 - kept[members['Debris']].mean():.1%} of Debris go")
    marrow = ch.pp.clean(ch.io.read_gated_fcs(data / "gated/marrow_fcs"), copy=True).obs
    print(f"Cleaned marrow: {(~marrow['clean']).sum()} of {len(marrow):,} go")
    study = data / "studies/activation"
    for title, panel in (("With its panel", study / "panel.csv"), ("Without", None)):
        obs = ch.pp.clean(ch.io.read_fcs(study, panel=panel), copy=True).obs
        show(title, pd.crosstab(obs["sample"], obs["clean_reason"].astype(object).fillna("kept"), normalize="index"))


def in_order(path: Path) -> AnnData:
    """Read a file, sorted by time."""
    adata = ch.io.read_fcs(path)
    adata = adata[np.argsort(adata[:, adata.var["kind"] == "time"].X[:, 0], kind="stable")].copy()
    adata.obs["event"] = np.arange(adata.n_obs)
    return adata


def disturbed(adata: AnnData) -> np.ndarray:
    """Run the check over time alone."""
    others = dict.fromkeys(("bead", "debris", "doublet", "dead"), False)
    return (ch.pp.clean(adata, cuts=others, copy=True).obs["clean_reason"] == "time").to_numpy()


def time(data: Path) -> None:
    """Shift three markers by half an SD of their arcsinh values, or change the rate fourfold, in a random stretch."""
    rng, rows = np.random.default_rng(0), []
    for name in STEADY_FILES:
        adata = in_order(data / name)
        before, cofactor = disturbed(adata), 5 if "cytof" in name else 150
        print(f"{name}: {before.mean():.2%} of the file as it is")
        for kind, share, _ in product(("signal", "rate"), (0.02, 0.05, 0.2), range(4)):
            changed, length = adata.copy(), int(share * adata.n_obs)
            inside = np.roll(np.arange(adata.n_obs) < length, rng.integers(adata.n_obs - length + 1))
            if kind == "signal":
                columns = rng.choice(np.flatnonzero(adata.var["is_marker"]), 3, replace=False)
                scaled = np.arcsinh(adata.X[:, columns] / cofactor)
                shifted = scaled[inside] + rng.choice([-0.5, 0.5]) * scaled.std(axis=0)
                changed.X[np.ix_(inside, columns)] = np.sinh(shifted) * cofactor
            else:
                clock = np.flatnonzero(adata.var["kind"] == "time")[0]
                factor = 0.25 if "cytof" in name else rng.choice([0.25, 4])
                changed.X[:, clock] = np.cumsum(np.diff(adata.X[:, clock], prepend=adata.X[0, clock]) * factor**inside)
            flags = disturbed(changed)
            rows.append((kind, share, flags[inside].mean(), (flags & ~before)[~inside].mean()))
    table = pd.DataFrame(rows, columns=["kind", "share", "found", "others"]).assign(over_90=lambda t: t["found"] >= 0.9)
    print(table.groupby(["kind", "share"]).mean().round(3))


def beads(data: Path) -> None:
    """Plant a loss of 30% over each file, and compare the normalised values with those of the file as it is."""
    for name in ("catalyst/raw_data__V1.fcs", "catalyst/raw_data__V2.fcs", "cytof_raw_qc/raw_cytof.fcs"):
        adata = in_order(data / "raw" / name)
        steady, drifting, times = ch.pp.normalize_beads(adata, copy=True), adata.copy(), adata[:, "Time"].X[:, 0]
        ions, dna = steady.var["normalized"].to_numpy(), np.flatnonzero(adata.var["kind"] == "dna")[0]
        drifting.X[:, ions] *= (1 - 0.3 * (times - times[0]) / np.ptp(times))[:, None]
        ch.pp.normalize_beads(drifting, baseline=dict(steady.uns["beads"]["baseline"].to_numpy()))
        counted = adata.X[:, dna] > 0
        errors, change = (np.abs(each.X[counted, dna] / adata.X[counted, dna] - 1) for each in (drifting, steady))
        n_beads = steady.uns["beads"]["files"]["n_beads"].sum()
        print(f"{name}, {n_beads} beads: off {errors.mean():.1%}, at most {errors.max():.1%}; as is {change.max():.1%}")


def simulated_pool(n_events: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return counts, the barcode or -1 for a doublet of two barcodes, and which events are single cells."""

    def cells() -> tuple[np.ndarray, np.ndarray]:
        codes = rng.integers(len(KEY), size=n_events)
        levels = np.where(KEY.to_numpy()[codes], 600, 8) * np.linspace(0.6, 1.5, 6)
        return levels * rng.lognormal(0, 0.5, (n_events, 1)) * rng.lognormal(0, 0.2, (n_events, 6)), codes

    (first, codes), (second, others), is_pair = cells(), cells(), rng.random(n_events) < 0.1
    counts = rng.poisson(first + second * is_pair[:, None]).astype(np.float32)
    return counts, np.where(is_pair & (codes != others), -1, codes), ~is_pair


def barcodes(data: Path) -> None:
    """Score simulated barcodes, and give the yields of real ones."""
    counts, truth, is_single = simulated_pool(100_000, np.random.default_rng(0))
    adata = AnnData(counts, var=pd.DataFrame(index=[f"Pd{mass}Di" for mass in MASSES]))
    labels = ch.pp.debarcode(adata, KEY, copy=True).obs["barcode"].to_numpy()
    assigned = labels != "unassigned"
    right = (labels == truth.astype(str))[assigned].mean()
    print(
        f"Simulated: {right:.2%} of the assigned are right, {assigned[is_single].mean():.2%} of single cells assigned"
    )
    for name, key in KEYS.items():
        path = data / "raw" / name
        yields = ch.pp.debarcode(ch.io.read_fcs(path), path.with_name(key), copy=True).uns["barcode"]["yields"]
        share, each = yields["n_assigned"].sum() / yields["n_events"].sum(), yields["yield"]
        print(f"{name}: {share:.0%} assigned, by barcode {each.min():.0%} to {each.max():.0%}")


def spillover(data: Path) -> None:
    """Add or take away 5% or 10% of one marker in another, after each file's own compensation."""
    for name in ("raw/omip021_raw", "gates/flowjo", "studies/activation"):
        panel = data / name / "panel.csv"
        adata = ch.io.read_fcs(data / name, panel=panel if panel.exists() else None)
        ch.pp.clean(adata)
        ch.pp.compensate(adata)
        adata, rng = adata[adata.obs["clean"]].copy(), np.random.default_rng(0)
        found = {}
        for slope in (-0.1, -0.05, 0.05, 0.1):
            hits = []
            for _ in range(30):
                source, target = rng.choice(adata.var_names[adata.var["is_marker"]], 2, replace=False)
                changed = adata.copy()
                changed.X[:, adata.var_names.get_loc(target)] += slope * adata[:, source].X[:, 0]
                hits.append((source, target) in set(ch.get.spillover(changed).set_index(["source", "target"]).index))
            found[slope] = f"{np.mean(hits):.0%}"
        print(f"{name}: {len(ch.get.spillover(adata))} pairs as it is; of planted ones {found}")


def enlarged(path: Path, n_events: int, **reading: Path) -> AnnData:
    """Draw events of a file again and again, at a steady rate."""
    adata, rng = ch.io.read_fcs(path, **reading), np.random.default_rng(0)
    rows = rng.integers(adata.n_obs, size=n_events)
    obs = adata.obs.iloc[rows].assign(event=np.arange(n_events)).reset_index(drop=True).rename(index=str)
    large = AnnData(adata.X[rows], obs=obs, var=adata.var, uns=adata.uns)
    large.X[:, large.var["kind"] == "time"] = np.cumsum(rng.exponential(size=(n_events, 1)), axis=0)
    return large


def speed(data: Path) -> None:
    """Time each step, on one file of 100,000, a million and three million events."""
    study = data / "studies/activation"
    flow = partial(enlarged, study / "Activation_6.fcs", panel=study / "panel.csv")
    mass = partial(enlarged, data / "raw/cytof_raw_qc/raw_cytof.fcs")
    pool = partial(enlarged, data / "raw/debarcode_zunder/sample_barcoded_file.fcs")
    steps: dict[str, tuple[Callable[[int], AnnData], Callable[[AnnData], object]]] = {
        "clean with the time check, flow, 18 channels": (flow, ch.pp.clean),
        "clean with the time check, mass, 55 channels": (mass, ch.pp.clean),
        "normalize_beads, 55 channels": (mass, ch.pp.normalize_beads),
        "debarcode, 20 barcodes": (pool, partial(ch.pp.debarcode, key=KEY)),
        "spillover, 55 channels": (mass, ch.get.spillover),
    }
    for name, (make, step) in steps.items():
        seconds = []
        for n_events in (100_000, 1_000_000, 3_000_000):
            adata, start = make(n_events), perf_counter()
            step(adata)
            seconds.append(f"{perf_counter() - start:.2f}")
        print(f"{name}: {', '.join(seconds)} s")


if __name__ == "__main__":
    run_parts(__doc__, gates, time, beads, barcodes, spillover, speed)
