"""How well each sample fits a model."""

from typing import Any

import numpy as np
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


def measure_fit(tally: AnnData, key: str, model: Model) -> pd.DataFrame:
    """Return a row for each sample: its cells that fit no cluster, the confidence, and its most shifted marker.

    A shift is the distance of the populations' medians from the model's, averaged over the cells, in standard
    deviations within the model's populations.
    """
    reference = model.reference()
    population_of = {number: name for name, numbers in model.populations.items() for number in numbers}
    labels = reference.obs[key] = reference.obs[model.fitted.method].astype(object).map(population_of)
    expected = get.medians(reference, key, markers=model.markers)
    spreads = np.sqrt((reference.to_df() - reference.to_df().groupby(labels).transform("mean")).pow(2).mean())
    spreads = spreads.clip(lower=_LEAST_SPREAD * spreads.max() or 1)

    obs = obs_of(tally)
    sizes, is_unassigned = obs[SKETCH_WEIGHT], obs[key] == UNASSIGNED
    weights = sizes * (~is_unassigned & (sizes >= _LEAST_CELLS))
    distances = (tally.to_df()[model.markers] - expected.reindex(obs[key].astype(str)).to_numpy()).abs() / spreads

    def by_sample(values: Any) -> Any:
        return values.groupby(obs["sample"], observed=True).sum()

    shifts = by_sample(distances.mul(weights, axis="index")).div(by_sample(weights), axis="index").fillna(0)
    table = pd.DataFrame(
        {
            "n_cells": by_sample(sizes),
            "unassigned": by_sample(sizes * is_unassigned) / by_sample(sizes),
            "confidence": by_sample(sizes * obs[f"{key}_confidence"]) / by_sample(sizes),
            "marker": shifts.idxmax(axis=1),
            "shift": shifts.max(axis=1),
        }
    )
    most_shift = max(_LEAST_SHIFT, _TIMES_USUAL * (model.fitted.usual_shift or 0))
    return table.assign(fits=(table["unassigned"] <= _MOST_UNASSIGNED) & (table["shift"] <= most_shift))
