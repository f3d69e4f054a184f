from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import pandas as pd
from anndata import AnnData

from .._store.groups import SKETCH_WEIGHT, cell_weights, tally_checksum
from .._store.labels import read_labels
from .._store.results import Target
from .._utils import log
from ._fmeasure import fmeasure
from ._trials import Trials


def sweep(
    adata: AnnData,
    truth: str,
    method: str,
    grid: Mapping[str, Iterable[Any]],
    *,
    key_added: str = "sweep",
    **fixed: Any,
) -> pd.DataFrame:
    """Run a clusterer over one or two parameters, and score each run against known groups.

    Neighbours are searched once, at the largest k. The graph and the labels in ``adata`` stay as they are.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    truth
        The column of ``adata.obs`` that holds the gates.
    method
        "rhlc", "phenograph", "dbscan", "kmeans", "agglomerative" or "spectral".
    grid
        One or two of the method's parameters, each with its values. Every combination is run.
    key_added
        Where in ``adata.uns`` the table is kept.
    **fixed
        Other options of the method, such as ``markers`` or ``use_rep``, for all runs.

    Returns
    -------
    pandas.DataFrame
        A row for each run: ``method``, the parameters of the grid, ``n_clusters_found``, ``n_unassigned``, the five
        scores of :func:`fmeasure`, and the ``baseline_unweighted_f``, ``baseline_weighted_f`` and
        ``baseline_matched_f`` of all cells in one cluster. It is also kept in ``uns[key_added]["table"]``, for
        :func:`cytohebb.pl.sweep`.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.knots()
    >>> table = ch.tl.sweep(adata, "gate", "dbscan", {"eps": [0.5, 2.0], "min_samples": [4]})
    >>> table["nmi"].round(2).tolist()
    [1.0, 0.0]
    """
    target = Target(adata, key_added, "sweep", copy=False)
    axes = _check_grid(grid)
    gates, gate_names = read_labels(adata, truth)
    scored = AnnData(obs={truth: pd.Categorical.from_codes(gates, categories=pd.Index(gate_names))})
    if SKETCH_WEIGHT in adata.obs:
        scored.obs[SKETCH_WEIGHT] = cell_weights(adata)
    # Scoring the gates against themselves checks them before any search, and gives the baseline.
    fmeasure(scored, truth, truth)
    baseline = {f"baseline_{name}": f for name, f in scored.uns["fmeasure"]["baseline"].items() if name.endswith("_f")}
    trials = Trials(adata, method, axes, fixed)

    rows, found = [], f"not {truth}"  # any name but that of the gates
    for values in log.progress(list(product(*axes.values())), f"Sweeping {method}", unit="run"):
        varied = dict(zip(axes, values, strict=True))
        scored.obs[found] = trials.run(**varied)
        fmeasure(scored, truth, found)
        scores = scored.uns["fmeasure"]["summary"].rename(columns={"n_clusters": "n_clusters_found"})
        rows.append({"method": method} | varied | scores.to_dict("records")[0] | baseline)
    table = pd.DataFrame(rows)
    params = {"truth": truth, "method": method} | trials.source
    target.write(params, {}, table=table.copy(), checksum=tally_checksum(adata, truth))
    return table


def _check_grid(grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping) or len(grid) not in (1, 2):
        raise ValueError(f'grid must give the values of one or two parameters, as in {{"k": [10, 30]}}, not {grid!r}.')
    axes = {}
    for name, values in grid.items():
        axes[name] = list(values) if pd.api.types.is_list_like(values) else []
        if not axes[name] or not all(pd.api.types.is_scalar(value) and value is not None for value in axes[name]):
            raise ValueError(f"grid[{name!r}] must be a list of numbers or of names, not {values!r}.")
        axes[name] = list(dict.fromkeys(axes[name]))
    return axes
