"""Short chains of convex gates, each on two markers, that pick one population out of the others.

A gate is the strip between two bounds in each of a few directions. Each bound in turn goes where it does most for the
F-measure, which a histogram finds exactly. A side that does next to nothing is left out, so polygons stay simple.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .graph import Floats
from .parallel import inline, kernel

Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]

# In units of each marker's spread. The first two make a rectangle.
DIRECTIONS = np.array([[1, 0], [0, 1], [1, 1], [1, -1], [2, 1], [1, 2], [2, -1], [1, -2]], dtype=np.float32)
_N_BINS, _N_SCREENED, _N_FINALISTS, _MOST_MARKERS = 128, 4, 3, 9
_MOST_INSIDE, _MOST_NEAR, _MOST_FAR = 2_500, 5_000, 2_500
# What a slanted side, and a whole gate, must add to the measure
_PRICE_OF_SIDE, _PRICE_OF_GATE = 0.002, 0.002
_EARLY_CAUTION = 0.15  # of the cost of letting others in, which later gates may yet remove
_LEAST_KEPT, _EASINGS = 0.85, (1, 3, 10, 30, 100)


class Gate(NamedTuple):
    """Two markers, and a lower and an upper bound in each of the directions."""

    x: int
    y: int
    bounds: Floats

    def holds(self, points: Floats) -> Flags:
        """Tell which points are inside."""
        inside = np.ones(len(points), dtype=bool)
        for (a, b), (low, high) in zip(DIRECTIONS, self.bounds, strict=True):
            if np.isfinite(low) or np.isfinite(high):
                along = a * points[:, self.x] + b * points[:, self.y]
                inside &= (along >= low) & (along < high)
        return inside

    def corners(self, lows: Floats, highs: Floats) -> Doubles:
        """Return the polygon, closed by a box with these limits for every marker."""
        (left, bottom), (right, top) = lows[[self.x, self.y]], highs[[self.x, self.y]]
        corners = np.array([[left, bottom], [right, bottom], [right, top], [left, top]], dtype=float)
        for direction, (low, high) in zip(DIRECTIONS, self.bounds.astype(float), strict=True):
            for normal, limit in ((-direction, -low), (direction, high)):
                if np.isfinite(limit) and (beyond := corners @ normal - limit).min() < 0:
                    kept = []
                    for this, following in zip(range(-1, len(corners) - 1), range(len(corners)), strict=True):
                        if beyond[this] * beyond[following] < 0:
                            share = beyond[this] / (beyond[this] - beyond[following])
                            kept.append(corners[this] + share * (corners[following] - corners[this]))
                        kept += [corners[following]] * bool(beyond[following] <= 0)
                    corners = np.array(kept)
        return corners


class Task(NamedTuple):
    """Some cells, markers first, with whether each is wanted and how many it stands for."""

    columns: Floats
    is_wanted: Flags
    weights: Doubles
    beta: float

    def measure(self, inside: Flags) -> float:
        """Return the F-measure of some of the cells."""
        found, wanted = self.weights @ (inside & self.is_wanted), self.weights @ self.is_wanted
        return float((1 + self.beta**2) * found / (self.beta**2 * wanted + self.weights @ inside + 1e-12))

    def passing(self, gates: list[Gate]) -> Flags:
        """Tell which cells are in all these gates."""
        return np.all([np.ones(len(self.weights), dtype=bool), *(gate.holds(self.columns.T) for gate in gates)], axis=0)


def draw_task(points: Floats, is_wanted: Flags, weights: Doubles, beta: float) -> Task:
    """Take wanted cells, the others that lie nearest to them, and some of the rest. The rows are in random order."""
    inside, outside = np.flatnonzero(is_wanted), np.flatnonzero(~is_wanted)
    own = points[inside[:_MOST_INSIDE]]
    scaled = (1 / (own.var(axis=0) + 0.05)).astype(np.float32)
    distances = ((points * points) @ scaled - 2 * points @ (own.mean(axis=0) * scaled))[outside]
    # Those within the wanted cells' own reach decide where the borders run.
    reach = np.quantile(distances, min(max(3 * len(inside), _MOST_NEAR) / len(outside), 1)) if len(outside) else 0
    is_near = distances <= reach
    parts = [(inside, _MOST_INSIDE), (outside[is_near], _MOST_NEAR), (np.delete(outside, is_near), _MOST_FAR)]
    rows = np.concatenate([part[:most] for part, most in parts])
    factors = np.concatenate([np.full(len(part[:most]), max(len(part) / most, 1)) for part, most in parts])
    return Task(np.ascontiguousarray(points[rows].T), is_wanted[rows], weights[rows] * factors, beta)


def fit_chain(task: Task, start: list[Gate], n_gates: int) -> tuple[list[Gate], float]:
    """Add at least one gate to those given, up to this many in all. Return the chain and its measure."""
    gates = list(start)
    while len(gates) < n_gates:
        gates.append(_next_gate(task, gates, 1 if len(gates) == n_gates - 1 else _EARLY_CAUTION))
    for _ in range(2):
        for place in range(len(start), len(gates)):
            others, measure = gates[:place] + gates[place + 1 :], task.measure(task.passing(gates))
            if task.measure(task.passing([*others, gate := best_gate(task, others, 1, max(measure, 0.2))])) > measure:
                gates[place] = gate
    while len(gates) > len(start) + 1:
        without = [task.measure(task.passing(gates[:at] + gates[at + 1 :])) for at in range(len(start), len(gates))]
        if max(without) < task.measure(task.passing(gates)) - _PRICE_OF_GATE:
            break
        del gates[len(start) + int(np.argmax(without))]
    # As in a figure, the gate that removes most comes first.
    ordered, left = list(start), gates[len(start) :]
    while left:
        ordered.append(left.pop(int(np.argmin([task.weights @ task.passing([*ordered, gate]) for gate in left]))))
    return ordered, task.measure(task.passing(ordered))


def _next_gate(task: Task, gates: list[Gate], caution: float) -> Gate:
    """Find a gate that keeps most of the wanted cells. For a rare population, full caution would rather keep none."""
    n_reaching = task.weights @ (task.passing(gates) & task.is_wanted)
    for easing in _EASINGS:
        gate = best_gate(task, gates, caution / easing, 0.9)
        if task.weights @ (task.passing([*gates, gate]) & task.is_wanted) >= _LEAST_KEPT * n_reaching:
            break
    return gate


def best_gate(task: Task, others: list[Gate], caution: float, measure: float) -> Gate:
    """Find the gate that does most beside some others, for a chain of about this measure."""
    rows = np.flatnonzero(task.passing(others))
    columns, is_wanted = np.ascontiguousarray(task.columns[:, rows]), task.is_wanted[rows]
    gains = np.where(is_wanted, 1 + task.beta**2 - measure, -caution * measure) * task.weights[rows]
    gains /= (1 + task.beta**2) * task.weights @ task.is_wanted
    if not is_wanted.any() or is_wanted.all():
        return Gate(0, min(1, len(columns) - 1), np.tile(np.array([-np.inf, np.inf], np.float32), (len(DIRECTIONS), 1)))
    # A side must also pay for a cell or two, or it would be fitted to single ones.
    price = _PRICE_OF_SIDE * min(caution * 3, 1) + 1.5 * float(np.median(-gains[~is_wanted]) / 2) * (
        is_wanted.sum() < 1_000
    )

    def tried(pairs: list[tuple[int, int]], n_directions: int, n_sweeps: int) -> tuple[Doubles, Floats]:
        return _fit_gates(columns, gains, np.array(pairs), DIRECTIONS[:n_directions], n_sweeps, price)

    markers = list(range(len(columns)))
    if len(markers) > _MOST_MARKERS:
        markers = np.argsort(-tried([(each, each) for each in markers], 1, 1)[0], kind="stable")[
            :_MOST_MARKERS
        ].tolist()
    pairs = list(combinations(sorted(markers), 2))
    pairs = [pairs[each] for each in np.argsort(-tried(pairs, _N_SCREENED, 1)[0], kind="stable")[:_N_FINALISTS]]
    totals, bounds = tried(pairs, len(DIRECTIONS), 3)
    return Gate(*pairs[totals.argmax()], bounds[totals.argmax()])


@inline
def _best_run(sums: Doubles, price: float) -> tuple[int, int]:
    """Return the run of bins with the greatest sum. An end within the range has a price, and lies midway in a gap."""
    best, first, stop, start, total = -np.inf, 0, _N_BINS, 0, 0.0
    for place in range(_N_BINS):
        if total < -price:
            start, total = place, -price
        total += sums[place]
        closed = total - price if place < _N_BINS - 1 else total
        if closed > best:
            best, first, stop = closed, start, place + 1
    after, before = first, stop
    while first > 0 and after < stop - 1 and sums[after] == 0:
        after += 1
    while before < _N_BINS and sums[before] == 0:
        before += 1
    return (first + after) // 2, (stop + before + 1) // 2


@kernel
def _fit_gates(
    columns: Floats, gains: Doubles, pairs: NDArray[np.int64], directions: Floats, n_sweeps: int, price: float
) -> tuple[Doubles, Floats]:
    """Return each pair's best sum of gains, and its bounds."""
    n_cells, n_directions = len(gains), len(directions)
    totals, bounds = np.zeros(len(pairs)), np.empty((len(pairs), n_directions, 2), np.float32)
    bins, failed = np.empty((n_directions, n_cells), np.uint8), np.empty(n_cells, np.int32)
    starts, widths, sums = np.empty(n_directions), np.empty(n_directions), np.empty(_N_BINS)
    for pair in range(len(pairs)):
        x, y = columns[pairs[pair, 0]], columns[pairs[pair, 1]]
        for turn in range(n_directions):
            a, b = directions[turn, 0], directions[turn, 1]
            low, high = np.inf, -np.inf
            for cell in range(n_cells):
                if gains[cell] > 0:
                    low, high = min(low, a * x[cell] + b * y[cell]), max(high, a * x[cell] + b * y[cell])
            # The bins cover the wanted cells and a margin. The outermost hold all that lies beyond.
            margin = 0.25 * (high - low) + 0.05
            starts[turn], widths[turn] = low - margin, (high - low + 2 * margin) / _N_BINS
            start, scale = np.float32(starts[turn]), np.float32(1 / widths[turn])
            for cell in range(n_cells):
                bins[turn, cell] = np.uint8(min(max((a * x[cell] + b * y[cell] - start) * scale, 0), _N_BINS - 1))
        failed[:] = 0
        for _ in range(n_sweeps):
            totals[pair] = 0
            for turn in range(n_directions):
                own, side_price = 1 << turn, price * (0.25 if turn < 2 else 1)
                sums[:] = 0
                for cell in range(n_cells):
                    if not failed[cell] & ~own:
                        sums[bins[turn, cell]] += gains[cell]
                first, stop = _best_run(sums, side_price)
                for cell in range(n_cells):
                    failed[cell] = failed[cell] & ~own | own * ((bins[turn, cell] < first) | (bins[turn, cell] >= stop))
                bounds[pair, turn, 0] = starts[turn] + first * widths[turn] if first else -np.inf
                bounds[pair, turn, 1] = starts[turn] + stop * widths[turn] if stop < _N_BINS else np.inf
                totals[pair] -= side_price * ((first > 0) + (stop < _N_BINS))
        for cell in range(n_cells):
            totals[pair] += gains[cell] * (failed[cell] == 0)
    return totals, bounds
