"""Print the error rates of the abundance test.

python benchmarks/differential.py
"""

from itertools import product

import numpy as np
from scipy.stats import false_discovery_control

# The test on counts alone, which spares building an AnnData for each of thousands of studies
from cytohebb.get._abundance import _compare

N_STUDIES, N_CLUSTERS = 400, 30
DESIGNS = [(3, (5_000, 5_000)), (8, (5_000, 5_000)), (8, (1_000, 50_000))]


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
    for n, depths in DESIGNS:
        rates = np.array([null_error_rates(n, depths, *kind) for kind in product((0, 0.6), (False, True))])
        tests, studies = (f"{column.min():.1%} to {column.max():.1%}" for column in rates.T)
        print(f"{n} samples of {depths} cells: p < 0.05 in {tests} of tests, FDR < 0.05 in {studies} of studies")


if __name__ == "__main__":
    main()
