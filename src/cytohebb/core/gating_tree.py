"""Chains of gates for all populations, whose first gates are shared where that costs little."""

import numpy as np
from numpy.typing import NDArray

from .gating import Doubles, Gate, best_gate, draw_task, fit_chain
from .graph import Floats
from .parallel import Workers

_MOST_SHARED, _COST_OF_SHARING = 2, 0.005
# A shared gate must keep this much of its populations, and let in at most this much of the others that reach it.
_LEAST_KEPT, _MOST_ADMITTED = 0.98, 0.2


def fit_chains(
    points: Floats,
    codes: NDArray[np.integer],
    weights: Doubles,
    wanted: list[int],
    n_gates: int,
    beta: float,
    workers: Workers,
) -> list[list[Gate]]:
    """Fit the wanted populations among points in random order. Shared gates are the same objects."""
    shared = _shared_starts(points, codes, weights, wanted, min(_MOST_SHARED, n_gates - 1))

    def fit(code: int) -> list[Gate]:
        task = draw_task(points, codes == code, weights, beta)
        free, measure = fit_chain(task, [], n_gates)
        for length in range(len(shared[code]), 0, -1):
            chain, own = fit_chain(task, shared[code][:length], n_gates)
            if own >= measure - _COST_OF_SHARING and len(chain) <= len(free) + 1:
                return chain
        return free

    return workers.map(fit, wanted, "Gating")


def _shared_starts(
    points: Floats, codes: NDArray[np.integer], weights: Doubles, wanted: list[int], depth: int
) -> dict[int, list[Gate]]:
    """Go down a tree of the populations, and give each lineage a gate if one takes it out cleanly."""
    from scipy.cluster.hierarchy import to_tree, ward

    starts: dict[int, list[Gate]] = {code: [] for code in wanted}
    if len(wanted) < 3 or not depth:
        return starts
    root = to_tree(ward([points[codes == code][:1_000].mean(axis=0) for code in wanted]))
    pending = [root.left, root.right]
    while pending:
        node = pending.pop()
        members = [wanted[leaf] for leaf in node.pre_order()]
        if len(members) < 2 or len(start := starts[members[0]]) >= depth:
            continue
        task = draw_task(points, np.isin(codes, members), weights, 1)
        before, after = task.passing(start), task.passing(longer := [*start, best_gate(task, start, 0.1, 0.9)])
        kept, admitted = (
            task.weights @ (after & side) / (task.weights @ (before & side) + 1e-12)
            for side in (task.is_wanted, ~task.is_wanted)
        )
        if kept > _LEAST_KEPT and admitted < _MOST_ADMITTED and (before & ~after).any():
            starts |= dict.fromkeys(members, longer)
        pending += [node.left, node.right]
    return starts
