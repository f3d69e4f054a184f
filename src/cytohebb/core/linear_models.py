"""One effect in each of many features, with samples weighted by precision and variances moderated across features.

A sample's variance is that of measuring it, which is known, plus that between samples, which is estimated. The
moderation is the empirical Bayes scheme of Smyth (2004), with a trend.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_MOST_PRIOR_FREEDOM = 12.0  # more would let the typical feature vouch for a wildly varying one
# Real variances do not follow the prior's shape. Without this, three samples a side give twice the false finds.
_PRIOR_MARGIN = 1.5
_LEAST_FOR_A_TREND, _ENTRIES_AT_ONCE = 12, 4_000_000


class Contrast(NamedTuple):
    """For each replicate: the variable that is tested, those that are adjusted for, and its block, such as a donor."""

    tested: Doubles
    adjusted: Doubles
    blocks: NDArray[np.intp]


class Effects(NamedTuple):
    """Each feature's effect, its standard error and degrees of freedom. They are NaN where it cannot be tested."""

    sizes: Doubles
    errors: Doubles
    freedom: Doubles


class _Fit(NamedTuple):
    sizes: Doubles
    information: Doubles
    variances: Doubles  # of the weighted residuals
    freedom: Doubles
    least_variances: Doubles  # of the effects, if samples differed only by their measuring
    typical_weights: Doubles


def log_odds(hits: Doubles, totals: Doubles) -> tuple[Doubles, Doubles]:
    """Return the log odds of shares, features by replicates, and their variances from counting, which may be infinite.

    Each is the working value of a logistic model with a random effect for each replicate. That is the plain log odds
    for large counts. For small ones it is finite, and unlike with a pseudo-count it hardly depends on the depth.
    """
    from scipy.special import expit, logit

    present = totals > 0
    n_present = np.maximum(present.sum(axis=1, keepdims=True), 1)
    centres = logit((hits.sum(axis=1, keepdims=True) + 0.5) / (totals.sum(axis=1, keepdims=True) + 1))
    modes, spreads = centres + np.zeros_like(hits), np.ones_like(centres)
    for _ in range(25):
        shares = expit(modes)
        precisions = totals * shares * (1 - shares)
        modes += np.clip((hits - totals * shares - (modes - centres) / spreads) / (precisions + 1 / spreads), -1, 1)
        weights = precisions / (1 + precisions * spreads)
        working = modes + (hits - totals * shares) / np.maximum(precisions, 1e-12) * present
        shift = np.sum(weights * (working - centres), axis=1, keepdims=True) / (
            weights.sum(axis=1, keepdims=True) + 1e-9
        )
        centres = np.clip(centres + np.clip(shift, -0.5, 0.5), -25, 25)
        deviations = (modes - centres) ** 2 + 1 / (precisions + 1 / spreads)
        spreads = np.clip(np.sum(deviations * present, axis=1, keepdims=True) / n_present, 0.01, 9)
    shares = expit(modes)
    precisions = np.maximum(totals * shares * (1 - shares), 1e-12)
    # Sums of a few counts have longer tails than their variance tells.
    caution = 1 + 1 / np.sqrt(1 + np.minimum(hits.sum(axis=1), (totals - hits).sum(axis=1)))[:, None]
    return modes + (hits - totals * shares) / precisions, np.where(present, caution / precisions, np.inf)


