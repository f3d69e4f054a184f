"""Scoring clusterings against manual gates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import cell_weights, group_sizes
from .._store.labels import UNASSIGNED, read_labels
from .._store.results import Target
from ..core import scores


def fmeasure(
    adata: AnnData,
    truth: str,
    clusters: str | Sequence[str],
    *,
    key_added: str = "fmeasure",
    copy: bool = False,
) -> AnnData | None:
    """Score one or several clusterings against known groups, such as manual gates.

    Cells without a gate are not counted. A cell in no cluster lowers the recall of its gate and is together with no
    other cell. In either column, a label that is missing, empty, -1 or ``"unassigned"`` means no group.
    For a sketch, counts and scores estimate those of the cells that it was drawn from.

    Time and memory grow with the number of cells plus gates times clusters.

    Parameters
    ----------
    adata
        The cells.
    truth
        The column of ``adata.obs`` that holds the gates.
    clusters
        The column, or columns, of ``adata.obs`` to score.
    key_added
        Where in ``adata.uns`` the scores go.
    copy
        Return a copy with the scores and leave ``adata`` as it is.

    Returns
    -------
    AnnData or None
        The copy, if asked for. ``uns[key_added]`` holds:

        ``"summary"``
            A table with a row per clustering: ``n_clusters``, ``n_unassigned`` (both over all cells, gated or
            not), ``unweighted_f``, ``weighted_f``, ``matched_f``, ``nmi`` and ``ari``.
        ``"gates"``
            A table with a row per clustering and gate: ``clustering``, ``gate``, ``n_cells``, ``best_cluster``,
            ``precision``, ``recall`` and ``f``.
        ``"baseline"``
            The five scores that all cells in one cluster would get.
        ``"params"``
            ``truth`` and ``clusters``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings()
    >>> adata.obs["side"] = adata.X[:, 0] > 0
    >>> ch.tl.fmeasure(adata, truth="gate", clusters=["gate", "side"])
    >>> adata.uns["fmeasure"]["summary"]["nmi"].round(2).to_dict()
    {'gate': 1.0, 'side': 0.0}
    """
    target = Target(adata, key_added, "fmeasure", copy)
    keys = [clusters] if isinstance(clusters, str) else list(dict.fromkeys(clusters))
    if not keys:
        raise ValueError("clusters is empty. Name at least one column of adata.obs.")
    gates, gate_names = read_labels(adata, truth)
    if not gate_names:
        raise ValueError(f"No cell has a label in adata.obs[{truth!r}]. Give as truth a column with gated cells.")

    summaries, gate_tables = [], []
    for key in keys:
        groups, cluster_names = read_labels(adata, key)
        overlap = scores.count_overlap(gates, groups, cell_weights(adata))
        n_unassigned = group_sizes(adata, groups + 1)[0]
        counts = {"n_clusters": len(cluster_names), "n_unassigned": n_unassigned}
        summaries.append(counts | scores.summarize(overlap)._asdict())
        per_gate = scores.score_gates(overlap)._asdict()
        per_gate["best_cluster"] = np.array([*cluster_names, UNASSIGNED], dtype=object)[per_gate["best_cluster"]]
        gate_tables.append(
            pd.DataFrame({"clustering": key, "gate": gate_names, "n_cells": overlap.gate_sizes, **per_gate})
        )

    # Users' names are values in these tables, never keys or columns, where a "/" could not be saved
    return target.write(
        {"truth": truth, "clusters": keys},
        {},
        summary=pd.DataFrame(summaries, index=pd.Index(keys, name="clustering")),
        gates=pd.concat(gate_tables, ignore_index=True),
        baseline=scores.summarize(scores.in_one_cluster(overlap.gate_sizes))._asdict(),
    )
