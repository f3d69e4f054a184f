"""Finding the cleaning cuts of a study."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._panel.channels import channel_masses
from ..core import cleaning
from ..core.beads import BEAD_COUNTS
from ..core.density import Values
from ._measures import BEAD, DNA, LENGTH, SIZE, STAIN, Events, Rows

NAMES = ("time", "bead", "debris", "doublet", "length", "dead")
# Fewer events say too little about where the cells lie
MIN_EVENTS = 100
_SURVEYED, _LEAST_PER_SAMPLE = 60_000, 500
# For each cut that the user has named, a threshold, or None to switch it off
Asked = dict[str, float | None]


class Lineage(NamedTuple):
    """The events with a marker above some value, which have a higher threshold than the others."""

    marker: str
    above: float
    threshold: float


class Cut(NamedTuple):
    """A threshold for the whole study, and how a sample may adjust it.

    It follows the sample's own "level" of the measure, or its "valley" on the scale of arcsinh(x / ``scale``).
    """

    name: str
    measure: str
    threshold: float
    follows: Literal["level", "valley", "nothing"] = "nothing"
    scale: float = 1.0  # the study's level, or the cofactor
    channels: tuple[str, ...] = ()  # where the panel leaves a choice
    spared: tuple[Lineage, ...] = ()

    @property
    def reason(self) -> str:
        """What the flagged events are."""
        return "doublet" if self.name == "length" else self.name

    @property
    def side(self) -> str:
        """Where they lie."""
        return "below" if self.name == "debris" else "above"


def read_asked(cuts: Mapping[str, object] | None, argument: str = "cuts") -> Asked:
    """Check what the user says of single cuts."""
    if not isinstance(cuts := {} if cuts is None else cuts, Mapping):
        raise ValueError(f"{argument} must be a mapping such as {{'debris': 30000, 'dead': False}}, not {cuts!r}.")
    asked: Asked = {}
    for name, value in cuts.items():
        if name not in NAMES:
            raise KeyError(f"{argument}: there is no cut {name!r}. Choose among {list(NAMES)}.")
        if value is None or value is False:
            asked[name] = None
        elif not isinstance(value, Real) or not np.isfinite(float(value)) or (name == "time" and float(value) <= 0):
            raise ValueError(f"{argument}: the cut {name!r} cannot be {value!r}. Give a threshold, or switch it off.")
        elif value is not True:
            asked[name] = float(value)
    return ({"length": None} if asked.get("doublet", 0) is None else {}) | asked


def level_of(measure: str, values: Values) -> float:
    """Return a single cell's DNA or event length."""
    return cleaning.cell_dna(values) if measure == DNA else float(np.median(values))


