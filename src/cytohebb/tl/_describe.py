"""Short marker descriptions of clusters, such as "CD3+ CD4+ CD45RA-"."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import antigen_names
from .._store.groups import group_medians, group_sizes, is_sizeable
from .._store.ranges import require_ready
from .._store.thresholds import THRESHOLD, read_thresholds

_MAX_POSITIVE, _MAX_MARKERS = 3, 5
_DIM, _DIM_IF_ALL_POSITIVE = 0.25, 0.55  # of the way from the threshold to the brightest sizeable cluster


def describe_clusters(
    adata: AnnData, codes: NDArray[np.int64], columns: NDArray[np.intp], layer: str | None, n_clusters: int
) -> list[str]:
    """Describe each cluster by its most striking positive markers, then by those that tell it from similar ones.

    A last group beyond ``n_clusters`` is the unassigned cells, which have no description.
    """
    require_ready(adata, columns, layer)
    n_groups = int(codes.max()) + 1
    if not n_clusters:
        return [""]
    levels = group_medians(adata, codes, pd.RangeIndex(n_groups), columns, layer).to_numpy(float)[:n_clusters]
    thresholds = read_thresholds(adata, columns, layer)[THRESHOLD].to_numpy(float)
    above, is_large = np.nan_to_num(levels - thresholds), is_sizeable(group_sizes(adata, codes)[:n_clusters])
    dim = np.where(above[is_large].min(axis=0) > 0, _DIM_IF_ALL_POSITIVE, _DIM) * above[is_large].max(axis=0)
    signs = np.select([above <= 0, above < dim], ["-", "lo"], "+").astype(object)
    signs[:, (signs == signs[0]).all(axis=0) & ((n_clusters > 1) | (signs[0] == "-"))] = ""  # these tell none apart
    spans = np.ptp(above[is_large], axis=0)
    places = np.clip(above / np.maximum(spans, spans.max() / 2 + 1e-12), -1, 1)
    antigens = np.array(antigen_names(adata))[columns]
    chosen = [_choose(row, places, signs, antigens) for row in range(n_clusters)]
    words = [[f"{antigens[marker]}{signs[row, marker]}" for marker in own] for row, own in enumerate(chosen)]
    _tell_twins_apart(words, above, signs, antigens)
    return [" ".join(own) for own in words] + [""] * (n_groups - n_clusters)


def _tell_twins_apart(words: list[list[str]], levels: np.ndarray, signs: np.ndarray, antigens: np.ndarray) -> None:
    """Add to equal descriptions the marker in which their clusters differ most, until none are left."""
    while True:
        keys = pd.Series([" ".join(sorted(own)) for own in words])
        if not keys.duplicated().any():
            return
        rows = np.flatnonzero(keys == keys[keys.duplicated()].iloc[0])
        ranges = np.ptp(levels[rows], axis=0)
        by_sign = ranges * (signs[rows] != signs[rows[0]]).any(axis=0)
        marker = int((by_sign if by_sign.max() > ranges.max() / 2 else ranges).argmax())
        middle = levels[rows, marker].min() + ranges[marker] / 2
        for place, row in enumerate(rows, start=1):
            if not ranges[marker]:
                words[row].append(f"({place})")
            elif by_sign[marker] and (word := f"{antigens[marker]}{signs[row, marker]}") not in words[row]:
                words[row].append(word)
            else:
                words[row].append(f"({'more' if levels[row, marker] > middle else 'less'} {antigens[marker]})")


def _choose(row: int, places: np.ndarray, signs: np.ndarray, antigens: np.ndarray) -> list[int]:
    positive = np.isin(signs[row], ("+", "lo"))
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
