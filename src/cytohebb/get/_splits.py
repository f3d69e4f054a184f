"""The splits of RHLC's tree, in words and numbers."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.groups import group_sizes
from .._store.hierarchy import read_hierarchy
from .._utils.docs import with_shared_text

# A plane is put in words if it holds for this share of the cells, by the markers with this much of its weight.
_STRAIGHT, _NAMED, _MOST_NAMED = 0.75, 0.35, 4


@with_shared_text
def splits(adata: AnnData, *, key: str = "rhlc") -> pd.DataFrame:
    """Tabulate what each split of RHLC's tree divides, from the lineages downwards.

    Parameters
    ----------
    {tree}

    Returns
    -------
    A row for each split, under the ``n_clusters`` at which :func:`cytohebb.tl.recut` first makes it.

    ===================== ==========================================================================================
    ``description``       Such as "CD4 against CD8" or "CD45RA high against low"
    ``n_high``, ``n_low`` The cells on the two sides, in the order of the description
    ``valley``            Whether a valley lies between them
    ``resolution``        The resolution from which they are apart, which is infinite without a valley
    ``direction``         The weight of each marker that takes part
    ``threshold``         The high side lies above this, in the weighted sum of the values that were clustered
    ``agreement``         The share of the cells for which that holds, averaged over the two sides
    ===================== ==========================================================================================

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(5_000)
    >>> ch.pp.arcsinh(adata)
    >>> ch.tl.rhlc(adata)
    >>> lineages = ch.get.splits(adata).head(6)
    """
    leaves, tree, entry = read_hierarchy(adata, key)
    sizes = group_sizes(adata, leaves + 1)[1:]
    sides = tree.sides(np.pad(sizes, (0, len(tree.parents) - len(sizes))))
    params, columns = entry["params"], range(tree.directions.shape[1])
    names = [str(params["markers"][i]) if "markers" in params else f"{params['use_rep']}[{i}]" for i in columns]
    table = pd.DataFrame(
        {
            "description": [_in_words(*split, names) for split in zip(tree.directions, tree.agreements, strict=True)],
            "n_high": sides[:, 0],
            "n_low": sides[:, 1],
            "valley": np.isfinite(tree.resolutions),
            "resolution": tree.resolutions,
            "direction": [
                {names[column]: float(weights[column]) for column in np.flatnonzero(weights)}
                for weights in tree.directions
            ],
            "threshold": np.where(tree.agreements, tree.thresholds, np.nan),
            "agreement": np.where(tree.agreements, tree.agreements, np.nan),
        }
    )[sides.all(axis=1)]
    return table.set_axis(pd.RangeIndex(2, len(table) + 2, name="n_clusters"))


def _in_words(direction: NDArray[np.float32], agreement: float, names: list[str]) -> str:
    if not agreement:
        return ""
    if agreement < _STRAIGHT:
        return "no straight line"
    weights = np.abs(direction)
    main = [column for column in np.argsort(-weights)[:_MOST_NAMED] if weights[column] >= _NAMED * weights.max()]
    high, low = (", ".join(names[column] for column in main if sign * direction[column] > 0) for sign in (1, -1))
    return (
        f"{high} against {low}" if high and low else f"{high} high against low" if high else f"{low} low against high"
    )
