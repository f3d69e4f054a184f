"""What the links say about the border between two groups of cells.

*Contact* is the sum over the links of wᵢⱼ (1/sᵢ + 1/sⱼ) / 2, with the initial weights w and their row sums s: the number
of cells that would cross in one step of a random walk.

*Depth* is the dip in density: the mean log radius of the links on the border, less that inside the sparser group. A
link has the larger radius of its two cells, and counts by its contact over that radius. This samples a border as evenly
as an inside; otherwise the sparse flanks of a shape would make every cross-section look like a dip.

*Step* is the mean difference in log radius between the two ends of a link: a cliff in density, and not a slope.

*Discord* is the loss of synchrony: how much more weight learning took from the border than from the insides, as a
multiple of what it took from the seams between the assemblies within the two groups. With many markers all radii are
nearly equal, so a valley shows in the discord and not in the depth.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Graph, Ints, coarsen, strengths
from ..grouping import group_by
from ..parallel import Workers, kernel

Sums = NDArray[np.float64]
_LEAST_SEAM_LOSS = 0.05


class Borders(NamedTuple):
    """Sums over the links from group ``a`` to group ``b``. Where ``a == b`` they describe a group's inside."""

    a: Ints
    b: Ints
    learned: Sums
    initial: Sums
    seam_learned: Sums
    seam_initial: Sums
    contact: Sums
    samples: Sums
    log_radius_sum: Sums
    step_sum: Sums

    def merged(self, names: Ints, n_groups: int) -> "Borders":
        """Rename the groups, and add up the borders that then coincide."""
        pairs, pair = np.unique(names[self.a].astype(np.int64) * n_groups + names[self.b], return_inverse=True)
        a, b = np.divmod(pairs, n_groups)
        return Borders(a.astype(np.int32), b.astype(np.int32), *(np.bincount(pair, sums) for sums in self[2:]))

    def _inside(self, per_border: Sums, default: float) -> Sums:
        """Pick out each group's own entry. A lone cell has none."""
        values, own = np.full(self.a[-1] + 1, default), self.a == self.b
        values[self.a[own]] = per_border[own]
        return values

    def depth(self) -> tuple[Sums, Sums]:
        """Return the depth of each border, and the log radius inside each group."""
        log_radius = self.log_radius_sum / self.samples
        inside = self._inside(log_radius, log_radius.max())
        return log_radius - np.maximum(inside[self.a], inside[self.b]), inside

    def step(self) -> Sums:
        """Return the step of each border."""
        return self.step_sum / self.samples

    def discord(self) -> Sums:
        """Return the discord of each border. It is 0 beside a single assembly, which has no seam to compare with."""
        gain = np.log(self.learned / self.initial)
        with np.errstate(divide="ignore", invalid="ignore"):
            seam_loss = np.where(self.seam_initial > 0, gain - np.log(self.seam_learned / self.seam_initial), np.inf)
        inside, usual = self._inside(gain, 0.0), self._inside(np.maximum(seam_loss, 0), np.inf) + _LEAST_SEAM_LOSS
        return (np.minimum(inside[self.a], inside[self.b]) - gain) / np.maximum(usual[self.a], usual[self.b])


@kernel
def _add_links(
    start: int,
    stop: int,
    initial: Graph,
    per_cell: Floats,
    groups: Ints,
    members: Ints,
    starts: NDArray[np.int64],
    coarse: Graph,
    sums: Sums,
) -> None:
    places = np.empty(len(starts), np.uint64)
    for group in range(start, stop):
        for place in range(coarse.indptr[group], coarse.indptr[group + 1]):
            places[coarse.indices[place]] = place
        for cell in members[starts[group] : starts[group + 1]]:
            for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
                other = np.uint32(initial.indices[link])
                border = places[np.uint32(groups[other])]
                contact = initial.weights[link] * (per_cell[cell, 0] + per_cell[other, 0])
                samples = np.float64(contact) * min(per_cell[cell, 1], per_cell[other, 1])
                sums[border, 0] += initial.weights[link]
                sums[border, 1] += contact
                sums[border, 2] += samples
                sums[border, 3] += samples * max(per_cell[cell, 2], per_cell[other, 2])
                sums[border, 4] += samples * abs(per_cell[cell, 2] - per_cell[other, 2])


def measure_borders(initial: Graph, learned: Graph, radii: Floats, assemblies: Ints, workers: Workers) -> Borders:
    """Add up the links of all borders and insides of the assemblies."""
    n_groups = int(assemblies.max()) + 1
    per_cell = np.stack([0.5 / strengths(initial, workers), 1 / radii, np.log(radii)], axis=1, dtype=np.float32)
    coarse = coarsen(learned, assemblies, n_groups, workers)
    sums = np.zeros((len(coarse.indices), 5))
    arguments = (initial, per_cell, assemblies, *group_by(assemblies, n_groups), coarse, sums)
    workers.over(_add_links, n_groups, *arguments, step=n_groups // 32 + 1)
    a, b, weights = coarse.rows(), coarse.indices, (coarse.weights.astype(np.float64), sums[:, 0])
    return Borders(a, b, *weights, *(weight * (a != b) for weight in weights), *sums.T[1:])
