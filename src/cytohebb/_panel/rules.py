"""The naming rules, which reading, cleaning and display share."""

import re
import unicodedata
from typing import NamedTuple

_ELEMENT = (
    "(?:As|Se|Br|Kr|ArAr|Ar|Rb|Sr|Y|Zr|Nb|Mo|Ru|Rh|Pd|Ag|Cd|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm"
    "|Yb|Lu|Hf|Ta|W|Re|Os|Ir|Pt|Au|Hg|Tl|Pb|Bi|BCKG)"
)
_MASS = r"(?:7[5-9]|[89]\d|1\d\d|20\d)"
# Case matters here, and Cd has its own masses: Cd114 is a metal, while CD114 and Cd138 are antigens.
_METAL = rf"(?:(?!Cd(?!1(?:0[68]|1[0-6]))){_ELEMENT}\)?\(?{_MASS}(?:\.\d+)?\)?|{_MASS}{_ELEMENT})\)?(?:D[id]|-Dual)?"
_METAL_TAG = re.compile(rf"^\(?(?:{_METAL}|{_MASS}(?:_{_MASS})?(?=[-_ ]))(?:[-_ ]+|$)|[-_ (]+{_METAL}\)*$")
_DYE = (
    r"(?:FITC|(?:PE|APC|PerCP)(?:Cy[357](?:\.?5)?)?|ECD|RD1|PC[57](?:\.?5)?|Cy[357](?:[-.]?5)?|H7|KrO|AmCyan"
    r"|(?:BU?V|BB|R[BY]?|V|AF?|Ax|CF|eF|SB)\d{3}|Pac(?:ific)? ?(?:Blue?|Orange)|T(?:e)?x(?:as)? ?Red|Krome Orange"
    r"|(?:Alexa(?: ?Fluor)?|eFluor|Qdot|Dazzle|Fire|Vio|Super ?Bright|cFluor ?[A-Z]{1,3}"
    r"|(?:Spark|NovaFluor) ?[A-Za-z]+) ?\d{3}|Vio(?:Blue|Green))"
)
_DYE_TAG = re.compile(rf"(?:[-_ (]+{_DYE}\)?)+(?:-[AHW])?$|^(?:{_DYE}[-_ ]+)+(?=\w\w)", re.IGNORECASE)
_ONLY_DYES = re.compile(rf"(?:{_DYE}[-_ ]*)+", re.IGNORECASE)
_COMPENSATED = re.compile(r"(?:FJ)?Comp[-_. ](.+)|<(.+)>|(.+?)[-_ ]\(?Comp(?:ensated)?\)?", re.IGNORECASE)
_FLOW_DETECTOR = re.compile(r"(?<!HLA)-[AHW]$|^FL ?\d")
# Cytek's and BD's "UV3-A" and "B4 (540)-A", and Sony's "488CH12-A"
SPECTRAL_DETECTOR = re.compile(r"(Img)?(UV|V|B|YG|R|IR)\d{1,2}( \(\d+\))?(-[AHW])?|\d{3}[- ]?CH[- ]?\d+(-[AHW])?")
# Of one antibody's channels, the sum of several isotopes has the best signal.
SUM_OF_ISOTOPES = re.compile(rf"{_MASS}[_:]{_MASS}")
_PULSES = {"a": "A", "area": "A", "int": "A", "h": "H", "height": "H", "peak": "H", "w": "W", "width": "W", "tof": "W"}
_GREEK = str.maketrans("\u03b1\u03b2\u00df\u03b3\u03b4\u03b5\u03b6\u03ba\u03bb", "abbgdezkl")

