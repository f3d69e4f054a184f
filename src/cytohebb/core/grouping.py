"""Items sorted by a small integer key."""

import numpy as np
from numpy.typing import NDArray

from .parallel import kernel


@kernel
def group_by(keys: NDArray[np.int32], n_keys: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Sort stably in linear time. The items with key ``g`` are ``order[starts[g]:starts[g + 1]]``."""
    starts = np.zeros(n_keys + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(n_keys):
        starts[key + 2] += starts[key + 1]
    order = np.empty(len(keys), np.int32)
    for item in range(len(keys)):
        order[starts[keys[item] + 1]] = item
        starts[keys[item] + 1] += 1
    return order, starts[:-1]


def members_of(keys: NDArray[np.int32], n_keys: int) -> list[NDArray[np.int32]]:
    """Return the items of each key, in rising order."""
    order, starts = group_by(keys, n_keys)
    return np.split(order, starts[1:-1])


def renumber(keys: NDArray[np.integer]) -> tuple[NDArray[np.int32], int]:
    """Close the gaps in a numbering, and count the numbers in use."""
    numbers = np.cumsum(np.bincount(keys) > 0, dtype=np.int32) - 1
    return numbers[keys], int(numbers[-1]) + 1


def inverse(order: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return the position of each item in a permutation."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions
