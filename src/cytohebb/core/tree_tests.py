"""Reporting each change once, at its level of a tree, with the false discovery rate controlled.

The nodes to report are a partition of the leaves that the results choose. The rate is that of Focused BH (Katsevich,
Sabatti and Bogomolov 2023): every node that was tested counts as a chance to err, and only those reported as finds.
"""

import numpy as np
from numpy.typing import NDArray

from .linear_models import Doubles

_LEANING, _CLEAR = 0.5, 2.0  # normal scores


def choose_nodes(
    children: NDArray[np.intp], scores: Doubles, splits: Doubles, is_cluster: NDArray[np.bool_]
) -> list[int]:
    """Return the nodes at which changes occur, and clusters where there is none.

    Children come before their parents and are -1 at a tip. ``scores`` are signed normal scores, less the price of a
    node's weight, and ``splits`` those of the balance between its children.
    """
    scores = np.nan_to_num(scores)
    highest, lowest = np.zeros((2, len(scores)))  # of all nodes below
    has_clusters = np.zeros(len(scores), dtype=bool)
    for node, pair in enumerate(children):
        if pair[0] >= 0:
            highest[node], lowest[node] = max(*highest[pair], *scores[pair]), min(*lowest[pair], *scores[pair])
            has_clusters[node] = (has_clusters[pair] | is_cluster[pair]).any()
    best_below, against = np.maximum(highest, -lowest), np.where(scores > 0, -lowest, highest)
    chosen, pending = [], [len(scores) - 1]
    while pending:
        pair, own = children[node := pending.pop()], abs(scores[node])
        if pair[0] < 0 or (not has_clusters[node] and best_below[node] < _CLEAR):
            chosen.append(node)
            continue
        weaker = (np.sign(scores[node]) * scores[pair]).min()
        is_shared = weaker > _CLEAR or (weaker > _LEANING and not abs(splits[node]) > _CLEAR + _LEANING)
        is_whole = own > _CLEAR and is_shared and own > best_below[node] - (1.5 if weaker > _CLEAR else _LEANING)
        if (is_whole and against[node] < _CLEAR + 1) or (not has_clusters[node] and own >= best_below[node]):
            chosen.append(node)
        else:
            pending += pair.tolist()
    return chosen


def focused_fdr(p_values: Doubles, shares: Doubles, is_chosen: NDArray[np.bool_]) -> Doubles:
    """Return the least rate at which each chosen test is a find. The tests' shares of the error sum to 1."""
    rows = np.flatnonzero(is_chosen & np.isfinite(p_values))
    rows = rows[np.argsort(p_values[rows] / shares[rows], kind="stable")]
    rates, fdr = p_values[rows] / shares[rows] / np.arange(1, len(rows) + 1), np.full(len(p_values), np.nan)
    fdr[rows] = np.minimum(np.minimum.accumulate(rates[::-1])[::-1], 1)
    return fdr
