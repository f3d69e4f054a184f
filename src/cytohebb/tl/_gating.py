"""A chain of gates for each population."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._graph.matrix import clustered_on
from .._panel.channels import antigen_names, select_channels
from .._store.groups import cell_weights, is_clean, read_groups
from .._store.labels import UNASSIGNED
from .._store.ranges import require_ready
from .._store.results import Target
from .._utils import log
from .._utils.arguments import check_choice, check_seed, check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from .._utils.layers import dense_block
from .._utils.names import list_some, make_unique, storable_frame
from ..core.gating import Gate
from ..core.gating_tree import fit_chains
from ..core.parallel import one_library_thread

_BETAS = {"balance": 1.0, "purity": 0.4, "yield": 2.5}
_LEAST_CELLS, _MOST_POPULATIONS = 6, 300
_FITTED_CELLS, _LEAST_FITTED = 100_000, 1_000  # in all, and of each population


@with_shared_text
def gating(
    adata: AnnData,
    key: str,
    *,
    markers: str | Sequence[str] | None = None,
    max_gates: int = 4,
    favor: str = "balance",
    key_added: str = "gating",
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find for each population a short chain of gates, each a rectangle or a convex polygon on two markers.

    Related populations share their first gates where that costs little. Two thirds of the clean cells are fitted on,
    and the others scored. :func:`cytohebb.pl.gating` draws a chain, and :func:`cytohebb.io.write_gates` exports them.

    Parameters
    ----------
    adata
        The cells, transformed.
    key
        The column of ``obs`` with any labels.
    markers
        The channels to gate on, such as those that a sorter has. By default those of the clustering.
    max_gates
        The most gates in a chain, up to 8.
    favor
        "purity", "yield" or their "balance".
    key_added
        Where to store the result.
    {run}

    Returns
    -------
    The copy if ``copy=True``. ``uns[key_added]["summary"]`` has each population's ``n_cells``, ``purity``, ``yield``,
    ``f`` and ``chain``. ``obsm[f"{key_added}_membership"]`` tells which cells pass each chain.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(5_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.tl.gating(adata, "gate")
    >>> bool(adata.uns["gating"]["summary"].at["Naive CD8+ T", "f"] > 0.9)
    True
    """
    target = Target(adata, key_added, "gating", copy)
    check_choice("favor", favor, _BETAS)
    max_gates, rng = check_whole("max_gates", max_gates, 1, 8), np.random.default_rng(check_seed(random_state))
    (codes, names), columns = (
        read_groups(adata, key),
        select_channels(adata, clustered_on(adata, key, markers, None)[0], for_distances=True),
    )
    require_ready(adata, columns, None)
    if len(columns) < 2 or len(names) > _MOST_POPULATIONS:
        raise ValueError(f"Gates need two markers or more, and up to {_MOST_POPULATIONS} populations in obs[{key!r}].")
    points, weights = dense_block(adata.X, None, columns.tolist()), cell_weights(adata)
    is_cell = np.isfinite(points).all(axis=1) & is_clean(adata)
    sizes = np.bincount(codes[is_cell], minlength=len(names))
    wanted = [code for code, name in enumerate(names) if name != UNASSIGNED and sizes[code] >= _LEAST_CELLS]
    if not wanted:
        raise ValueError(f"No population in obs[{key!r}] has the {_LEAST_CELLS} cells that a gate needs.")

    order = rng.permutation(np.flatnonzero(is_cell))
    ranks = pd.Series(order).groupby(codes[order]).cumcount().to_numpy()
    shares = np.minimum(np.maximum(_FITTED_CELLS / len(order), _LEAST_FITTED / np.maximum(sizes, 1)), 1)
    is_fitted = (ranks % 3 > 0) & (ranks < (shares * sizes)[codes[order]])
    fitted, scored = order[is_fitted], np.sort(order[ranks % 3 == 0])
    centres, spreads = points[fitted].mean(axis=0), points[fitted].std(axis=0)
    points = np.asfortranarray((points - centres) / (spreads := np.where(spreads > 0, spreads, 1)))
    with computing(n_jobs) as workers, one_library_thread():
        standing = weights[fitted] / shares[codes[fitted]]
        chains = fit_chains(points[fitted], codes[fitted], standing, wanted, max_gates, _BETAS[favor], workers)
        members = np.column_stack(workers.map(lambda chain: _passing(chain, points, is_cell), chains))

    antigens = np.array(antigen_names(adata))[columns].tolist()
    labels = pd.Index([names[code] for code in wanted], name=key)
    gates, lasts = _listed(chains, list(labels), antigens)
    lows, highs = points[is_cell].min(axis=0), points[is_cell].max(axis=0)
    box = lows - 0.1 * (highs - lows) - 0.1, highs + 0.1 * (highs - lows) + 0.1
    corners = [
        pd.DataFrame(
            gate.corners(*box) * spreads[[gate.x, gate.y]] + centres[[gate.x, gate.y]], columns=["x", "y"]
        ).assign(gate=number)
        for number, gate in enumerate(gates.pop("gate"))
    ]
    gates[["x", "y"]] = adata.var_names[columns].to_numpy(str)[gates[["x", "y"]].to_numpy()]
    hits, found = (
        np.array(
            [
                weights[scored] @ (inside & (is_own or codes[scored] == code))
                for inside, code in zip(members[scored].T, wanted, strict=True)
            ]
        )
        for is_own in (False, True)
    )
    truths = np.bincount(codes[scored], weights[scored], len(names))[wanted]
    summary = {
        "n_cells": np.rint(np.bincount(codes[is_cell], weights[is_cell], len(names))[wanted]).astype(int),
        "purity": hits / np.maximum(found, 1e-12),
        "yield": hits / truths,
        "f": 2 * hits / (found + truths),
        "chain": ["; ".join(f"{antigens[gate.x]} / {antigens[gate.y]}" for gate in chain) for chain in chains],
        "gate": lasts,
    }
    if small := [name for code, name in enumerate(names) if name != UNASSIGNED and code not in wanted]:
        log.warning(f"{list_some(small)} have under {_LEAST_CELLS} cells, and got no gates.")
    params = {"key": key, "markers": list(adata.var_names[columns]), "max_gates": max_gates, "favor": favor}
    membership = storable_frame(pd.DataFrame(members, adata.obs_names, labels))
    tables = {
        "summary": pd.DataFrame(summary, labels.rename("population")),
        "gates": gates,
        "corners": pd.concat(corners, ignore_index=True),
    }
    return target.write(params | {"random_state": random_state}, {"membership": membership}, **tables)


