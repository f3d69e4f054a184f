"""What the tests of abundance and of state share."""

import numpy as np
import pandas as pd

from ..core.linear_models import Doubles, Effects, fit_effects, log_odds
from ._design import Comparison


def summarise(effects: Effects) -> pd.DataFrame:
    """Return each effect with its 95% interval, its p value, and the normal score that has that p value."""
    from scipy import special

    sizes, errors, freedom = effects
    margin, tail = special.stdtrit(freedom, 0.975) * errors, special.stdtr(freedom, -np.abs(sizes) / errors)
    score = -np.sign(sizes) * special.ndtri(np.maximum(tail, 1e-300))
    return pd.DataFrame(
        {"effect": sizes, "ci_low": sizes - margin, "ci_high": sizes + margin, "p": 2 * tail, "score": score}
    )


def sides(values: Doubles, is_used: np.ndarray, comparison: Comparison) -> dict[str, np.ndarray]:
    """Count the replicates of each feature on the two sides, and average their values."""
    found: dict[str, np.ndarray] = {}
    for suffix, side in (("", comparison.is_tested), ("_reference", comparison.is_reference)):
        found[f"n{suffix}"] = counts = (is_used & side).sum(axis=1)
        found[f"value{suffix}"] = np.sum(values, axis=1, where=is_used & side) / np.where(counts, counts, np.nan)
    return found


def compare_shares(hits: Doubles, totals: Doubles, comparison: Comparison) -> pd.DataFrame:
    """Test shares, features by samples. The effects are differences in log odds."""
    hits, totals = hits @ comparison.pooling.T, totals @ comparison.pooling.T
    described = sides(hits / np.maximum(totals, 1e-12), totals > 0, comparison)
    values, variances = log_odds(hits, totals)
    # A share that is always 0 or always 1 has not changed, and says nothing of the others' variance.
    varies = (hits.sum(axis=1) > 0) & (hits.sum(axis=1) < totals.sum(axis=1))
    variances[~(varies & is_replicated(described, comparison))] = np.inf
    table = summarise(fit_effects(values, variances, comparison.contrast))
    table.loc[~varies & is_replicated(described, comparison)] = [0, np.nan, np.nan, 1, 0]
    return table.assign(**described)


def compare_together(hits: Doubles, totals: Doubles, members: Doubles, comparison: Comparison) -> pd.DataFrame:
    """Test whether groups of shares move together, by a mean of their log odds in which the steadiest count most.

    That averages away more noise than their sum, which the largest one rules. ``members`` is groups by shares.
    """
    hits, totals = hits @ comparison.pooling.T, totals @ comparison.pooling.T
    values, variances = log_odds(hits, totals)
    # The weights ignore the condition, so they favour no result.
    blocks = comparison.contrast.blocks
    deviations = values - pd.DataFrame(values.T).groupby(blocks).transform("mean").to_numpy().T
    weights = members / (np.mean(deviations**2, axis=1) + np.median(variances, axis=1))
    weights /= weights.sum(axis=1, keepdims=True)
    return summarise(fit_effects(weights @ values, weights**2 @ variances, comparison.contrast))


def is_replicated(described: dict[str, np.ndarray], comparison: Comparison) -> np.ndarray:
    """Tell which features have two replicates on each side. A trend has no sides."""
    return (np.minimum(described["n"], described["n_reference"]) >= 2) | (comparison.reference is None)


def false_discovery_rates(p_values: pd.Series) -> pd.Series:
    """Adjust by Benjamini and Hochberg, over the tests that could be made."""
    from scipy.stats import false_discovery_control

    tested = p_values.dropna()
    return pd.Series(false_discovery_control(tested), tested.index, dtype=float).reindex(p_values.index)


def as_fold_changes(table: pd.DataFrame) -> pd.DataFrame:
    """Turn log odds into the log2 ratio of two shares that lie as far apart, around those that were seen."""
    from scipy.special import log_expit, logit

    seen = table[["value", "value_reference"]].clip(1e-9, 1 - 1e-9)
    # The larger share is the better known.
    middle = logit(seen.max(axis=1)) - table["effect"].abs() / 2
    changes = {
        name: (log_expit(middle + table[name] / 2) - log_expit(middle - table[name] / 2)) / np.log(2)
        for name in ("effect", "ci_low", "ci_high")
    }
    names = {"effect": "log2_fold_change", "value": "fraction", "value_reference": "fraction_reference", "p": "p_value"}
    return table.assign(**changes).rename(columns=names)
