"""Short marker descriptions of clusters, such as "CD3+ CD4+ CD45RA-"."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import antigen_names
from .._store.groups import channel_values, group_medians
from .._store.ranges import require_ready
from .._store.scales import find_scale

_MAX_POSITIVE, _MAX_MARKERS = 3, 5
# A marker says something if its clusters lie this many standard deviations of a cluster apart
_MIN_CONTRAST = 3
# Counts that are mostly zero have no spread, so its range must also compare with that of the other markers
_MIN_SHARE_OF_WIDEST = 0.2


def describe_clusters(
    adata: AnnData, codes: NDArray[np.int64], columns: NDArray[np.intp], layer: str | None, n_clusters: int
) -> list[str]:
    """Describe each cluster by its most striking positive markers, then by those that tell it from similar ones.

    A last group beyond ``n_clusters`` is the unassigned cells, which are few and odd, and set no marker's range.
    """
    require_ready(adata, columns, layer)
    levels = group_medians(adata, codes, pd.RangeIndex(int(codes.max()) + 1), columns, layer).to_numpy()
    if not n_clusters:
        return [""]
    levels = levels.clip(np.nanmin(levels[:n_clusters], axis=0), np.nanmax(levels[:n_clusters], axis=0))
    widest = np.nanmax(np.ptp(levels, axis=0))
    places, signs = np.zeros(levels.shape), np.full(levels.shape, "", dtype=object)
    for marker, (column, level) in enumerate(zip(columns, levels.T, strict=True)):
        spread = 1.4826 * np.nanmedian(np.abs(channel_values(adata, column, layer) - level[codes]))
        low, high = level.min(), level.max()
        scale = find_scale(adata, column, layer)
        zero = 0 if scale is None else scale.forward(np.zeros(1))[0]
        if not high - low > max(_MIN_CONTRAST * spread, _MIN_SHARE_OF_WIDEST * widest):
            continue
        places[:, marker] = place = (level - low) / (high - low)
        # The dimmest cluster of a marker that all cells have, such as CD45, is low and not negative.
        negative = (place < 0.25) & (level - zero < 0.25 * (high - zero))
        signs[:, marker] = np.select([place >= 0.5, negative], ["+", "-"], "lo")
    antigens = np.array(antigen_names(adata))[columns]
    return [
        " ".join(f"{antigens[marker]}{signs[row, marker]}" for marker in _choose(row, places, signs, antigens))
        for row in range(len(levels))
    ]


def _choose(row: int, places: np.ndarray, signs: np.ndarray, antigens: np.ndarray) -> list[int]:
    positive = signs[row] == "+"
    striking = np.where(positive, places[row] - places.mean(axis=0), -np.inf)
    differences = np.abs(places - places[row]) * (signs != signs[row])
    free = signs[row] != ""
    alike = np.ones(len(places), dtype=bool)
    chosen: list[int] = []
    while free.any() and len(chosen) < _MAX_MARKERS:
        if len(chosen) < _MAX_POSITIVE and (free & positive).any():
            marker = int(np.where(free, striking, -np.inf).argmax())
        else:
            telling = differences[alike].sum(axis=0) * free
            if not telling.any() and positive[chosen].all():
                # Positives alone may single it out, but a reader also wants to know a lineage that it is not.
                telling = differences.sum(axis=0) * free * (signs[row] == "-")
            if not telling.any():
                break
            marker = int(telling.argmax())
        chosen.append(marker)
        free &= antigens != antigens[marker]
        alike &= differences[:, marker] == 0
    return sorted(chosen, key=lambda marker: ["+", "lo", "-"].index(signs[row, marker]))
