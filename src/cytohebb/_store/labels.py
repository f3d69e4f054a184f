"""Reading and naming cluster labels."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.arguments import obs_column

UNASSIGNED = "unassigned"
NO_VALUE = ("", UNASSIGNED)
# scikit-learn's noise and our own FCS exports have -1, which often arrives as a float or as text.
NO_LABEL = (*NO_VALUE, "-1", "-1.0")


def is_storable(key: str) -> bool:
    """Tell whether HDF5 and Zarr take this for a name, and not for a path or for anndata's own index."""
    return isinstance(key, str) and key not in ("", "_index") and key[0] != "." and not {"/", "\\"} & set(key)


def check_key_added(key: str) -> None:
    """Refuse a name under which a result could not be stored."""
    if not is_storable(key):
        raise ValueError(
            f"key_added={key!r} cannot be saved to .h5ad or .zarr. Use a non-empty name without '/', a backslash or a "
            "leading dot."
        )


def read_labels(adata: AnnData, key: str, blank: Collection[str] = NO_LABEL) -> tuple[NDArray[np.int64], list[str]]:
    """Return each cell's group number and the names of the groups that occur.

    A cell whose label is missing or among the ``blank`` ones is in no group and has the number -1.
    """
    labels = pd.Categorical(obs_column(adata, key))
    labels = labels.set_categories(labels.categories[~labels.categories.astype(str).isin(blank)])
    labels = labels.remove_unused_categories()
    return labels.codes.astype(np.int64), [str(name) for name in labels.categories]


def by_falling_size(groups: NDArray[np.integer], weights: NDArray[np.float64]) -> pd.Categorical[str]:
    """Name groups "0", "1", ... by falling size; negative numbers become the last category, "unassigned"."""
    assigned = groups >= 0
    sizes = np.bincount(groups[assigned], weights[assigned])
    n_groups = np.count_nonzero(sizes)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    codes = np.full(len(groups), n_groups)
    codes[assigned] = rank[groups[assigned]]
    names = [str(number) for number in range(n_groups)] + ([] if assigned.all() else [UNASSIGNED])
    return pd.Categorical.from_codes(codes, categories=pd.Index(names))
