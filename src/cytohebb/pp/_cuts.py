"""Which cuts a panel allows, and the values that each is made on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import channel_kinds, channel_names
from .._panel.rules import BY_EITHER_NAME, NAMED_VIABILITY, kind_among, reading_of, scatter_angle
from .._panel.technology import is_mass_cytometry
from .._store import ranges, record
from .._store.groups import channel_values
from .._store.scales import find_scale
from .._utils.layers import dense_rows
from ..core import cleaning
from ..core.cleaning import Values
from ._spillover_plans import plan_compensation

REASONS = ("bead", "debris", "doublet", "dead")


class Cut(NamedTuple):
    """A rule that flags the events on one side of a threshold."""

    reason: str
    measure: str
    values: Values
    side: Literal["above", "below"]
    place: Callable[[Values], float]


def find_cuts(adata: AnnData, samples: list[NDArray[np.intp]]) -> list[Cut]:
    """List the cuts in the order that they are made."""
    kinds = np.array(channel_kinds(adata))
    is_mass = is_mass_cytometry(adata)
    cuts = list(_mass_cuts(adata, kinds) if is_mass else _flow_cuts(adata, kinds, samples))
    stains = np.flatnonzero(kinds == "viability").tolist()
    named = [column for column in stains if NAMED_VIABILITY.search(adata.var_names[column])]
    if stains:
        stain = _compensated(adata, (named or stains)[0])
        least_cofactor = 5 if is_mass else float(np.max(stain, initial=1, where=np.isfinite(stain))) / 10_000
        cuts.append(
            Cut("dead", "Viability stain", stain, "above", partial(cleaning.dead_cut, least_cofactor=least_cofactor))
        )
    return cuts


def _mass_cuts(adata: AnnData, kinds: np.ndarray) -> Iterator[Cut]:
    def channels(kind: str) -> list[Values]:
        # beadDist is a normaliser's score, not an ion count.
        return [
            _linear(adata, c)
            for c in np.flatnonzero(kinds == kind).tolist()
            if "dist" not in adata.var_names[c].lower()
        ]

    if beads := channels("bead"):
        yield Cut("bead", "Bead signal", np.min(beads, axis=0), "above", lambda _: cleaning.BEAD_COUNTS)
    if isotopes := channels("dna"):
        dna = np.mean(isotopes, axis=0)
        yield Cut("debris", "DNA", dna, "below", cleaning.low_dna_cut)
        yield Cut("doublet", "DNA", dna, "above", cleaning.doubled_cut)
    if lengths := channels("length"):
        yield Cut("doublet", "Event length", lengths[0], "above", cleaning.doubled_cut)


def _flow_cuts(adata: AnnData, kinds: np.ndarray, samples: list[NDArray[np.intp]]) -> Iterator[Cut]:
    pulses: dict[str, dict[str, Values]] = {"F": {}, "S": {}}
    detectors, markers = channel_names(adata)
    chosen: dict[str, str] = {}
    scatters = np.flatnonzero(kinds == "scatter").tolist()
    names = {
        c: detectors[c] if kind_among(BY_EITHER_NAME, detectors[c]) else markers[c] or detectors[c] for c in scatters
    }
    # Of several detectors at one angle, the plainest name is the usual one. Only its own readings make a pulse.
    for column in sorted(
        scatters, key=lambda c: (reading_of(names[c]).scale == "log", len(reading_of(names[c]).detector))
    ):
        (detector, pulse, _), angle = reading_of(names[column]), scatter_angle(names[column])
        if angle and chosen.setdefault(angle, detector) == detector:
            pulses[angle].setdefault(pulse or "A", _linear(adata, column))
    if (size := pulses["F"].get("A", pulses["F"].get("H"))) is not None:
        yield Cut("debris", "Forward scatter", size, "below", cleaning.low_scatter_cut)
    for angle, parts in pulses.items():
        if len(parts) > 1:
            width, height = _width_and_height(parts)
            excess = np.zeros(adata.n_obs, dtype=np.float32)
            for rows in samples:
                excess[rows] = cleaning.excess_width(width[rows], height[rows])
            yield Cut("doublet", f"Excess {angle}SC width (SD)", excess, "above", lambda _: cleaning.WIDTH_LIMIT)


def _width_and_height(parts: dict[str, Values]) -> tuple[Values, Values]:
    """Complete a pulse from two of its area, height and width, of which the first is the product of the others."""

    def ratio(divisor: Values) -> Values:
        return np.divide(parts["A"], divisor, out=np.zeros_like(divisor), where=divisor > 0)

    if "W" not in parts:
        return ratio(parts["H"]), parts["H"]
    if "H" not in parts:
        return parts["W"], ratio(parts["W"])
    # Some exports have the names of height and width exchanged. Width is the one that varies less.
    width, height = parts["W"], parts["H"]
    (low_w, high_w), (low_h, high_h) = (np.nanquantile(values, [0.25, 0.75]) for values in (width, height))
    return (height, width) if low_w > 0 and high_w * low_h > high_h * low_w else (width, height)


def _linear(adata: AnnData, column: int) -> Values:
    """Return a channel in its original units."""
    values = channel_values(adata, column, None).astype(np.float32, copy=False)
    if scale := find_scale(adata, column):
        return scale.inverse(values)
    if ranges.changed_since_read(adata)[column] and ranges.are_transformed(adata)[column]:
        return dense_rows(ranges.values_as_read(adata)[:, [column]], np.arange(adata.n_obs)).ravel()
    return values


def _compensated(adata: AnnData, column: int) -> Values:
    """Return a channel without the spillover of other dyes, which would make brightly stained cells look dead."""
    values = _linear(adata, column).copy()
    if not record.compensated(adata).any() and not ranges.look_transformed(adata).any():
        with suppress(ValueError):  # there is no matrix that fits the channels, as in compensated exports
            as_read = ranges.values_as_read(adata)
            for _, rows, columns, unmixing, skipped in plan_compensation(adata, as_read, None):
                if column in columns and not skipped:
                    values[rows] = dense_rows(as_read, rows)[:, columns] @ unmixing[:, columns.index(column)]
    return values
