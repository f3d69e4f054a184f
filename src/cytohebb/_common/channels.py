"""Which channels are markers, and finding a channel by the name that people call it."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

_ELEMENT = (
    "(?:Y|Ru|Rh|Pd|Ag|Cd|In|Sn|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Ta|Os|Ir|Pt|Au|Pb|Bi|BCKG)"
)
_MASS = r"(?:89|1\d\d|20\d)"
# Case matters here, and Cd has its own masses: Cd114 is a metal, while CD114 and Cd138 are antigens.
_METAL = rf"(?:(?!Cd(?!1(?:0[68]|1[0-6]))){_ELEMENT}\(?{_MASS}(?:\.\d+)?\)?|{_MASS}{_ELEMENT})\)?(?:D[id]|-Dual)?"
_METAL_TAG = re.compile(rf"^\(?(?:{_METAL}|{_MASS}(?:_{_MASS})?(?=[-_ ]))(?:[-_ ]+|$)|[-_ (]+{_METAL}\)*$")
_DYE = (
    r"(?:FITC|PE|APC|PerCP|ECD|RD1|PC[57](?:\.?5)?|Cy[357](?:[-.]?5)?|H7|(?:BU?V|BB|R[BY]|V|AF|Ax|CF|eF|SB)\d{3}"
    r"|(?:Alexa(?: ?Fluor)?|eFluor|Qdot|Dazzle|Fire|Vio) ?\d{3}|Pac(?:ific)? ?(?:Blue?|Orange)|AmCyan|Texas Red|KrO)"
)
_DYE_TAG = re.compile(rf"(?:[-_ (]+{_DYE}\)?)+(?:-[AH])?$|^(?:{_DYE}[-_ ]+)+(?=\w\w)", re.IGNORECASE)
_FLOW_DETECTOR = re.compile(r"(?<!HLA)-[AHW]$|^FL ?\d")
_READING = re.compile(r"(?P<detector>.*?)(?:-(?P<pulse>[AHW]))?(?: ?(?P<scale>LIN|LOG))?", re.DOTALL)

# Patterns for a whole name, in lower case and with single spaces between its words.
_BY_EITHER_NAME = {
    "time": r"(computed )?time( (lsw|msw|stamp|\d.*))?|timestamp|hdr t",
    "event": r"(absolute ?|original ?)?(event|cell) ?(num|number|count|id|index|no)?|index",
    "length": r"(cell|event) ?length",
    "scatter": r"(\w+ )?[vb]?[fs]sc ?\d*( .*)?|[fs]s( (int|peak|tof|lin|log|area|a|h|w))*|(forward|side) scatter.*",
    "instrument": r"center|offset|(pulse )?width|residual|amplitude|doublet|hdr (ce|se|v)",
    "label": (
        r"(label|cluster|metacluster|gate|population|sample|file|individual|batch|flowsom|phenograph|rhlc|leiden"
        r"|louvain)( ?(id|num|number|no))?|(x )?(umap|t ?sne|opt ?sne|vi ?sne) ?(\d|x|y)( .*)?"
    ),
}
_BY_STAIN = {
    "dna": r"dna ?\d?|iridium ?\d?|(ir |dna )?intercalator.*",
    "viability": (
        r"(.* )?(viability|viab|live ?dead|l d|zombie|cisplatin|ghost dye|fv[sd] ?\d*)( .*)?"
        r"|(live|dead|ld)( (cells?|stain|aqua|blue|violet|nir|a|h))*"
    ),
    "bead": r"(eq ?\d? )?beads? ?(\d|dist)?",
    "barcode": r"(cd45 )?(bc|barcode|mcb) ?\d*|bc (separation|neg|pos).*|(separation|mahalanobis) dist",
}
# Detectors are often named after these dyes whatever they measure, so only a marker name counts.
_BY_DYE = {"dna": r"hoechst( \d+)?|draq5", "viability": r"dapi|7 ?aad|pi|propidium iodide|draq7|sytox.*"}
_BY_BARE_METAL = {"dna": "Ir", "barcode": "Pd", "viability": "Pt|Rh", "bead": "Ce", "instrument": "BCKG|Xe"}


def describe_channels(channels: Sequence[str], markers: Sequence[str]) -> pd.DataFrame:
    """Build ``var`` from detector names and marker names, the latter empty where there is none."""
    names = [marker or channel for channel, marker in zip(channels, markers, strict=True)]
    uses = Counter(names)
    names = [name if uses[name] == 1 else channel for name, channel in zip(names, channels, strict=True)]
    kinds = _kinds(channels, markers)
    return pd.DataFrame(
        {"channel": channels, "marker": markers, "kind": kinds, "is_marker": [kind == "marker" for kind in kinds]},
        index=pd.Index(make_unique(names)),
    )


def make_unique(names: Sequence[str]) -> list[str]:
    """Append "-1", "-2", ... to the repeats of a name."""
    taken = set(names)
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in unique or (number and candidate in taken):
            number += 1
            candidate = f"{name}-{number}"
        unique[candidate] = None
    return list(unique)


def select_channels(adata: AnnData, markers: str | Sequence[str] | None) -> NDArray[np.intp]:
    """Return the column numbers of the named channels, in the order given, or of the default markers."""
    if markers is None:
        columns = np.flatnonzero(default_markers(adata))
        if not len(columns):
            raise ValueError(f"None of the channels {list(adata.var_names)} is a marker. Name some with markers=.")
        return columns
    names = [markers] if isinstance(markers, str) else list(markers)
    if not names:
        raise ValueError("markers is empty. Name at least one, or leave it out for the default markers.")
    found = [find_channel(adata, name) for name in names]
    column, uses = Counter(found).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"The channel {adata.var_names[column]!r} is named {uses} times. Name it once.")
    return np.array(found, dtype=np.intp)


def find_channel(adata: AnnData, name: str) -> int:
    """Return the number of the one channel that goes by this name; a closer kind of match hides the looser ones."""
    if not isinstance(name, str):
        raise ValueError(f"Channels are named by strings, not {name!r}. Choose among {list(adata.var_names)}.")
    channels, markers = channel_names(adata)
    spellings = list(zip(map(str, adata.var_names), channels, markers, strict=True))
    wanted = simplify(name)
    for matches in (
        lambda names: name == names[0],
        lambda names: name in names,
        lambda names: wanted in map(simplify, names),
        lambda names: wanted in (simplify(_antigen(spelling)) for spelling in names),
    ):
        found = [column for column, names in enumerate(spellings) if name.strip() and matches(names)]
        if len(found) == 1:
            return found[0]
        if found:
            fitting = adata.var_names[found]
            remedy = "Use one of these" if fitting.is_unique else "Run adata.var_names_make_unique() first"
            raise ValueError(f"The name {name!r} fits several channels: {list(fitting)}. {remedy}.")
    close = [
        names[0]
        for names in spellings
        if wanted in simplify(names[0]) or difflib.get_close_matches(wanted, [simplify(_antigen(names[0]))], 1, 0.8)
    ]
    hint = f" Did you mean one of {close}?" if close else ""
    raise KeyError(f"No channel is named {name!r}.{hint} The channels are {list(adata.var_names)}.")


def channel_names(adata: AnnData) -> tuple[list[str], list[str]]:
    """Return the detector names and the marker names; ``var_names`` stand in where ``var`` has neither."""
    var: Any = adata.var
    channels = [str(name) for name in var.get("channel", adata.var_names)]
    return channels, ["" if pd.isna(name) else str(name).strip() for name in var.get("marker", adata.var_names)]


def simplify(name: str) -> str:
    """Drop the case and punctuation that differ between spellings of one name, as in CD3, cd-3 and CD_3."""
    return re.sub(r"[^\w+]|_", "", name.casefold())


def names_metal(name: str) -> bool:
    """Tell whether a name holds an isotope, as Nd142Di and 142Nd_CD19 do."""
    return bool(re.search(rf"(?<![A-Za-z0-9]){_METAL}", name))


def channel_kinds(adata: AnnData) -> list[str]:
    """Return what each channel measures, going by its names where no reader of ours has noted it."""
    return [str(kind) for kind in adata.var["kind"]] if "kind" in adata.var else _kinds(*channel_names(adata))


def is_from_cytometer(adata: AnnData) -> bool:
    """Tell an object that a reader of FCS files made, ours or another, from a bare matrix."""
    if "channel" in adata.var or {"file", "event"} <= set(adata.obs.columns):
        return True
    # anndata.concat can drop all but the names.
    return any(_match(_BY_EITHER_NAME, str(name)) in ("scatter", "length") for name in adata.var_names)


def is_mass_cytometry(adata: AnnData) -> bool:
    """Tell whether the instrument is a CyTOF, there is an event length, or a third of the channels are metals."""
    metals = sum(names_metal(channel) or names_metal(name) for channel, name in zip(*channel_names(adata), strict=True))
    is_cytof = "cytof" in str(adata.uns.get("meta", {}).get("cyt", "")).lower()
    return is_cytof or "length" in channel_kinds(adata) or 3 * metals >= adata.n_vars


def is_fluorescence(adata: AnnData) -> bool:
    """Tell whether the channels show a flow cytometer. A bare matrix of named antigens shows nothing."""
    if not is_from_cytometer(adata) or is_mass_cytometry(adata):
        return False
    return "scatter" in channel_kinds(adata) or any(map(_FLOW_DETECTOR.search, channel_names(adata)[0]))


def antigen_names(adata: AnnData) -> list[str]:
    """Return the channels' names without their metals and fluorochromes."""
    return [_antigen(str(name)) or str(name) for name in adata.var_names]


