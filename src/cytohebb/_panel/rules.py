"""The naming rules: metals, dyes, detectors, and the names of channels that hold no antibody."""

import re

_ELEMENT = (
    "(?:Y|Ru|Rh|Pd|Ag|Cd|In|Sn|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Ta|Os|Ir|Pt|Au|Pb|Bi|BCKG)"
)
_MASS = r"(?:89|1\d\d|20\d)"
# Case matters here, and Cd has its own masses: Cd114 is a metal, while CD114 and Cd138 are antigens.
METAL = rf"(?:(?!Cd(?!1(?:0[68]|1[0-6]))){_ELEMENT}\(?{_MASS}(?:\.\d+)?\)?|{_MASS}{_ELEMENT})\)?(?:D[id]|-Dual)?"
_METAL_TAG = re.compile(rf"^\(?(?:{METAL}|{_MASS}(?:_{_MASS})?(?=[-_ ]))(?:[-_ ]+|$)|[-_ (]+{METAL}\)*$")
_DYE = (
    r"(?:FITC|PE|APC|PerCP|ECD|RD1|PC[57](?:\.?5)?|Cy[357](?:[-.]?5)?|H7|(?:BU?V|BB|R[BY]|V|AF|Ax|CF|eF|SB)\d{3}"
    r"|(?:Alexa(?: ?Fluor)?|eFluor|Qdot|Dazzle|Fire|Vio) ?\d{3}|Pac(?:ific)? ?(?:Blue?|Orange)|AmCyan|Texas Red|KrO)"
)
_DYE_TAG = re.compile(rf"(?:[-_ (]+{_DYE}\)?)+(?:-[AH])?$|^(?:{_DYE}[-_ ]+)+(?=\w\w)", re.IGNORECASE)
FLOW_DETECTOR = re.compile(r"(?<!HLA)-[AHW]$|^FL ?\d")
READING = re.compile(r"(?P<detector>.*?)(?:-(?P<pulse>[AHW]))?(?: ?(?P<scale>LIN|LOG))?", re.DOTALL)

# Patterns for a whole name, in lower case and with single spaces between its words.
BY_EITHER_NAME = {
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
BY_STAIN = {
    "dna": r"dna ?\d?|iridium ?\d?|(ir |dna )?intercalator.*",
    "viability": (
        r"(.* )?(viability|viab|live ?dead|l d|zombie|cisplatin|ghost dye|fv[sd] ?\d*)( .*)?"
        r"|(live|dead|ld)( (cells?|stain|aqua|blue|violet|nir|a|h))*"
    ),
    "bead": r"(eq ?\d? )?beads? ?(\d|dist)?",
    "barcode": r"(cd45 )?(bc|barcode|mcb) ?\d*|bc (separation|neg|pos).*|(separation|mahalanobis) dist",
}
# Detectors are often named after these dyes whatever they measure, so only a marker name counts.
BY_DYE = {"dna": r"hoechst( \d+)?|draq5", "viability": r"dapi|7 ?aad|pi|propidium iodide|draq7|sytox.*"}
BY_BARE_METAL = {"dna": "Ir", "barcode": "Pd", "viability": "Pt|Rh", "bead": "Ce", "instrument": "BCKG|Xe"}


def antigen_of(name: str) -> str:
    """Strip the metal or the fluorochrome from a name such as 115-CD45, CD3-FITC or "CD21;FITC;530/30"."""
    return _DYE_TAG.sub("", _METAL_TAG.sub("", name.split(";")[0].strip()))


def names_metal(name: str) -> bool:
    """Tell whether a name holds an isotope, as Nd142Di and 142Nd_CD19 do."""
    return bool(re.search(rf"(?<![A-Za-z0-9]){METAL}", name))


def kind_among(patterns: dict[str, str], name: str) -> str:
    """Return the kind whose pattern fits a whole name, or ""."""
    words = " ".join(re.findall(r"[^\W_]+", name.casefold()))
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, words)), "")