# Patterns for a whole name, in lower case and with single spaces between its words
_NUMBER = r"( ?(id|num|number|no|nr|index|idx))"
SAMPLE_CHANNEL = rf"(sample|file){_NUMBER}?|(orig(inal)?|omiq) ?file ?(name)?{_NUMBER}?|file ?name"
BY_EITHER_NAME = {
    "time": r"(computed |delta ?)?time( (lsw|msw|stamp|\d.*))?|timestamp|hdr t",
    "event": rf"((absolute|orig(inal)?|omiq) ?)?(event|cell|row){_NUMBER}?( ?count)?|index|id|original ?id|row ?names?",
    "length": r"(cell|event) ?length",
    # The FACSDiscover measures each of these on several images, as in "Size (FSC)".
    "image feature": (
        r"(size|(max|total) intensity|(long|short) axis moment|radial moment|cent(er|re) of mass|eccentricity"
        r"|diffusivity|correlation|delta com) .+"
    ),
    "instrument": (
        r"center|offset|(trigger )?(pulse )?width|residual|amplitude|doublet|hdr (ce|se|v)|.*\d t|.* imaging t"
        r"|saturated( ?channels ?\d*)?|(spectral|imaging) ?event ?width( ?in ?drops)?|event ?width ?in ?drops"
        r"|waveform ?present|phase ?offset|plate ?location ?[xy]|drop ?id|merged|sorted|sort ?(word|result|dest).*"
        r"|sieve|(ac|dc) ?baseline.*|.*sort ?masks?|gain|lost ?events?"
    ),
    "scatter": (
        r"(.* )?(\d{3}|uv|[vbr])?[fsb]sc ?\d*( .*)?|[fs]s ?\d?( (int|peak|tof|lin|log|area|height|width|a|h|w))*"
        r"|(.* )?(forward|fwd|side|back) ?scatter.*|light ?loss.*|(.* )?[sml]als( .*)?|(axial light|all) loss.*"
    ),
    "label": (
        rf"{SAMPLE_CHANNEL}|file scattered|(label|(meta ?)?cluster|gate|population|individual|batch|patient|group"
        rf"|condition|barcode id|bc id)s?{_NUMBER}?|(flow ?som|phenograph|rhlc|leiden|louvain|x ?shift|parc)( .*)?"
        r"|(x )?(umap|(fi|opt|vi)? ?t? ?sne|trimap|phate|pacmap|embedsom) ?(\d|x|y|of)( .*)?"
        r"|omiq ?filter|down ?sample.*|remove from .*|good ?events|peacoqc.*|flowai.*"
    ),
}
BY_STAIN = {
    "dna": r"dna ?\d?( ir\w*)?|iridium ?\d?|(ir |dna |cell id )?intercalator.*|ir dna ?\d?",
    "viability": (
        r"(.* )?(viab\w*|viobility|via ?dye|via ?krome|live ?dead\w*|l d|zombie\w*|cis ?platin\w*|cis ?pt ?\d*|cisp"
        r"|ghost( dye)?|fv[sd] ?(e?\d+)?|vivid|amine( reactive)?|fixable)( .*)?"
        r"|(live|dead|ld|aqua)( (cells?|stain|marker|aqua|blue|violet|yellow|green|red|nir|near ir|dump|a|h))*"
    ),
    "bead": r"(eq ?\d? ?)?(norm\w* )?beads? ?(\d|dist)?( eq)?|eq ?\d?",
    "barcode": r"(cd45 )?(bc|barcode|mcb) ?\d*|bc (separation|neg|pos).*|(separation|mahalanobis) dist",
    "instrument": r"(bckg|bkg|background|environ\w*|contaminant|vol(ume)?) ?\d*",
    "no antibody named": r"(empty|blank|unused|not used|open|none|n a|na|af|auto ?fluor\w*) ?\d*( [ah])?",
}
# Detectors are often named after these dyes whatever they measure, so only a marker name counts.
BY_DYE = {
    "dna": r"hoechst( \d+)?|draq5",
    "viability": r"(dapi|7 ?aad|pi|propidium iodide|draq7|sytox.*|to ?pro ?3|helix ?np.*)( [ah])?",
}
# Of several viability channels, one with such a name goes before a platinum channel that may be empty.
NAMED_VIABILITY = re.compile("viab|live|dead|cispl", re.IGNORECASE)
BY_BARE_METAL = {"dna": "Ir", "barcode": "Pd", "viability": "Pt|Rh", "bead": "Ce", "instrument": "BCKG|Xe|Ar"}

_SIGNALLING = (
    r"stat ?\d[ab]?|s6k?|rps6|erk ?[125]*|mek ?[12]*|akt|creb|p38( ?mapk)?|mapk|mapkapk ?2|mk2|jnk|nf ?kb|ikk[ab]?"
    r"|i ?kb ?(a|alpha)?|p65|4 ?e ?bp ?1|mtor|smad ?\d+|tbk1|ampk|gsk ?3[ab]?|shp ?2|slp ?76|plc ?(g|y|gamma) ?[12]?"
    r"|crkl"
)
_ONLY_AS_PHOSPHO = r"zap ?70|syk|btk|lat|lck|src\w*|h3|hh3|rb|tyr|blnk|irf ?\d|p53|p90 ?rsk|histone ?h3|jak ?\d|cd3 ?z"
_EFFECTORS = (
    r"il ?\d+ ?([a-f]|p\d\d|ra?nt|alpha|beta)?|ifn ?([abgly]|alpha|beta|gamma)? ?\d?|interferon\w*|interleukin ?\d+\w*"
    r"|tnf ?([ab]|alpha)?|tgf ?(b|beta) ?\d?|g?m? ?csf|mip ?1 ?(a|b|alpha|beta)?|(cc|cxc|xc)l ?\d+|ip ?10|mcp ?1|rantes"
    r"|(granzyme|gzm|grz|gz) ?[abk]?|perforin|granulysin|cd107 ?[ab]?"
    r"|ki ?67|[ie]du|brdu|pcna|cyclin ?\w*|(c|cl|cleaved|active) ?(parp|casp(ase)? ?\d)|parp|caspase ?\d|[gy]? ?h2a ?x"
    r"|annexin ?[v5]?"
)
# "IL-2" is a cytokine, and "IL-2 Ra" and "CD25 IL-2Ra" are its receptor.
_STATE = re.compile(
    rf"(?!cd(?!107)\d)(.* )?((p|phospho) ?({_ONLY_AS_PHOSPHO})|(p|phospho)? ?({_SIGNALLING})|{_EFFECTORS}|phospho\w*"
    r"|p[sty] ?\d{2,4})(?! (r[abgi\d]*|receptor|r ?alpha|r ?beta)( |$))( .*)?"
)
_PHOSPHO_PREFIX = re.compile(r"p-?(?!DC|MHC|Ta|IgR|HLA)[A-Z][A-Za-z0-9]|pp\d\d")


