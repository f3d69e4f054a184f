"""The events of an AnnData as they were in their FCS file, for writing and for gating."""

import math
import re
from array import array
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import channel_names
from .._store.files import file_records
from .._utils import log
from .._utils.layers import dense_rows
from .._utils.names import make_unique, storable_keys
from ._keywords import parameter_values
from ._scaling import Scaling, find_scalings
from ._spillover import SPILLOVER_KEYWORDS, format_spillover

# These describe the bytes of the source, or number its channels, and would be wrong in another file.
_NOT_CARRIED = re.compile(r"(.*[^a-z])?p\d+[a-z].*|datatype|timestep|comp|" + "|".join(SPILLOVER_KEYWORDS))
_CARRIED_FOR_CHANNEL = ("v", "f", "l", "o", "t", "type", "display", "d", "calibration")


@dataclass
class Channel:
    """A channel to write, with its further keywords by suffix, such as "v" for $PnV."""

    detector: str
    marker: str
    keywords: dict[str, str]


@dataclass
class Export:
    """Linear values, with the channels and keywords that describe them."""

    values: NDArray[np.float32]
    channels: list[Channel]
    keywords: dict[str, str]
    spillover: pd.DataFrame | None = None  # by detector


def restore_events(adata: AnnData, as_read: Any, rows: NDArray[np.intp], record: dict[str, Any] | None) -> Export:
    """Give rows of one file that file's own detector names, channel order and keywords, if ``record`` is known."""
    values = dense_rows(as_read, rows)
    channels = [Channel(*names, {}) for names in zip(*channel_names(adata), strict=True)]
    if record is None:
        return Export(values, channels, {}, _foreign_spillover(adata, channels))
    source = record["keywords"]
    detectors = parameter_values(source, "n")
    scalings = find_scalings(source, record["file"])
    # A channel that the user has renamed is still known by its detector.
    number_of = {name: number for names in (detectors, record["var_names"]) for number, name in enumerate(names)}
    numbers = [
        number_of.get(name, number_of.get(c.detector)) for name, c in zip(adata.var_names, channels, strict=True)
    ]
    for column, (channel, number) in enumerate(zip(channels, numbers, strict=True)):
        if number is None:
            continue
        channel.detector = detectors[number] or channel.detector
        carried = {suffix: source.get(f"p{number + 1}{suffix}", "") for suffix in _CARRIED_FOR_CHANNEL}
        channel.keywords = carried | _scaled_range(source.get(f"p{number + 1}r", ""), scalings[number])
        if not record["scaled"]:
            values[:, column] = scalings[number](values[:, column])

    keywords = {key: value for key, value in source.items() if not _NOT_CARRIED.fullmatch(key)}
    if "timestep" in source:
        keywords["timestep"] = "1"
    if (spill := record.get("spill")) is not None:
        names = [detectors[number_of[name]] if name in number_of else name for name in spill.index]
        spill = pd.DataFrame(spill.to_numpy(), names, names)
    order = np.argsort([len(detectors) if number is None else number for number in numbers], kind="stable")
    return Export(values[:, order], [channels[column] for column in order], keywords, spill)


def _foreign_spillover(adata: AnnData, channels: list[Channel]) -> pd.DataFrame | None:
    """Carry over the one spillover matrix of an object from readfcs, which names it by ``var_names``."""
    spill = adata.uns.get("meta", {}).get("spill")
    if not isinstance(spill, pd.DataFrame) or file_records(adata):
        return None
    detector_of = dict(zip(storable_keys(adata.var_names), (channel.detector for channel in channels), strict=True))
    names = [detector_of.get(name, name) for name in storable_keys(map(str, spill.columns))]
    return pd.DataFrame(spill.to_numpy(), names, names)


def written_name(name: object) -> str:
    """Replace the comma, which the standard forbids since it would break the list of channels in $SPILLOVER."""
    return str(name).replace(",", " ")


def write_export(stream: BinaryIO, export: Export) -> None:
    """Write an FCS 3.1 file of float32 values."""
    import flowio

    detectors = [channel.detector for channel in export.channels]
    written = make_unique([written_name(name) for name in detectors])
    keywords = export.keywords | _spillover_keyword(
        export.spillover, dict(zip(detectors[::-1], written[::-1], strict=True))
    )
    tops = np.max(export.values, axis=0, initial=1, where=np.isfinite(export.values))
    for number, (channel, top) in enumerate(zip(export.channels, tops, strict=True), start=1):
        own = {"r": str(math.ceil(top) + 1)} | channel.keywords
        keywords |= {f"p{number}{suffix}": value for suffix, value in own.items()}
    # flowio converts anything but an array("f") one number at a time.
    values = array("f")
    values.frombytes(np.ascontiguousarray(export.values).view(np.uint8).data)
    flowio.create_fcs(
        stream,
        values,
        [_delimitable(name) for name in written],
        [_delimitable(channel.marker) for channel in export.channels],
        {key: _delimitable(value) for key, value in keywords.items() if value},
    )


def _spillover_keyword(matrix: pd.DataFrame | None, written: dict[str, str]) -> dict[str, str]:
    """Keep the part of the matrix whose channels are written, unless it would compensate them wrongly."""
    if matrix is None or not (kept := matrix.index.isin(list(written))).any():
        return {}
    if matrix.to_numpy()[np.ix_(~kept, kept)].any():
        log.warning(f"The export has no spillover matrix, for lack of the channels {list(matrix.index[~kept])}.")
        return {}
    return {"spillover": format_spillover(matrix.loc[kept, kept], [written[name] for name in matrix.index[kept]])}


def _scaled_range(stored_range: str, scaling: Scaling) -> dict[str, str]:
    """Carry $PnR over, since FlowJo sets its axes by it."""
    try:
        top = math.ceil(scaling(np.array(float(stored_range))))
    except ValueError, OverflowError:
        return {}
    return {"r": str(top)} if top > 0 else {}


def _delimitable(value: str) -> str:
    """Set a slash at either end off by a space, or readers would take it for part of the delimiter beside it."""
    return re.sub(r"\A(?=/)|(?<=/)\Z", " ", value)
