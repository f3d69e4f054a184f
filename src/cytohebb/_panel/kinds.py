"""What each channel of a panel measures, going by all their names."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from .._utils.names import make_unique
from . import rules

MARKER, SAME_ANTIBODY, UNNAMED = "marker", "same antibody", "no antibody named"
# The kinds that are transformed and reported
MEASURED = (MARKER, SAME_ANTIBODY)
KINDS = (
    *dict.fromkeys([*rules.BY_EITHER_NAME, *rules.BY_STAIN]),
    *(SAME_ANTIBODY, "same detector", "uncompensated", "raw detector", "derived", "unused"),
)
# FCS 3.2 can say outright what a channel is for.
_KIND_BY_TYPE = {
    "time": "time",
    "index": "event",
    "forward scatter": "scatter",
    "side scatter": "scatter",
    "classification": "label",
    "calculated": "derived",
}
_LEAST_SPECTRAL, _LEAST_NAMED = 8, 4


def describe_channels(
    channels: Sequence[str], markers: Sequence[str], types: Sequence[str] = (), classes: Sequence[str] = ()
) -> pd.DataFrame:
    """Build ``var`` from detector and marker names, the latter empty where there is none.

    ``types`` are the files' $PnTYPE. ``classes`` are what a user's panel says, or "" where it leaves that to us.
    """
    markers = _without_boilerplate(channels, markers)
    kinds = _kinds(channels, markers, [rules.words_of(each) for each in types] or [""] * len(channels))
    antigens = [rules.antigen_of(marker or channel) for channel, marker in zip(channels, markers, strict=True)]
    for place, given in enumerate(classes):
        if given == "none":  # CATALYST says so of DNA and viability too, which the cleaning needs
            kinds[place] = "unused" if kinds[place] in MEASURED else kinds[place]
        elif given:
            kinds[place] = MARKER if given in ("type", "state") else given
    for place in _repeats(channels, markers, antigens, kinds, classes):
        kinds[place] = SAME_ANTIBODY
    roles = [
        "none" if kind != MARKER else given or ("state" if rules.is_state(antigen) else "type")
        for kind, antigen, given in zip(kinds, antigens, classes or [""] * len(kinds), strict=True)
    ]
    # Of the channels that share a name, the one marker among them keeps it.
    names = [marker or channel for channel, marker in zip(channels, markers, strict=True)]
    uses = Counter(names)
    as_marker = Counter(name for name, kind in zip(names, kinds, strict=True) if kind == MARKER)
    names = [
        name if uses[name] == 1 or (as_marker[name] == 1 and kind == MARKER) else channel
        for name, channel, kind in zip(names, channels, kinds, strict=True)
    ]
    columns = {"channel": channels, "marker": markers, "kind": kinds, "is_marker": [kind in MEASURED for kind in kinds]}
    return pd.DataFrame(columns | {"marker_class": roles}, index=pd.Index(make_unique(names)))


def _without_boilerplate(channels: Sequence[str], markers: Sequence[str]) -> list[str]:
    """Drop the names that only put one phrase around each channel's own, or that most channels share."""
    phrases = [marker.replace(channel, "{}") for channel, marker in zip(channels, markers, strict=True)]
    uses, n_named = Counter(phrases), sum(map(bool, markers))
    return [
        "" if phrase != "{}" and uses[phrase] >= max(2 if "{}" in phrase else 4, 0.75 * n_named) else marker
        for marker, phrase in zip(markers, phrases, strict=True)
    ]