def list_some(names: Sequence[str]) -> str:
    """Name the first few channels of a list, for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def default_markers(adata: AnnData) -> NDArray[np.bool_]:
    """Tell for each channel whether transforms and distances use it by default."""
    if "is_marker" in adata.var:
        return adata.var["is_marker"].to_numpy(dtype=bool, na_value=True)
    if is_from_cytometer(adata):
        return np.array([kind == "marker" for kind in _kinds(*channel_names(adata))], dtype=bool)
    return np.ones(adata.n_vars, dtype=bool)


def _antigen(name: str) -> str:
    """Strip the metal or the fluorochrome from a name such as 115-CD45, CD3-FITC or "CD21;FITC;530/30"."""
    return _DYE_TAG.sub("", _METAL_TAG.sub("", name.split(";")[0].strip()))


def _kinds(channels: Sequence[str], markers: Sequence[str]) -> list[str]:
    stains = [_antigen(marker or channel) for channel, marker in zip(channels, markers, strict=True)]
    # In a panel that names its antibodies, a metal without one is there for its usual technical purpose.
    named_panel = sum(map(bool, stains)) > len(stains) / 2
    kinds = []
    for channel, marker, stain in zip(channels, markers, stains, strict=True):
        kind = _match(_BY_EITHER_NAME, channel) or _match(_BY_EITHER_NAME, marker) or _match(_BY_STAIN, stain)
        if not kind and marker != channel:
            kind = _match(_BY_DYE, stain if marker else "")
        if not kind and not stain:
            usual = (use for use, metal in _BY_BARE_METAL.items() if re.search(metal, marker or channel))
            kind = next((use for use in usual if named_panel or use == "dna"), "")
        kinds.append(kind or "marker")
    for place in _second_readings({place: channels[place] for place, kind in enumerate(kinds) if kind == "marker"}):
        kinds[place] = "same detector"
    measured = [place for place, kind in enumerate(kinds) if kind == "marker"]
    unnamed = [
        place
        for place in measured
        if not stains[place] or (markers[place] in ("", channels[place]) and _FLOW_DETECTOR.search(channels[place]))
    ]
    # Beside named antibodies, a detector without one holds noise and spillover.
    if 2 * len(unnamed) < len(measured):
        for place in unnamed:
            kinds[place] = "no antibody named"
    return kinds


def _second_readings(detectors: dict[int, str]) -> list[int]:
    """Return all but one of a detector's area, height and width, or of its log and linear values."""
    readings = {place: match for place, name in detectors.items() if (match := _READING.fullmatch(name.upper()))}
    pulses = Counter(reading["pulse"] for reading in readings.values())
    # Digital instruments measure by area. Analogue ones measure by height, and add the area of one detector.
    main = "H" if pulses["H"] > pulses["A"] else "A"
    ranks: dict[str, dict[int, tuple[bool, ...]]] = {}
    for place, reading in readings.items():
        if reading["pulse"] or reading["scale"]:
            rank = reading["pulse"] != main, reading["pulse"] == "W", reading["scale"] == "LIN"
            ranks.setdefault(reading["detector"], {})[place] = rank
    return [place for rank_of in ranks.values() for place, rank in rank_of.items() if rank > min(rank_of.values())]


def _match(patterns: dict[str, str], name: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", name.casefold()))
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, words)), "")
