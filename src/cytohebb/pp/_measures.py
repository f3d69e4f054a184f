"""The values that the cleaning cuts are made on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import channel_kinds, channel_masses, channel_names, type_markers
from .._panel.rules import BY_EITHER_NAME, NAMED_VIABILITY, kind_among, reading_of, scatter_angle
from .._panel.technology import is_mass_cytometry
from .._store import ranges, record
from .._store.scales import Linear
from .._utils.layers import dense_block
from ..core import cleaning
from ..core.beads import BEAD_COUNTS, LEAST_BEADS
from ..core.density import Values, centre_and_spread
from ._spillover_plans import Plan, plan_compensation

BEAD, DNA, LENGTH, SIZE, STAIN = "Bead signal", "DNA", "Event length", "Forward scatter", "Viability stain"
# The isotopes of EQ Four, of EQ Six, and of the beads of Finck et al.
_BEAD_MASSES = ((140, 151, 153, 165, 175), (89, 115, 140, 159, 175, 209), (139, 141, 159, 169, 175))
_EMPTY = 10.0  # no stained cell has fewer ions
_BLOCK_ROWS = 65_536
Rows = NDArray[np.intp]
_LEAST_WITHOUT_DNA = 0.25  # of the events that shine as beads do; the others have a cell stuck to them


class Events:
    """An object's channels as the cleaning sees them: linear and compensated, whatever ``X`` is by now."""

    def __init__(self, adata: AnnData) -> None:
        self.adata, self.linear, self.is_mass = adata, Linear(adata), is_mass_cytometry(adata)
        self._kinds = channel_kinds(adata)
        self.lineage_columns: list[int] = np.flatnonzero(type_markers(adata)).tolist()

    def of_kind(self, *kinds: str) -> list[int]:
        """Return the columns of these kinds. beadDist is a normaliser's score, and no ion count."""
        pairs = enumerate(zip(self._kinds, map(str, self.adata.var_names), strict=True))
        return [c for c, (kind, name) in pairs if kind in kinds and not (kind == "bead" and "dist" in name.lower())]

    def compensated(self, columns: Sequence[int], rows: Rows | None = None) -> Values:
        """Return channels without the spillover of other dyes, which would make brightly stained cells look dead."""
        values, rows = self.linear.values(columns, rows), np.arange(self.adata.n_obs) if rows is None else rows
        plans, plan_of = self._plans
        numbers = plan_of[rows]
        for number in np.flatnonzero(np.bincount(numbers + 1)[1:]) if plans else ():
            plan, own = plans[number], np.flatnonzero(numbers == number)
            places = [place for place, column in enumerate(columns) if column in plan.columns]
            unmixing = plan.unmixing[:, [plan.columns.index(columns[place]) for place in places]].astype(np.float32)
            for part in np.array_split(own, len(own) // _BLOCK_ROWS + 1):
                values[np.ix_(part, places)] = dense_block(self._as_read, rows[part], plan.columns) @ unmixing
        return values

    @cached_property
    def _as_read(self) -> object:
        return ranges.values_as_read(self.adata)

    @cached_property
    def _plans(self) -> tuple[list[Plan], Rows]:
        plans, plan_of = [], np.full(self.adata.n_obs, -1)
        if not (self.is_mass or record.compensated(self.adata).any() or ranges.look_transformed(self.adata).any()):
            with suppress(ValueError):  # there is no matrix that fits the channels, as in compensated exports
                plans = [plan for plan in plan_compensation(self.adata, self._as_read, None) if not plan.skipped]
        for number, plan in enumerate(plans):
            plan_of[plan.rows] = number
        return plans, plan_of

    def lineage_markers(self, rows: Rows) -> Values:
        """Return the type markers. Those on an unknown log scale are stretched to about three decades."""
        values = np.nan_to_num(self.compensated(self.lineage_columns, rows), posinf=0, neginf=0)
        lost = self.linear.is_lost[self.lineage_columns]
        values[:, lost] = np.sinh(7 * values[:, lost] / np.abs(values[:, lost]).max(initial=1e-9))
        return values

    @cached_property
    def dna(self) -> Values | None:
        """The mean of the intercalator's isotopes, unless they are absent or unstained."""
        if not (self.is_mass and (columns := self.of_kind("dna"))):
            return None
        dna = self.linear.values(columns).mean(axis=1)
        return dna if np.nanquantile(dna[:: len(dna) // 20_000 + 1], 0.9) > _EMPTY else None

    def lacks_dna(self, rows: Rows) -> NDArray[np.bool_]:
        """Tell which events are no cells by their DNA. Without that stain, any may be none."""
        if self.dna is None:
            return np.ones(len(rows), dtype=bool)
        some = self.dna[:: len(self.dna) // 20_000 + 1]
        return self.dna[rows] < cleaning.cell_dna(some[np.isfinite(some)]) / 4

    def bead_columns(self, rows: Rows) -> list[int]:
        """Return the channels in which beads shine among these events, or [] if there are no beads."""
        masses, named = channel_masses(self.adata), self.of_kind("bead")
        free = sorted(set(range(len(masses))) - set(self.of_kind("barcode")))
        sets = [[column for column in free if masses[column] in each] for each in _BEAD_MASSES]
        candidates = sorted({*named, *(column for each in sets for column in each)})
        every, lacks_dna = self.linear.values(candidates, rows), self.lacks_dna(rows)
        counts = every[lacks_dna]
        is_lit = dict(zip(candidates, (counts > BEAD_COUNTS).T, strict=True))
        # Cells have no cerium. The other metals are on antibodies too, so it takes several, and events without DNA.
        seeds = [[column] for column in sorted(named, key=lambda column: masses[column] != 140)]
        lit = [[column for column in each if is_lit[column].sum() >= LEAST_BEADS] for each in sets]
        for seed in seeds + [each for each in lit if len(each) >= 3 and self.dna is not None]:
            beads = counts[np.all([is_lit[column] for column in seed], axis=0)]
            if len(beads) < LEAST_BEADS:
                continue
            # Debris carries its sample's barcodes and antibodies, and so do far more cells.
            n_alike = (every[:, list(map(candidates.index, seed))] > BEAD_COUNTS).all(axis=1).sum()
            if len(seed) > 1 and len(beads) < _LEAST_WITHOUT_DNA * n_alike:
                continue
            levels, logs = np.median(beads, axis=0), np.log(np.maximum(beads, 1))
            if len(seed) == 1 or centre_and_spread(logs[:, candidates.index(seed[0])])[1] < 0.5:
                least = max(2 * BEAD_COUNTS, levels.max() / 5)
                return [column for column, level in zip(candidates, levels, strict=True) if level > least] or seed
        return []

    def stain_column(self, rows: Rows) -> int | None:
        """Choose among the viability channels: one that is not empty, by its name, and then the brightest."""
        if not (columns := self.of_kind("viability")):
            return None
        tops = np.nanquantile(self.linear.values(columns, rows), 0.995, axis=0)
        ranks = [
            (top > 5 * _EMPTY or top == tops.max(), bool(NAMED_VIABILITY.search(self.adata.var_names[column])), top)
            for column, top in zip(columns, tops, strict=True)
        ]
        return columns[ranks.index(max(ranks))]

    @cached_property
    def pulses(self) -> dict[str, dict[str, Values]]:
        """The area, height and width of forward and of side scatter, as far as they were saved."""
        return {
            angle: {part: self.linear.values([column])[:, 0] for part, column in columns.items()}
            for angle, columns in self.pulse_columns.items()
        }

    @cached_property
    def pulse_columns(self) -> dict[str, dict[str, int]]:
        """Their columns."""
        pulses: dict[str, dict[str, int]] = {"F": {}, "S": {}}
        detectors, markers = channel_names(self.adata)
        chosen: dict[str, str] = {}
        names = {
            c: detectors[c] if kind_among(BY_EITHER_NAME, detectors[c]) else markers[c] or detectors[c]
            for c in ([] if self.is_mass else self.of_kind("scatter"))
        }
        # Of several detectors at one angle, the plainest name is the usual one. Only its own readings make a pulse.
        for column in sorted(
            names, key=lambda c: (reading_of(names[c]).scale == "log", len(reading_of(names[c]).detector))
        ):
            (detector, pulse, _), angle = reading_of(names[column]), scatter_angle(names[column])
            if angle and chosen.setdefault(angle, detector) == detector:
                pulses[angle].setdefault(pulse or "A", column)
        return pulses

    @cached_property
    def size(self) -> Values | None:
        """Forward scatter."""
        return self.pulses["F"].get("A", self.pulses["F"].get("H"))

    @cached_property
    def length(self) -> Values | None:
        """Event length."""
        return self.linear.values(columns[:1])[:, 0] if (columns := self.of_kind("length")) else None

    @cached_property
    def widths(self) -> dict[str, tuple[Values, Values]]:
        """The width and height of the pulses that tell doublets, by the name of their measure."""
        whole = {angle: parts for angle, parts in self.pulses.items() if len(parts) > 1}
        return {width_name(angle): _width_and_height(parts) for angle, parts in whole.items()}

    def measure(self, name: str, columns: list[int], samples: list[Rows]) -> Values | None:
        """Return a measure of all events, or None if the panel lacks it."""
        if name == BEAD:
            return self.linear.values(columns).min(axis=1)
        if name == STAIN:
            return self.compensated(columns)[:, 0]
        if name in self.widths:
            return self.excess_width(name, samples)
        return {DNA: self.dna, LENGTH: self.length, SIZE: self.size}.get(name)

    def excess_width(self, name: str, samples: list[Rows]) -> Values:
        """Return one of those widths, against the single cells of each event's own sample."""
        (width, height), excess = self.widths[name], np.zeros(self.adata.n_obs, dtype=np.float32)
        others = [other for each, (_, other) in self.widths.items() if each != name]
        for rows in samples:
            excess[rows] = cleaning.excess_width(width[rows], height[rows], [other[rows] for other in others])
        return excess


def width_name(angle: str) -> str:
    """Name the measure of the pulses at "F" or "S"."""
    return f"Excess {angle}SC width (SD)"


def _width_and_height(parts: dict[str, Values]) -> tuple[Values, Values]:
    """Complete a pulse from two of its area, height and width, of which the first is the product of the others."""

    def ratio(divisor: Values) -> Values:
        return np.divide(parts["A"], divisor, out=np.zeros_like(divisor), where=divisor > 0)

    if "W" not in parts:
        return ratio(parts["H"]), parts["H"]
    if "H" not in parts:
        return parts["W"], ratio(parts["W"])
    # Some exports have the names of height and width exchanged. Width is the one that varies less.
    width, height, some = parts["W"], parts["H"], slice(None, None, len(parts["W"]) // 20_000 + 1)
    (low_w, high_w), (low_h, high_h) = (np.nanquantile(values[some], [0.25, 0.75]) for values in (width, height))
    return (height, width) if low_w > 0 and high_w * low_h > high_h * low_w else (width, height)