def thinned(rows: Rows, most: int) -> Rows:
    """Return at most this many rows, evenly spaced."""
    return rows[:: -(-len(rows) // most) or 1]


def find_cuts(events: Events, samples: list[Rows], asked: Asked) -> list[Cut]:
    """List the cuts in the order that they are made. Large samples have no more say than the others."""
    surveyed = [thinned(rows, max(_SURVEYED // len(samples), _LEAST_PER_SAMPLE)) for rows in samples]
    cuts = list(_mass_cuts(events, surveyed) if events.is_mass else _flow_cuts(events, surveyed, asked))
    if lacking := [name for name in asked if asked[name] is not None and name not in ["time", *(c.name for c in cuts)]]:
        raise ValueError(f"There is no channel for the cut {lacking[0]!r}. Leave it out, or name one in a panel.")
    cuts = [cut for cut in cuts if asked.get(cut.name, 0) is not None]
    given = {name: value for name, value in asked.items() if value is not None}
    cuts = [Cut(c.name, c.measure, given[c.name], channels=c.channels) if c.name in given else c for c in cuts]
    return [cut for cut in cuts if np.isfinite(cut.threshold)]


def _mass_cuts(events: Events, samples: list[Rows]) -> Iterator[Cut]:
    rows, masses = np.concatenate(samples), channel_masses(events.adata)
    is_left = np.ones(events.adata.n_obs, dtype=bool)
    named = sorted(events.of_kind("bead"), key=lambda column: masses[column] != 140)
    if columns := events.bead_columns(rows) or named[:1]:
        yield Cut("bead", BEAD, BEAD_COUNTS, channels=tuple(events.adata.var_names[columns]))
        is_left[rows] = ~(events.linear.values(columns, rows).min(axis=1) > BEAD_COUNTS)
    for name, measure, values in (("doublet", DNA, events.dna), ("length", LENGTH, events.length)):
        if values is None:
            continue
        parts = [own for each in samples if len(own := each[is_left[each] & np.isfinite(values[each])])]
        levels = [max(level_of(measure, values[own]), 1e-3) for own in parts]
        if sum(map(len, parts)) < MIN_EVENTS:
            yield from (Cut(each, measure, np.nan) for each in ["debris"] * (measure == DNA) + [name])
            continue
        # Staining varies from tube to tube, so the samples are pooled at one level.
        level, left = float(np.median(levels)), np.concatenate(parts)
        pooled = np.concatenate([values[own] * (level / each) for own, each in zip(parts, levels, strict=True)])
        if measure == DNA:
            yield Cut("debris", DNA, least := cleaning.DNA_OF_DEBRIS * level, "level", level)
            is_left[left[pooled < least]], left, pooled = False, left[pooled >= least], pooled[pooled >= least]
        threshold = cleaning.doubled_cut(pooled)
        spared = _spared(events, left, np.log(np.maximum(pooled, 1e-3)), np.log(threshold), np.exp, is_stain=False)
        yield Cut(name, measure, threshold, "level", level, spared=spared)
        is_left[left[pooled > threshold]] = False
    if (stain := events.stain_column(rows)) is not None:
        yield _dead_cut(events, stain, rows[is_left[rows]])


def _flow_cuts(events: Events, samples: list[Rows], asked: Asked) -> Iterator[Cut]:
    rows, size = np.concatenate(samples), events.size
    stain, cells = events.stain_column(rows), rows
    if size is not None:
        # Dead cells fill the valley between debris and live cells, and debris would pass for the unstained cells.
        rows = rows[np.isfinite(size[rows])]
        threshold = _debris_threshold(events, size, rows)
        if stain is not None and asked.get("dead", 0) is not None:
            dead = _dead_cut(events, stain, rows[size[rows] >= threshold])
            threshold = _debris_threshold(events, size, rows[~is_dead(events, dead, [stain], rows)])
        cells = rows[size[rows] >= (asked.get("debris") or threshold)]
        yield Cut("debris", SIZE, threshold, "valley", max(threshold / 10, 1e-6))
    for name in events.widths:
        # Ten standard deviations count as one unit of the other measures' log scales.
        logs = np.nan_to_num(events.excess_width(name, samples)[cells]) / 10
        spared = _spared(events, cells, logs, cleaning.WIDTH_LIMIT / 10, lambda log: 10 * log, is_stain=False)
        yield Cut("doublet", name, cleaning.WIDTH_LIMIT, spared=spared)
        cells = cells if spared else cells[logs <= cleaning.WIDTH_LIMIT / 10]
    if stain is not None:
        yield _dead_cut(events, stain, cells)


def _debris_threshold(events: Events, size: Values, rows: Rows) -> float:
    return cleaning.debris_cut(size[rows], events.lineage_markers(rows)) if len(rows) >= MIN_EVENTS else -np.inf


def _dead_cut(events: Events, column: int, rows: Rows) -> Cut:
    stain, channels = events.compensated([column], rows)[:, 0], (str(events.adata.var_names[column]),)
    rows, stain = rows[np.isfinite(stain)], stain[np.isfinite(stain)]
    if len(rows) < MIN_EVENTS:
        return Cut("dead", STAIN, np.inf, channels=channels)
    cofactor = cleaning.unstained_cofactor(stain, 5 if events.is_mass else max(float(stain.max()), 1) / 10_000)
    threshold = cleaning.dead_cut(stain, cofactor)
    logs, cut = np.arcsinh(stain / cofactor), np.arcsinh(threshold / cofactor)
    spared = _spared(events, rows, logs, cut, lambda log: np.sinh(log) * cofactor, is_stain=True)
    return Cut("dead", STAIN, threshold, "valley", cofactor, channels, spared)


def _spared(
    events: Events, rows: Rows, logs: Values, cut: float, inverse: Callable[[float], Any], *, is_stain: bool
) -> tuple[Lineage, ...]:
    if len(rows) < MIN_EVENTS:
        return ()
    rows, logs = thinned(rows, 30_000), logs[thinned(np.arange(len(rows)), 30_000)]
    markers, names = events.lineage_markers(rows), list(events.adata.var_names[events.lineage_columns])
    usable = np.flatnonzero(~events.linear.is_lost[events.lineage_columns])
    markers, names = markers[:, usable], [names[place] for place in usable]
    size = np.nan_to_num(events.size[rows]) if events.size is not None and is_stain else None
    found = cleaning.bright_lineages(logs, cut, markers, size, is_stain=is_stain)
    return tuple(Lineage([*names, SIZE][column], above, float(inverse(own))) for column, above, own in found)


def is_dead(events: Events, cut: Cut, columns: list[int], rows: Rows) -> NDArray[np.bool_]:
    """Apply the study's cut in the viability stain as it is."""
    stain = events.compensated(columns, rows)[:, 0]
    return (stain > cut.threshold) & ~is_spared(events, cut, rows, stain)


def is_spared(events: Events, cut: Cut, rows: Rows, values: Values) -> NDArray[np.bool_]:
    """Tell which events pass a cut as members of a lineage."""
    spared, names = np.zeros(len(rows), dtype=bool), list(events.adata.var_names)
    for marker, above, threshold in cut.spared:
        if marker in names:
            spared |= (events.compensated([names.index(marker)], rows)[:, 0] > above) & (values <= threshold)
        elif marker == SIZE and events.size is not None:
            spared |= (events.size[rows] > above) & (values <= threshold)
    return spared