def can_gate(adata: AnnData, key: str, markers: Sequence[str]) -> bool:
    """Tell whether these labels of clean cells and these markers allow gates."""
    sizes = adata.obs[key].value_counts()
    return (
        len(markers) > 1
        and len(sizes) <= _MOST_POPULATIONS
        and bool((sizes.drop(UNASSIGNED, errors="ignore") >= _LEAST_CELLS).any())
    )


def _passing(chain: list[Gate], points: np.ndarray, is_cell: np.ndarray) -> np.ndarray:
    return np.all([is_cell, *(gate.holds(points) for gate in chain)], axis=0)


def _listed(chains: list[list[Gate]], populations: list[str], antigens: list[str]) -> tuple[pd.DataFrame, list[int]]:
    """Return each gate once, after its parent, and the number of each chain's last, which has its population's name."""
    uses, numbers, rows = Counter(id(gate) for chain in chains for gate in chain), dict[int, int](), list[dict]()
    for chain, population in zip(chains, populations, strict=True):
        for place, gate in enumerate(chain):
            if numbers.setdefault(id(gate), len(rows)) == len(rows):
                name = f"{antigens[gate.x]}, {antigens[gate.y]}" + (f" for {population}" if uses[id(gate)] == 1 else "")
                parent = numbers[id(chain[place - 1])] if place else -1
                rows.append({"name": name, "parent": parent, "x": gate.x, "y": gate.y, "gate": gate})
    table, lasts = pd.DataFrame(rows), [numbers[id(chain[-1])] for chain in chains]
    others = table.index.difference(lasts)
    table.loc[[*lasts, *others], "name"] = make_unique([*populations, *table["name"][others]])
    return table, lasts
