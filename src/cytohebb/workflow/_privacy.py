"""Keeping people's names, free text and a machine's folders out of results that are sent on."""

import os
import re
from pathlib import Path

from anndata import AnnData

from .._store.files import file_records
from ..io._metadata import write_file_records

# The keywords that describe the bytes, the channels, the instrument and the time of acquisition. All others go, since
# vendors and users put names under keywords that no list could foresee.
_TECHNICAL = re.compile(
    r"par|tot|mode|datatype|byteord|timestep|cyt|cytsn|date|btim|etim|vol|abrt|lost|spill|spillover|comp"
    r"|p\d+(n|s|b|e|r|g|v|f|l|o|t|d|type|display|datatype|calibration)"
)


def drop_private_keywords(events: AnnData) -> None:
    """Leave only the technical keywords in the files' records, and each file's name in place of its path."""
    records = [
        record
        | {
            "path": file,
            "keywords": {key: text for key, text in record["keywords"].items() if _TECHNICAL.fullmatch(key)},
        }
        for file, record in file_records(events).items()
    ]
    write_file_records(events, records)


def discreet_path(path: Path, start: Path) -> str:
    """Return the way from a folder to a path, or only the last name where that way would spell out the whole."""
    path, start = path.resolve(), start.resolve()
    if path.parts[:2] != start.parts[:2]:
        return path.name
    return Path(os.path.relpath(path, start)).as_posix()
