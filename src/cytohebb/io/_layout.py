"""Where the events of an FCS data set lie and how they are stored, checked against the file before any is read."""

import math
from dataclasses import dataclass

from ._keywords import HEADER_SIZE, DataSet, naming, parameter_values, whole_number


@dataclass(frozen=True)
class Field:
    """How a channel is stored: its $DATATYPE letter, its width in bytes and, for integers, the bits in use."""

    datatype: str
    width: int
    mask: int = 0


@dataclass(frozen=True)
class Layout:
    """The DATA segment: ``n_events`` rows of ``fields``, from byte ``start`` of the file."""

    start: int
    n_events: int
    fields: list[Field]
    byte_order: str


def find_layout(data_set: DataSet) -> Layout:
    """Work out the layout, and refuse a file that contradicts itself or holds less than it claims."""
    keywords = data_set.keywords
    with naming(data_set.path):
        if (mode := keywords.get("mode", "").strip().upper()) not in ("L", ""):
            raise ValueError(f"it holds histograms ($MODE {mode}), not events. Export it in list mode.")
        fields = [
            _field(keywords, number, datatype or keywords.get("datatype", ""))
            for number, datatype in enumerate(parameter_values(keywords, "datatype"), start=1)
        ]
        start, n_events = _locate(data_set, sum(field.width for field in fields))
        return Layout(data_set.origin + start, n_events, fields, _byte_order(keywords, fields))


def _field(keywords: dict[str, str], number: int, datatype: str) -> Field:
    datatype = datatype.strip().upper()
    bits = whole_number(keywords, f"p{number}b")
    if datatype == "A" and bits:
        return Field(datatype, width=bits)  # $PnB counts characters here
    if (datatype, bits) in (("F", 32), ("D", 64)):
        return Field(datatype, width=bits // 8)
    if datatype != "I" or not 0 < bits <= 64:
        raise ValueError(f"$DATATYPE {datatype!r} with $P{number}B {bits} is no FCS number format. Export it again.")
    # The bits above the range, rounded up to a power of two, are the instrument's own flags.
    try:
        value_range = math.ceil(float(keywords.get(f"p{number}r", "").strip() or 0))
    except ValueError, OverflowError:
        raise ValueError(f"$P{number}R is {keywords[f'p{number}r']!r}, not a number. Export it again.") from None
    used_bits = min(bits, (value_range - 1).bit_length()) if value_range > 1 else bits
    return Field(datatype, width=math.ceil(bits / 8), mask=2**used_bits - 1)


def _byte_order(keywords: dict[str, str], fields: list[Field]) -> str:
    order = keywords.get("byteord", "").replace(" ", "").split(",")
    rising = [str(place) for place in range(1, len(order) + 1)]
    if order == rising or all(field.datatype == "A" or field.width == 1 for field in fields):
        return "<"
    if order == rising[::-1]:
        return ">"
    raise ValueError(f"$BYTEORD {','.join(order)!r} is neither little- nor big-endian. Export it as FCS 3.1.")


def _locate(data_set: DataSet, row_size: int) -> tuple[int, int]:
    """Choose between the DATA ranges of HEADER and TEXT, and return its first byte and the number of events."""
    keywords = data_set.keywords
    in_text = whole_number(keywords, "begindata", 0), whole_number(keywords, "enddata", 0)
    ranges = [(start, end - start + 1) for start, end in (data_set.header_data_range, in_text) if 0 < start <= end]
    text_start, text_end = data_set.text_range
    ranges = [each for each in ranges if not text_start <= each[0] < text_end] or ranges
    # $TOT is optional in FCS 2.0.
    n_events = whole_number(keywords, "tot", ranges[0][1] // row_size if ranges else None)
    needed = n_events * row_size
    if not needed and all(size <= 1 for _, size in ranges):
        return 0, 0
    # Many writers give the byte after the last as the end.
    starts = {start for start, size in ranges if size == needed} or {s for s, size in ranges if size == needed + 1}
    if not starts:
        held = " or ".join(dict.fromkeys(f"{size // row_size} ({size} bytes)" for _, size in ranges)) or "0"
        raise ValueError(
            f"$TOT claims {n_events} events of {row_size} bytes, but its DATA segment holds {held}. Export it again."
        )
    start = starts.pop() if len(starts) == 1 else _break_tie(data_set, *sorted(starts))
    if start < HEADER_SIZE or (start < text_end and start + needed > text_start):
        raise ValueError(f"its DATA segment, from byte {start}, overlaps its keywords. Export it again.")
    available = max(data_set.path.stat().st_size - data_set.origin - start, 0)
    if available < needed:
        raise ValueError(
            f"it is truncated: $TOT claims {n_events} events, but it holds {available // row_size}. Copy it again."
        )
    return start, n_events


def _break_tie(data_set: DataSet, earlier: int, later: int) -> int:
    """Of two ranges that both fit, trust the one that starts with data, not padding, right where TEXT ends."""
    if earlier == data_set.text_range[1] + 1:
        with data_set.path.open("rb") as stream:
            stream.seek(data_set.origin + earlier)
            if stream.read(min(later - earlier, 4096)).strip(b" \0"):
                return earlier
    raise ValueError(f"HEADER and TEXT disagree on whether DATA starts at byte {earlier} or {later}. Export it again.")
