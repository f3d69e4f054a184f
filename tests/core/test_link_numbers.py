"""What only very large inputs meet, tested without allocating them."""

import ctypes

import numpy as np
import pytest

from cytohebb.core import fuzzy, graph, moving
from cytohebb.core.knn import nearest_neighbors
from cytohebb.core.parallel import Workers
from cytohebb.core.rhlc import borders, components, islands, learning, neurons
from cytohebb.core.rhlc.constants import SHORT_RANGE

N_CELLS, K = 400, 8


def shifted(array, by):
    """A view in which the array starts at position `by`. Nothing lies before it, so no one may look there."""
    address = array.ctypes.data - by * array.itemsize
    return np.frombuffer((ctypes.c_char * ((by + len(array)) * array.itemsize)).from_address(address), array.dtype)


def every_stage(offset):
    """Run each kernel that walks links, on a graph whose first link has the number `offset`."""
    workers, kept = Workers(), []

    def links(dtype):
        kept.append(np.zeros(len(near.indices), dtype))
        return shifted(kept[-1], offset)

    points = np.random.default_rng(0).normal(size=(N_CELLS, 3)).astype("f4")
    _, indices, distances = nearest_neighbors(points, K, exact=True, seed=0, workers=workers)
    near, radii = graph.unite(indices, workers), distances[:, -1].copy()
    union = graph.Union(near.indptr + offset, links("i4"), links("i1"), near.returned)
    graph._fill_union(0, N_CELLS, indices, union.indptr[:-1] + K, union)
    weighted, either, mismatches = graph.Graph(union.indptr, union.indices, links("f4")), links("f4"), links("f4")
    graph._spread(0, N_CELLS, union, distances, weighted.weights)
    fuzzy._either(0, N_CELLS, union, distances, either)
    learning._exponents(0, N_CELLS, weighted, radii, exponents := links("f4"))
    weighted.weights[offset:] = np.exp(exponents[offset:])

    synapses = graph.Graph(union.indptr, links("i4"), links("f4"))
    neurons._thin(0, N_CELLS, weighted, 0, 1, synapses)
    traces, root_means = neurons.watch(synapses, SHORT_RANGE, (0,), workers), np.empty(N_CELLS, "f4")
    learning._mismatch(0, N_CELLS, weighted, traces, mismatches, root_means)
    names = np.arange(N_CELLS, dtype="i4")[::-1].copy()
    graph._move_rows(0, N_CELLS, union.indptr, union.indices, union.indptr, names, links("i4"))
    lags, (cell_lags, set_points) = links("f4"), np.empty((2, N_CELLS), "f4")
    lags[offset:] = mismatches[offset:]
    learning._growth_exponents(0, N_CELLS, weighted, root_means, mismatches)
    components._log_lags(0, N_CELLS, weighted, lags, cell_lags, set_points)
    components._adapt(0, N_CELLS, weighted, lags, components._neighbor_means(0, N_CELLS, weighted, set_points), 0.1)

    masses = graph.strengths(weighted, workers)
    groups, n_groups = moving.gather(weighted, masses, 0.002, np.zeros(N_CELLS, "i4"), 2, workers)
    between = borders.measure_borders(weighted, weighted, radii, groups, groups, workers)
    return [
        *kept,
        *traces,
        moving.polish(weighted, masses, 0.001, groups, 2, workers),
        *graph.coarsen(weighted, groups, n_groups, workers),
        islands.find_islands(between, groups, workers),
        between.sums,
    ]


@pytest.mark.parametrize("offset", [2**31 - 1000, 2**32 - 1000])
def test_kernels_are_right_where_link_numbers_pass_32_bits(offset):
    for far, near in zip(every_stage(offset), every_stage(0), strict=True):
        np.testing.assert_array_equal(far, near)


def test_row_pointers_are_summed_in_64_bits():
    class Counting(Workers):
        def over(self, function, n_items, *arguments, **options):
            if function is graph._count_unreturned:
                return [np.full(n_items, 2**30, np.int32)] * 2
            return []

    sizes = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "empty", lambda size, dtype: sizes.append(size))
        union = graph.unite(np.zeros((3, 2), np.int32), Counting())
    assert union.indptr.tolist() == [cell * (2**31 + 2) for cell in range(4)]
    assert sizes[-1] == 3 * (2**31 + 2)
