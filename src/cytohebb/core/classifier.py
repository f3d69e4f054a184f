"""Cell types from a table of which markers each has.

Each marker is divided into the table's levels among the cells for which it matters. Each type is then a Gaussian that
is fitted to the cells, and pays for every marker on the wrong side. So the table says what a type is, and the cells say
where its borders run. Groups of cells that fit no row get Gaussians of their own, which keep them out of the types.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .density import Values, valleys

ANY, NEGATIVE, MIDDLE, POSITIVE = range(4)
# Distances are in spans, a marker's whole range.
_SOFTNESS, _LEAST_SPREAD = 0.1, 0.06
_ODD, _STILL_ODD, _APART = 0.2, 0.1, 2.0  # how far a cell, and a group, must miss every row; or lie off, in SD
_ABSENT = 0.08  # how far the mean of a type may lie below a positive marker
_SAY_OF_OPEN, _SAY_OF_SIZES = 0.3, 0.25
_N_DIVISIONS, _N_ROUNDS, _N_LAST_ROUNDS, _MOST_GROUPS = 2, 14, 4, 20
_BLOCK_ROWS, _N_BINS = 65_536, 48
Levels = NDArray[np.integer]


class Scales(NamedTuple):
    """The ranges that rows ask of markers: a marker and its bounds for each. And each marker's middle and span."""

    markers: NDArray[np.intp]
    bounds: Values
    centres: Values
    spans: Values

    def excesses(self, values: Values) -> Values:
        """Return how far each cell lies outside each range, in spans."""
        own, (lows, highs) = values[:, self.markers], self.bounds.T.astype(values.dtype)
        return np.maximum(lows - own, own - highs) / self.spans[self.markers].astype(values.dtype)

    def features(self, values: Values) -> Values:
        """Return 1, the values and their squares, and their misfit to each range."""
        places = np.clip((values - self.centres) / self.spans, -1.5, 1.5).astype(values.dtype)
        return np.hstack([np.ones((len(places), 1), places.dtype), places, places**2, _misfits(self.excesses(values))])


