"""Print the figures of docs/study.md: what cleaning flags in real files, and the error rates of the abundance test.

python benchmarks/cleaning.py DATA

DATA holds gates/flowjo/ and gated/marrow_fcs/.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import false_discovery_control

import cytohebb as ch

# The test on counts alone, which spares building an AnnData for each of thousands of studies
from cytohebb.get._abundance import _compare

N_STUDIES, N_CLUSTERS = 400, 30
DESIGNS = [(3, (5_000, 5_000)), (8, (5_000, 5_000)), (8, (1_000, 50_000))]


def singlet_gates(folder: Path) -> None:
    """Count what is flagged inside and outside a workspace's singlet gates."""
    adata = ch.io.read_fcs(folder)
    ch.io.read_gates(adata, folder / "gating.wsp")
    ch.pp.clean(adata)
    inside = adata.obsm["gate_membership"]["Singlets2"]
    for side, chosen in {"outside": ~inside, "inside": inside}.items():
        reasons = adata.obs["clean_reason"][chosen].value_counts()
        print(f"Of {chosen.sum():,} events {side} the singlet gates, flagged: {reasons[reasons > 0].to_dict()}")


def cleaned_marrow(folder: Path) -> None:
    """Count what is flagged in a sample that was cleaned already."""
    adata = ch.io.read_gated_fcs(folder)
    ch.pp.clean(adata)
    flagged = ~adata.obs["clean"]
    worst = flagged.groupby(adata.obs["gate"], observed=True).mean().max()
    print(f"Marrow: {flagged.sum()} of {adata.n_obs:,} events flagged, and at most {worst:.1%} of a gate")


def null_error_rates(n: int, depths: tuple[int, int], spread: float, paired: bool) -> tuple[float, float]:
    """Return the share of tests with p < 0.05, and of studies with any FDR < 0.05, where nothing differs."""
    rng = np.random.default_rng(0)
    p_values = np.empty((N_STUDIES, N_CLUSTERS))
    for study in p_values:
        donors = np.geomspace(1, 1e-4, N_CLUSTERS) * rng.lognormal(0, spread * paired, (n, N_CLUSTERS))
        shares = donors * rng.lognormal(0, spread, (2, n, N_CLUSTERS))
        shares /= shares.sum(axis=2, keepdims=True)
        reference, other = (rng.multinomial(depth, each) for depth, each in zip(depths, shares, strict=True))
        study[:] = _compare(reference, other, paired)["p_value"]
    any_found = (false_discovery_control(p_values, axis=1) < 0.05).any(axis=1)
    return float(np.mean(p_values < 0.05)), float(any_found.mean())


def main() -> None:
    """Print all figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    singlet_gates(data / "gates/flowjo")
    cleaned_marrow(data / "gated/marrow_fcs")
    for n, depths in DESIGNS:
        rates = np.array([null_error_rates(n, depths, *kind) for kind in product((0, 0.6), (False, True))])
        tests, studies = (f"{column.min():.1%} to {column.max():.1%}" for column in rates.T)
        print(f"{n} samples of {depths} cells: p < 0.05 in {tests} of tests, FDR < 0.05 in {studies} of studies")


if __name__ == "__main__":
    main()