def fit_effects(values: Doubles, variances: Doubles, contrast: Contrast) -> Effects:
    """Test features by replicates. A value whose variance is infinite is missing."""
    values = np.where(np.isfinite(variances), values, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        measured = variances[np.isfinite(variances)]
        between = np.full(len(values), np.median(measured) if len(measured) else 1.0)
        first = _fit(values, variances, between, contrast)
        if not (is_tested := first.freedom > 0).any():
            return Effects(*np.full((3, len(values)), np.nan))
        between[:] = max(float(np.median(_between(first, first.variances, between)[is_tested])), 1e-4)
        shared = _fit(values, variances, between, contrast)
        prior, prior_freedom = _prior(shared, is_tested, between[0])

        def moderated(fit: _Fit) -> Doubles:
            own_prior = prior * fit.typical_weights / shared.typical_weights
            return (prior_freedom * own_prior + fit.freedom * fit.variances) / (prior_freedom + fit.freedom)

        own = _fit(values, variances, np.nan_to_num(_between(shared, moderated(shared), between)), contrast)
        errors = np.sqrt(np.maximum(moderated(own) / own.information, own.least_variances))
    return Effects(*np.where(is_tested & (own.freedom > 0), [own.sizes, errors, own.freedom + prior_freedom], np.nan))


def _between(fit: _Fit, variances: Doubles, assumed: Doubles) -> Doubles:
    """Return the variance between samples that would bring the weighted residuals to 1."""
    return np.maximum(assumed + (variances - 1) / fit.typical_weights, 0)


def _fit(values: Doubles, variances: Doubles, between: Doubles, contrast: Contrast) -> _Fit:
    step = max(_ENTRIES_AT_ONCE // (values.shape[1] * (contrast.adjusted.shape[1] + 2)), 1)
    parts = [
        _fit_some(values[some], variances[some], between[some], contrast)
        for some in (slice(first, first + step) for first in range(0, len(values), step))
    ]
    return _Fit(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_some(values: Doubles, variances: Doubles, between: Doubles, contrast: Contrast) -> _Fit:
    weights, in_block = 1 / (variances + between[:, None]), np.eye(contrast.blocks.max() + 1)[contrast.blocks]
    design = np.vstack([contrast.tested, contrast.adjusted.T])
    columns = np.concatenate([values[:, None], np.broadcast_to(design, (len(values), *design.shape))], axis=1)
    # Taking each block's mean away spares a column for each donor, and the rest is projected out likewise.
    block_weights = weights @ in_block
    sums = ((columns * weights[:, None]).reshape(-1, len(in_block)) @ in_block).reshape(*columns.shape[:2], -1)
    columns = (columns - (sums / np.maximum(block_weights, 1e-300)[:, None])[..., contrast.blocks]) * np.sqrt(weights)[
        :, None
    ]
    pair, others, negligible = columns[:, :2], columns[:, 2:], 1e-9 * weights.sum(axis=1)
    strengths, axes = np.linalg.eigh(others @ others.transpose(0, 2, 1))
    is_spanned = strengths > negligible[:, None]
    basis = axes.transpose(0, 2, 1) @ others * np.where(is_spanned, 1 / np.sqrt(strengths), 0)[..., None]
    response, tested = (pair - pair @ basis.transpose(0, 2, 1) @ basis).transpose(1, 0, 2)

    information, n_used = np.sum(tested**2, axis=1), np.count_nonzero(weights, axis=1)
    sizes = np.sum(tested * response, axis=1) / information
    freedom = n_used - np.count_nonzero(block_weights, axis=1) - is_spanned.sum(axis=1) - 1.0
    freedom[~(information > negligible * np.var(contrast.tested))] = 0
    residual = np.sum((response - sizes[:, None] * tested) ** 2, axis=1) / freedom
    least = np.sum(tested**2 * (1 - weights * between[:, None]), axis=1) / information**2
    return _Fit(sizes, information, residual, freedom, least, weights.sum(axis=1) / n_used)


def _prior(fit: _Fit, is_tested: NDArray[np.bool_], between: float) -> tuple[Doubles, Doubles]:
    """Return each feature's prior variance, and the degrees of freedom that it is worth, by the moments of logs."""
    from scipy.special import digamma, gammaincinv, polygamma

    halves, places = fit.freedom[is_tested] / 2, -np.log(fit.typical_weights)
    if (most := min(_MOST_PRIOR_FREEDOM, (len(halves) - 2) / 2)) <= 0:
        return np.ones(len(places)), np.zeros(len(places))
    # No feature is steadier than its measuring allows. Ties among small counts only make it seem so.
    least = np.maximum((1 - between * fit.typical_weights[is_tested]) * gammaincinv(halves, 0.1) / halves, 0.01)
    logs = np.log(np.maximum(fit.variances[is_tested], least)) - digamma(halves) + np.log(halves)
    trend = np.column_stack([np.ones(len(places)), places])[:, : 1 + (len(logs) >= _LEAST_FOR_A_TREND)]
    centres = trend @ np.linalg.lstsq(trend[is_tested], logs, rcond=None)[0]
    excesses = (logs - centres[is_tested]) ** 2 * len(logs) / (len(logs) - trend.shape[1]) - polygamma(1, halves)

    # Features whose noise is all from measuring agree by nature, so each goes by those of about its own precision.
    ranks, stations = np.argsort(np.argsort(places[is_tested])) / (len(logs) - 1), np.linspace(0.1, 0.9, 5)
    says = np.exp(-0.5 * ((ranks - stations[:, None]) / 0.2) ** 2)
    says /= says.sum(axis=1, keepdims=True)
    excess = says @ excesses
    # One standard error more, since too much trust in the prior gives false finds.
    excess += np.sqrt(np.sum((says * (excesses - excess[:, None])) ** 2, axis=1))
    candidates, own = np.geomspace(most, 0.05, 200) / 2, np.zeros(len(places))
    own[is_tested] = np.interp(ranks, stations, excess)
    half = np.interp(own, polygamma(1, candidates), candidates)
    return _PRIOR_MARGIN * np.exp(centres + digamma(half) - np.log(half)), 2 * half
