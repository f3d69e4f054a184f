"""The HEADER and TEXT segments of an FCS file.

flowio's parser alters values that hold ``$`` or the delimiter and loses the keyword after an empty value, so the
keywords are parsed here. They are named as flowio names them: in lower case, without ``$``.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .._utils import log
from ._text import decode

HEADER_SIZE = 58
_STANDARD_KEYWORD = re.compile(r"\$[A-Z][A-Z0-9_]{1,24}|SPILL(OVER)?")


@dataclass(frozen=True)
class DataSet:
    """One data set of an FCS file. Ranges include their last byte and count from ``origin``."""

    path: Path
    number: int
    origin: int
    text_range: tuple[int, int]
    header_data_range: tuple[int, int]
    keywords: dict[str, str]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name into any ValueError raised within."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None


def open_data_set(path: Path, dataset: int | None) -> DataSet:
    """Read the keywords of a data set. By default that is the first, with a warning if there are others."""
    if dataset is not None and (not hasattr(dataset, "__index__") or dataset < 0):
        raise ValueError(f"dataset must be a whole number from 0 up, not {dataset!r}.")
    with path.open("rb") as stream, naming(path):
        chain = _data_sets(stream, path)
        if dataset is not None:
            for data_set in chain:
                if data_set.number == dataset:
                    return data_set
            raise ValueError(f"there is no dataset={dataset}. Its last data set is number {data_set.number}.")
        first = next(chain)
        try:
            if n_others := sum(1 for _ in chain):
                log.warning(
                    f"{path.name} holds {n_others + 1} data sets, and only the first was read. "
                    f"Choose one with dataset=0 to dataset={n_others}."
                )
        except ValueError as error:
            log.warning(f"Only the first data set of {path.name} was read. A later one is damaged: {error}")
        return first


def whole_number(keywords: dict[str, str], key: str, default: int | None = None) -> int:
    """Return the value of a keyword that holds a count or an offset."""
    text = keywords.get(key, "").strip()
    if not text and default is not None:
        return default
    if not re.fullmatch(r"\+?[0-9]+(\.0*)?", text):
        found = f"is {text!r}, which is not a whole number" if text else "is missing"
        raise ValueError(f"the keyword ${key.upper()} {found}. Export the file again.")
    return int(text.partition(".")[0])


def parameter_values(keywords: dict[str, str], suffix: str) -> list[str]:
    """Return one keyword of every channel, such as $P1N, $P2N, ... for "n"; it is empty where a channel lacks it."""
    n_channels = whole_number(keywords, "par")
    if not 0 < n_channels <= len(keywords):
        raise ValueError(f"$PAR claims {n_channels} channels, which its keywords do not describe. Export it again.")
    return [keywords.get(f"p{number}{suffix}", "").strip() for number in range(1, n_channels + 1)]


def _data_sets(stream: BinaryIO, path: Path) -> Iterator[DataSet]:
    origin = number = 0
    while True:
        text_range, data_range = _read_header(stream, origin)
        text = _read_segment(stream, origin, text_range, "TEXT")
        keywords = _parse_pairs(text)
        keywords = _supplemental_keywords(stream, origin, keywords, text[0]) | keywords
        yield DataSet(path, number, origin, text_range, data_range, keywords)
        if not (step := whole_number(keywords, "nextdata", 0)):
            return
        origin, number = origin + step, number + 1


def _read_header(stream: BinaryIO, origin: int) -> tuple[tuple[int, int], tuple[int, int]]:
    stream.seek(min(origin, stream.seek(0, 2)))
    header = stream.read(HEADER_SIZE)
    if not re.match(rb"FCS\d\.\d", header):
        raise ValueError(
            f"$NEXTDATA points to byte {origin}, where no data set starts."
            if origin
            else "it is not an FCS file, which would start with 'FCS' and a version. For CSV or TSV, use read_table."
        )
    if len(header) < HEADER_SIZE:
        raise ValueError("it is truncated within its HEADER. Copy or export it again.")
    fields = [header[start : start + 8].strip(b" \0") or b"0" for start in (10, 18, 26, 34)]
    if not (fields[0].isdigit() and fields[1].isdigit()):
        raise ValueError("its HEADER does not say where the keywords are. Copy or export it again.")
    # Offsets that do not fit eight digits are garbled by some writers. $BEGINDATA and $ENDDATA then stand alone.
    offsets = [int(field) if field.isdigit() else 0 for field in fields]
    return (offsets[0], offsets[1]), (offsets[2], offsets[3])


def _read_segment(stream: BinaryIO, origin: int, segment: tuple[int, int], name: str) -> str:
    start, end = segment
    size = stream.seek(0, 2)
    if not HEADER_SIZE <= start < end:
        raise ValueError(f"its {name} segment cannot lie at bytes {start} to {end}. Copy or export it again.")
    if origin + end > size:
        raise ValueError(
            f"it is truncated: its {name} segment ends at byte {origin + end}, but it has {size} bytes. Copy it again."
        )
    stream.seek(origin + start)
    # A character for each byte. Keywords are decoded one by one, since programs add theirs in their own encoding.
    return stream.read(end - start + 1).decode("latin-1")


def _supplemental_keywords(stream: BinaryIO, origin: int, keywords: dict[str, str], delimiter: str) -> dict[str, str]:
    segment = whole_number(keywords, "beginstext", 0), whole_number(keywords, "endstext", 0)
    if not 0 < segment[0] < segment[1]:
        return {}
    text = _read_segment(stream, origin, segment, "supplemental TEXT")
    # Some instruments keep other things there, such as a zip archive of their settings.
    return _parse_pairs(text) if text.startswith(delimiter) else {}


def _parse_pairs(text: str) -> dict[str, str]:
    delimiter = text[0]
    text = text.rstrip(" \0\r\n".replace(delimiter, ""))
    d = re.escape(delimiter)
    # A doubled delimiter is an empty value right after a keyword, and stands for one delimiter within a value.
    pair = re.compile(f"{d}*+([^{d}]++){d}((?:[^{d}]++|{d}{d})*+)(?:{d}|$)")
    pairs: list[list[str]] = []
    position = 0
    while match := pair.match(text, position):
        key, value = match[1], match[2].replace(delimiter * 2, delimiter)
        if pairs and not key.startswith("$") and _STANDARD_KEYWORD.fullmatch(value):
            # Keys and values have changed places, so the previous value held a delimiter that was not doubled.
            pairs[-1][1] += delimiter + key
            position = match.start(2)
        else:
            pairs.append([key, value])
            position = match.end()
    # The standard's $DATE wins over a vendor's DATE.
    pairs.sort(key=lambda pair: pair[0].startswith("$"))
    pairs = [[decode(part.encode("latin-1")) for part in pair] for pair in pairs]
    named = ((re.sub("[$\0]", "", key).strip().lower(), value.replace("\0", "")) for key, value in pairs)
    return {key: value for key, value in named if key}
