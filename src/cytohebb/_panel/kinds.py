"""What each channel of a panel measures, going by all their names."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from .._utils.names import make_unique
from .rules import BY_BARE_METAL, BY_DYE, BY_EITHER_NAME, BY_STAIN, FLOW_DETECTOR, READING, antigen_of, kind_among


def describe_channels(channels: Sequence[str], markers: Sequence[str]) -> pd.DataFrame:
    """Build ``var`` from detector names and marker names, the latter empty where there is none."""
    names = [marker or channel for channel, marker in zip(channels, markers, strict=True)]
    uses = Counter(names)
    names = [name if uses[name] == 1 else channel for name, channel in zip(names, channels, strict=True)]
    kinds = kinds_by_name(channels, markers)
    return pd.DataFrame(
        {"channel": channels, "marker": markers, "kind": kinds, "is_marker": [kind == "marker" for kind in kinds]},
        index=pd.Index(make_unique(names)),
    )


def kinds_by_name(channels: Sequence[str], markers: Sequence[str]) -> list[str]:
    """Return what each channel measures."""
    stains = [antigen_of(marker or channel) for channel, marker in zip(channels, markers, strict=True)]
    # In a panel that names its antibodies, a metal without one is there for its usual technical purpose.
    named_panel = sum(map(bool, stains)) > len(stains) / 2
    kinds = []
    for channel, marker, stain in zip(channels, markers, stains, strict=True):
        kind = kind_among(BY_EITHER_NAME, channel) or kind_among(BY_EITHER_NAME, marker) or kind_among(BY_STAIN, stain)
        if not kind and marker != channel:
            kind = kind_among(BY_DYE, stain if marker else "")
        if not kind and not stain:
            usual = (use for use, metal in BY_BARE_METAL.items() if re.search(metal, marker or channel))
            kind = next((use for use in usual if named_panel or use == "dna"), "")
        kinds.append(kind or "marker")
    for place in _second_readings({place: channels[place] for place, kind in enumerate(kinds) if kind == "marker"}):
        kinds[place] = "same detector"
    measured = [place for place, kind in enumerate(kinds) if kind == "marker"]
    unnamed = [
        place
        for place in measured
        if not stains[place] or (markers[place] in ("", channels[place]) and FLOW_DETECTOR.search(channels[place]))
    ]
    # Beside named antibodies, a detector without one holds noise and spillover.
    if 2 * len(unnamed) < len(measured):
        for place in unnamed:
            kinds[place] = "no antibody named"
    return kinds


def _second_readings(detectors: dict[int, str]) -> list[int]:
    """Return all but one of a detector's area, height and width, or of its log and linear values."""
    readings = {place: match for place, name in detectors.items() if (match := READING.fullmatch(name.upper()))}
    pulses = Counter(reading["pulse"] for reading in readings.values())
    # Digital instruments measure by area. Analogue ones measure by height, and add the area of one detector.
    main = "H" if pulses["H"] > pulses["A"] else "A"
    ranks: dict[str, dict[int, tuple[bool, ...]]] = {}
    for place, reading in readings.items():
        if reading["pulse"] or reading["scale"]:
            rank = reading["pulse"] != main, reading["pulse"] == "W", reading["scale"] == "LIN"
            ranks.setdefault(reading["detector"], {})[place] = rank
    return [place for rank_of in ranks.values() for place, rank in rank_of.items() if rank > min(rank_of.values())]