class Reading(NamedTuple):
    """A detector, and which of its readings a channel is: "A", "H", "W" or "", and "lin", "log" or ""."""

    detector: str
    pulse: str
    scale: str


def words_of(name: str) -> str:
    """Spell a name as the patterns expect it, with Latin letters for Greek ones."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).translate(_GREEK).casefold()))


def plain_name(name: str) -> str:
    """Drop all that differs between spellings of one marker, such as IFNg, IFN-gamma and ifn_g."""
    letters = re.sub(r"[^\w+]|_", "", unicodedata.normalize("NFKC", name).translate(_GREEK).casefold())
    return re.sub("alpha|beta|gamma|delta|kappa|zeta", lambda letter: letter[0][0], letters).replace("ifny", "ifng")


def kind_among(patterns: dict[str, str], name: str) -> str:
    """Return the kind whose pattern fits a whole name, or ""."""
    words = words_of(name)
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, words)), "")


def uncompensated_name(name: str) -> str:
    """Strip the mark that FlowJo and others give a compensated channel, as in Comp-PE-A and <PE-A>."""
    match = _COMPENSATED.fullmatch(name)
    return next(filter(None, match.groups())) if match else name


def antigen_of(name: str) -> str:
    """Strip the metal or the fluorochrome from a name such as 115-CD45, CD3-FITC or "CD21;FITC;530/30".

    A name that is only a dye keeps all of it, and one that is only a metal gives "".
    """
    name = uncompensated_name(name.split(";")[0].strip())
    if _ONLY_DYES.fullmatch(dye := re.sub("-[AHW]$", "", name)):
        return dye
    return _DYE_TAG.sub("", _METAL_TAG.sub("", name))


def names_metal(name: str) -> bool:
    """Tell whether a name holds an isotope, as Nd142Di and 142Nd_CD19 do."""
    return mass_of(name) is not None


def mass_of(name: str) -> int | None:
    """Return the mass of the isotope in a name, as 142 for Nd142Di."""
    metal = re.search(rf"(?<![A-Za-z0-9]){_METAL}(?![0-9])", name)
    return int(re.findall(r"\d+", metal[0])[0]) if metal else None


def names_flow_detector(name: str) -> bool:
    """Tell whether a name is that of a fluorescence detector or a dye, and of no antibody."""
    name = uncompensated_name(name)
    return bool(_FLOW_DETECTOR.search(name) or _ONLY_DYES.fullmatch(name) or reading_of(name).scale)


def is_state(antigen: str) -> bool:
    """Tell whether a marker shows what a cell is doing, and not what it is."""
    return bool(_PHOSPHO_PREFIX.match(antigen) or _STATE.fullmatch(words_of(antigen)))


def reading_of(channel: str) -> Reading:
    """Take apart a name such as PE-A, PE.H, FSC-AREA, "FL1 INT LOG", GRN-HLin or "SSC LogH"."""
    words = words_of(re.sub(r"(?<![A-Za-z])(?:([AHW])(Lin|Log)|(Lin|Log)([AHW]))$", r"\1\3 \2\4", channel)).split()
    pulse = scale = ""
    while len(words) > 1 and words[-2] != "hla":
        if words[-1] in _PULSES and not pulse:
            pulse = _PULSES[words.pop()]
        elif words[-1] in ("lin", "log") and not scale:
            scale = words.pop()
        else:
            break
    return Reading("".join(words), pulse, scale)


def scatter_angle(channel: str) -> str:
    """Return "F" for forward scatter, "S" for side and back scatter, and "" for light loss."""
    words = words_of(channel)
    return "F" if re.search(r"fsc|^fs|forward|fwd|sals", words) else "" if "loss" in words else "S"
