"""Gate names from the names of per-gate exports."""

import os
import re
from collections import Counter
from collections.abc import Sequence


def name_gates(stems: Sequence[str], acquisitions: Sequence[str]) -> list[str]:
    """Return what differs between the file names, such that a gate has one name in all acquisitions.

    The name is empty for a file that is named after its acquisition alone.
    """
    names = [_without_acquisition(stem, acquisition) for stem, acquisition in zip(stems, acquisitions, strict=True)]
    separator = "_"
    if names == list(stems):
        prefix = os.path.commonprefix(names)  # noqa: RUF071 (text, not paths)
        separator = next((mark for mark in ("_", " - ", "-", " ") if mark in prefix), "_")
    members: dict[str, list[int]] = {}
    for number, acquisition in enumerate(acquisitions):
        if names[number]:
            members.setdefault(acquisition, []).append(number)
    words = [name.split(separator) for name in names]
    overall = _shared_ends([words[number] for group in members.values() for number in group])
    readings = [_readings([words[number] for number in group], overall, separator) for group in members.values()]
    # An acquisition with only T_CD4 and T_CD8 keeps the "T" if the others, with more gates, have to.
    votes = Counter(name for options in readings for name in {name for option in options for name in option})
    for group, options in zip(members.values(), readings, strict=True):
        best = max(options, key=lambda option: sum(votes[name] for name in option))
        for number, name in zip(group, best, strict=True):
            names[number] = name.strip()
    return names


def _without_acquisition(stem: str, acquisition: str) -> str:
    match = re.search(rf"(?:^|[_ .-]+){re.escape(acquisition)}(?:[_ .-]+|$)", stem)
    return stem if match is None else stem[match.end() :] or stem[: match.start()]


def _shared_ends(names: list[list[str]]) -> tuple[int, int]:
    """Count the leading and the trailing words that all names share, leaving each name at least one."""
    if len({tuple(name) for name in names}) < 2:
        return 0, 0
    spare = min(map(len, names)) - 1
    leading = next((n for n in range(spare) if len({name[n] for name in names}) > 1), spare)
    trailing = next((n for n in range(spare - leading) if len({name[-1 - n] for name in names}) > 1), spare - leading)
    return leading, trailing


def _readings(names: list[list[str]], overall: tuple[int, int], separator: str) -> list[list[str]]:
    """List the ways to trim the names of one acquisition, the likeliest first."""
    if len(names) > 1:
        leading, trailing = _shared_ends(names)
        cuts = [(start, end) for start in range(leading, -1, -1) for end in range(trailing, -1, -1)]
    else:
        cuts = [(start, overall[1]) for start in range(overall[0], len(names[0]) - overall[1])]
    return [[separator.join(name[start : len(name) - end]) for name in names] for start, end in cuts]