def _kinds(channels: Sequence[str], markers: Sequence[str], types: Sequence[str]) -> list[str]:
    stains = [rules.antigen_of(marker or channel) for channel, marker in zip(channels, markers, strict=True)]
    # In a panel that names its antibodies, a metal without one is there for its usual technical purpose.
    named_panel = sum(map(bool, stains)) > len(stains) / 2 or sum(map(bool, stains)) > 2 * _LEAST_NAMED
    kinds = [
        _KIND_BY_TYPE.get(declared) or _kind_alone(channel, marker, stain, named_panel)
        for channel, marker, stain, declared in zip(channels, markers, stains, types, strict=True)
    ]

    def demote(kind: str, places: Sequence[int]) -> list[int]:
        for place in places:
            kinds[place] = kind
        return [place for place, each in enumerate(kinds) if each == MARKER]

    def is_unnamed(place: int) -> bool:
        is_own = rules.uncompensated_name(markers[place]) in ("", rules.uncompensated_name(channels[place]))
        return not stains[place] or (is_own and rules.names_flow_detector(channels[place]))

    copied = {plain for channel in channels if (plain := rules.uncompensated_name(channel)) != channel}
    raw = [place for place, kind in enumerate(kinds) if channels[place] in copied and kind in (MARKER, "viability")]
    left = demote("uncompensated", raw)
    if "unmixed fluorescence" in types:
        left = demote("raw detector", [place for place in left if types[place] == "raw fluorescence"])
    spectral = [place for place in left if is_unnamed(place) and rules.SPECTRAL_DETECTOR.fullmatch(channels[place])]
    if _LEAST_SPECTRAL <= len(spectral) < len(left):
        left = demote("raw detector", spectral)
    left = demote("same detector", _second_readings({place: channels[place] for place in left}))
    # Beside named antibodies, a detector without one holds noise and spillover.
    unnamed = list(filter(is_unnamed, left))
    if len(left) - len(unnamed) >= min(len(unnamed) + 1, _LEAST_NAMED):
        demote(UNNAMED, unnamed)
    return kinds


def _kind_alone(channel: str, marker: str, stain: str, named_panel: bool) -> str:
    names = rules.uncompensated_name(channel), marker
    kind = next(filter(None, (rules.kind_among(rules.BY_EITHER_NAME, name) for name in names)), "")
    kind = kind or rules.kind_among(rules.BY_STAIN, stain)
    if not kind and marker not in ("", channel):
        kind = rules.kind_among(rules.BY_DYE, stain)
    if not kind and not stain:
        usual = (use for use, metal in rules.BY_BARE_METAL.items() if re.search(metal, marker or channel))
        kind = next((use for use in usual if named_panel or use == "dna"), "")
    return kind or MARKER


def _second_readings(detectors: dict[int, str]) -> list[int]:
    """Return all but one of a detector's area, height and width, or of its log and linear values."""
    readings = {place: rules.reading_of(name) for place, name in detectors.items()}
    pulses = Counter(reading.pulse for reading in readings.values())
    # Digital instruments measure by area. Analogue ones measure by height, and add the area of one detector.
    main = "H" if pulses["H"] > pulses["A"] else "A"
    ranks: dict[str, dict[int, tuple[bool, ...]]] = {}
    for place, (detector, pulse, scale) in readings.items():
        if pulse or scale:
            ranks.setdefault(detector, {})[place] = pulse == "W", pulse not in (main, ""), scale != "log"
    return [place for rank_of in ranks.values() for place, rank in rank_of.items() if rank > min(rank_of.values())]


def _repeats(
    channels: Sequence[str], markers: Sequence[str], antigens: list[str], kinds: list[str], classes: Sequence[str]
) -> list[int]:
    """Return all but one channel of each antibody, unless a panel has given them their class."""
    places: dict[str, list[int]] = {}
    for place, (antigen, kind) in enumerate(zip(antigens, kinds, strict=True)):
        if kind == MARKER and antigen and not rules.names_flow_detector(antigen):
            places.setdefault(rules.plain_name(antigen), []).append(place)
    repeats = []
    for same in places.values():
        is_given = {place: bool(classes and classes[place]) for place in same}
        best = max(same, key=lambda p: (is_given[p], bool(rules.SUM_OF_ISOTOPES.search(f"{markers[p]} {channels[p]}"))))
        repeats += [place for place in same if place != best and not is_given[place]]
    return repeats
