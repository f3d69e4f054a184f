"""How well each sample fits a model."""

import pandas as pd
from anndata import AnnData

from .. import get
from .._store.groups import SKETCH_WEIGHT
from .._store.labels import UNASSIGNED
from .._utils.layers import obs_of
from ._model import Model

_MOST_UNASSIGNED = 0.05
# A shift is suspect if it passes this many standard deviations, and this multiple of the run's own largest.
_LEAST_SHIFT, _TIMES_USUAL = 1.0, 1.5
# Counts that are mostly zero have next to no spread, so a marker gets at least this share of the widest one's.
_LEAST_SPREAD = 0.5
_LEAST_CELLS = 10  # for a median


def measure_fit(cells: AnnData, tally: AnnData, key: str, model: Model) -> pd.DataFrame:
    """Return a row for each sample: its cells that fit no cluster, the confidence, and its most shifted marker."""
    rows, shifts = obs_of(tally), measure_shifts(cells, model)
    sizes = rows[SKETCH_WEIGHT]
    sums = pd.DataFrame(
        {
            "n_cells": sizes,
            "unassigned": sizes * (rows[key] == UNASSIGNED),
            "confidence": sizes * rows[f"{key}_confidence"],
        }
    )
    table = sums.groupby(rows["sample"], observed=True).sum().rename(index=str)
    table[["unassigned", "confidence"]] /= table[["n_cells"]].to_numpy()
    table = table.assign(marker=shifts.idxmax(axis=1), shift=shifts.max(axis=1))
    most_shift = max(_LEAST_SHIFT, _TIMES_USUAL * (model.fitted.usual_shift or 0))
    return table.assign(fits=(table["unassigned"] <= _MOST_UNASSIGNED) & (table["shift"] <= most_shift))


def measure_shifts(cells: AnnData, model: Model) -> pd.DataFrame:
    """Return, for each sample and marker, how far the clusters' medians lie from the model's.

    That is averaged over the cells, in standard deviations within the model's clusters. Merged populations would not
    do, since their medians move with the shares of their clusters.
    """
    method, reference = model.fitted.method, model.reference()
    values = reference.to_df()
    spreads = (values - values.groupby(reference.obs[method], observed=True).transform("mean")).std()
    spreads = spreads.clip(lower=_LEAST_SPREAD * spreads.max() or 1)
    medians = get.medians(cells, method, by="sample", markers=model.markers).drop(UNASSIGNED, level=0, errors="ignore")
    distances = medians.sub(get.medians(reference, method, markers=model.markers), level=0).abs() / spreads
    sizes = get.frequencies(cells, method, counts=True, sheet=False).unstack().reindex(distances.index)
    weights = sizes * (sizes >= _LEAST_CELLS)
    totals = distances.mul(weights, axis="index").groupby(level=1).sum()
    return totals.div(weights.groupby(level=1).sum(), axis="index").fillna(0)