class Classifier(NamedTuple):
    """Linear scores of the features: for the types, and then for the groups that fit none."""

    scales: Scales
    weights: Values
    n_types: int

    def predict(self, values: Values) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return each cell's type, or -1, and the probability of that."""
        types, confidence = np.empty(len(values), np.intp), np.empty(len(values), np.float32)
        scales, weights, n_types = self.scales, self.weights.astype(np.float32), self.n_types
        for first in range(0, len(values), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            block = np.nan_to_num(values[rows], posinf=0, neginf=0)
            shares = _shares(scales.features(block) @ weights)
            shares = np.column_stack([shares[:, :n_types], shares[:, n_types:].sum(axis=1)])
            is_known = np.isfinite(values[rows]).all(axis=1)
            types[rows], confidence[rows] = np.where(is_known, shares.argmax(axis=1), -1), shares.max(axis=1) * is_known
        return np.where(types == n_types, -1, types), confidence


def _shares(scores: Values) -> Values:
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def _misfits(excesses: Values) -> Values:
    return np.minimum(np.log1p(np.exp(np.minimum(excesses / _SOFTNESS, 5))), 4)


def _worst(excesses: Values, demands: Values) -> Values:
    """Return how far each cell misses the row that it comes nearest to, in that row's worst marker."""
    return np.array([excesses[:, own > 0].max(axis=1, initial=-1) for own in demands.T]).min(axis=0)


def _ranges(bounds: Values, centres: Values, spans: Values) -> tuple[Scales, Values]:
    """Return the distinct ranges among the bounds of rows by markers, and which of them each row asks for."""
    rows, markers = np.nonzero(np.isfinite(bounds).any(axis=2))
    distinct, numbers = np.unique(np.column_stack([markers, bounds[rows, markers]]), axis=0, return_inverse=True)
    demands = np.zeros((len(distinct), len(bounds)))
    demands[numbers.ravel(), rows] = 1
    return Scales(distinct[:, 0].astype(np.intp), distinct[:, 1:], centres, spans), demands


def _bounds(levels: Levels, lows: Values | float, highs: Values | float) -> Values:
    """Return the range of each level, where negative ends at ``lows`` and positive begins at ``highs``."""
    starts = np.select([levels == MIDDLE, levels == POSITIVE], [lows, highs], -np.inf)
    return np.stack([starts, np.select([levels == NEGATIVE, levels == MIDDLE], [lows, highs], np.inf)], axis=-1)


def fit_classifier(values: Values, levels: Levels, thresholds: Values, is_fixed: NDArray[np.bool_]) -> Classifier:
    """Fit types by markers to some cells, starting from these thresholds. Some of them stay."""
    spans, (n_types, n_markers) = np.ptp(np.quantile(values, [0.02, 0.998], axis=0), axis=0), levels.shape
    spans = np.maximum(spans, max(float(np.median(spans)) / 2, 1e-6))
    bounds, usual = (
        _bounds(levels, thresholds, thresholds + 0.3 * spans * (levels == MIDDLE).any(axis=0)),
        thresholds.copy(),
    )
    for _ in range(_N_DIVISIONS):
        scales, demands = _ranges(bounds, thresholds, spans)
        misfits = _misfits(scales.excesses(values))
        for marker in np.flatnonzero(~is_fixed).tolist():
            others = scales.markers != marker
            fits = np.exp(-2 * misfits[:, others] @ demands[others])
            bounds[:, marker], usual[marker] = _divided(
                values[:, marker], levels, marker, fits, thresholds[marker], spans[marker]
            )
    scales, demands = _ranges(bounds, thresholds, spans)
    is_odd = _worst(scales.excesses(values), demands) > _ODD
    levels = np.vstack([levels, others := _commonest(values[is_odd] > usual)])
    scales, demands = _ranges(np.vstack([bounds, _bounds(others, usual, usual)]), thresholds, spans)

    features = scales.features(values)
    places, misfits = features[:, 1 : 1 + n_markers], features[:, 1 + 2 * n_markers :] @ demands
    shares = _shares(-4 * (misfits + 0.1 * (levels == ANY).sum(axis=1)) - 2.0 * (np.arange(len(levels)) >= n_types))
    # A marker that a row leaves open is taken partly as it is in all cells.
    say = np.where(levels == ANY, _SAY_OF_OPEN, 1.0).T
    vague = (1 - say) / (places.var(axis=0)[:, None] + _LEAST_SPREAD**2)
    for done in range(_N_ROUNDS):
        sizes = shares.sum(axis=0) + 1e-9
        means = places.T @ shares / sizes
        variances = np.maximum((places**2).T @ shares / sizes - means**2, 0) + _LEAST_SPREAD**2
        own = say / variances
        precisions, pulls = own + vague, own * means + vague * places.mean(axis=0)[:, None]
        constants = 0.5 * np.log(sizes) + np.sum(np.log(precisions) - pulls**2 / precisions, axis=0) / 2
        if done >= _N_ROUNDS - _N_LAST_ROUNDS:  # a group that has settled within a type would only take its cells
            gaps = np.abs(means[:, n_types:, None] - means[:, None, :n_types])
            gaps /= np.sqrt(variances[:, n_types:, None] + variances[:, None, :n_types])
            excesses = scales.excesses((values.T @ shares / sizes).T)
            is_within = (gaps.max(axis=0).min(axis=1) < _APART) & (
                _worst(excesses[n_types:], demands[:, :n_types]) < _STILL_ODD
            )
            # A type that the sample lacks ends up on cells that are not its own.
            is_absent = (excesses * demands.T * np.isinf(scales.bounds[:, 1])).max(axis=1)[:n_types] > _ABSENT
            constants -= 1e3 * np.concatenate([is_absent, is_within])
        weights = np.vstack([constants, pulls, -precisions / 2, -demands])
        shares = _shares(features @ weights)
    return Classifier(scales, weights, n_types)


def _divided(
    values: Values, levels: Levels, marker: int, fits: Values, threshold: float, span: float
) -> tuple[Values, float]:
    """Return each row's range of a marker, and its usual threshold. ``fits`` is cells by rows, in the other markers."""
    named, fits = levels[:, marker], fits + 1e-30
    if NEGATIVE in named and POSITIVE in named:  # a rare level has as much say as a common one
        sides = [
            np.mean(fits[:, named == level] / fits[:, named == level].sum(axis=0), axis=1)
            for level in (NEGATIVE, POSITIVE)
        ]
        threshold = _split(values, sides[0] + sides[1], with_middle=False)[0]
    bounds = _bounds(named, threshold - 0.15 * span * (named == MIDDLE), threshold + 0.15 * span * (named == MIDDLE))
    # "mid" is between the rows that differ in this marker alone: in B cells it may be above the "+" of NK cells.
    rest = np.delete(levels, marker, axis=1)
    agree = ((rest[:, None] == rest) | (rest[:, None] == ANY) | (rest == ANY)).all(axis=2) & (named != ANY)
    for row in np.flatnonzero(named != ANY):
        if len(present := np.unique(named[agree[row]])) > 1 and MIDDLE in present:
            weights = fits[:, agree[row]].max(axis=1)
            low, high = _split(values, weights, with_middle=len(present) == 3)
            found = valleys(values[weights > weights.max() / 4], prominence=0.1)
            if floors := [each.floor for each in found if len(present) == 2 and each.right - each.left > span / 5]:
                low = high = min(floors, key=lambda floor: abs(floor - low))
            order = [NEGATIVE, MIDDLE, POSITIVE] if len(present) == 3 else [NEGATIVE, POSITIVE]
            bounds[row] = _bounds(np.array(order[list(present).index(named[row])]), low, high)
    return bounds, threshold


def _split(values: Values, weights: Values, *, with_middle: bool) -> tuple[float, float]:
    """Return the two cuts, or the one twice, at which Gaussians for the classes fit best."""
    counts, edges = np.histogram(values, _N_BINS, weights=weights)
    centres = (edges[1:] + edges[:-1]) / 2
    # The moments of every run of bins
    sizes, sums, squares = (
        each - each[:, None] for each in (np.append(0, np.cumsum(counts * centres**k)) for k in range(3))
    )
    sizes = np.maximum(sizes, 1e-9)
    if with_middle:  # three spreads are too many to tell, so this is Otsu's rule, which takes them as equal
        costs = -(sums**2) / sizes
    else:
        variances = np.maximum(squares / sizes - (sums / sizes) ** 2, 0) + (0.05 * np.ptp(edges)) ** 2
        costs = sizes * (np.log(variances) / 2 - _SAY_OF_SIZES * np.log(sizes))
    low, high = np.triu_indices(len(edges), 1) if with_middle else np.diag_indices(len(edges))
    totals = costs[0, low] + with_middle * costs[low, high] + costs[high, -1]
    best = totals <= totals.min() + 1e-6 * np.ptp(totals)
    return float(edges[low[best]].mean()), float(edges[high[best]].mean())


def _commonest(is_positive: NDArray[np.bool_]) -> Levels:
    """Return rows for the commonest patterns of some cells."""
    patterns, counts = np.unique(is_positive, axis=0, return_counts=True)
    common = np.argsort(-counts)[:_MOST_GROUPS]
    return np.where(patterns[common[counts[common] >= 5]], POSITIVE, NEGATIVE)
