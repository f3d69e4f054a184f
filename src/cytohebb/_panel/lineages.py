"""The main lineages of human and mouse blood and marrow. docs/naming.md gives the sources."""

from collections.abc import Callable

# Each lineage has one or more ways to know it, the surest first. A panel needs all markers before the bar. Those after
# it are used where it has them. CD4 and CD8 alone define nothing, since myeloid and NK cells have them too.
_T_CELLS = {
    "CD4 T cells": ["CD3+ CD4+ | CD8- CD19- CD14- Ly6G-", "TCRb+ CD4+ | CD8- CD19- Ly6G-"],
    "CD8 T cells": ["CD3+ CD8+ | CD4- CD19- CD14- Ly6G-", "TCRb+ CD8+ | CD4- CD19- Ly6G-"],
    "other T cells": ["CD3+ CD4- | CD8- CD19- CD14- CD33- Ly6G- CD11b-", "CD3+ CD8- | CD19- CD14- CD33- Ly6G- CD11b-"],
    "T cells": ["CD3+ | CD19- CD14- CD33- Ly6G-"],
}
LINEAGES = {
    "human": _T_CELLS
    | {
        "B cells": ["CD19+ | CD3- CD14- CD33- CD56-", "CD20+ | CD3- CD14- CD33- CD56- CD7-"],
        "NK cells": ["CD56+ CD3- | CD19- CD14- CD33- CD123-", "CD7+ CD3- | CD19- CD20- CD14- CD33- CD34- CD123-"],
        "monocytes": ["CD14+ | CD3- CD19- CD20- CD66b- CD15-", "CD33+ CD11b+ | CD3- CD19- CD34- CD66b- CD15-"],
        "myeloid dendritic cells": ["CD11c+ HLA-DR+ CD14- | CD3- CD19- CD20- CD16- CD56- CD123-"],
        "plasmacytoid dendritic cells": ["CD123+ HLA-DR+ | CD3- CD19- CD20- CD14- CD11c- CD33-"],
        "basophils": ["CD123+ HLA-DR- | CD3- CD19- CD20- CD14- CD34- CD7-"],
        "granulocytes": ["CD66b+ | CD3- CD19-", "CD15+ | CD3- CD19- CD14-"],
        "progenitors": ["CD34+ | CD3- CD19- CD14- CD11b-"],
        "erythroid cells": ["CD235a+ CD45- | CD3- CD19-"],
    },
    "mouse": _T_CELLS
    | {
        "B cells": ["CD19+ | B220+ CD3- Ly6G- NK1.1-", "B220+ | CD3- Ly6G- Ly6C- NK1.1- CD11b- CD11c-"],
        "NK cells": ["NK1.1+ CD3- | CD19- Ly6G-", "NKp46+ CD3- | CD19- Ly6G-"],
        "neutrophils": ["Ly6G+ CD11b+ | CD3- CD19- B220- SiglecF-"],
        "eosinophils": ["SiglecF+ CD11b+ | CD3- CD19- B220- Ly6G-"],
        "monocytes": ["Ly6C+ CD11b+ Ly6G- | CD3- CD19- B220- NK1.1- SiglecF-"],
        "dendritic cells": ["CD11c+ MHCII+ | CD3- CD19- B220- Ly6G- NK1.1- SiglecF-"],
        "plasmacytoid dendritic cells": ["CD317+ B220+ CD19- | CD3- CD11b-"],
        "progenitors": ["CD117+ | CD3- CD19- B220- CD11b- Ly6G- Ter119-"],
        "erythroid cells": ["Ter119+ CD45- | CD3- CD19-"],
    },
}
OTHER_NAMES = {
    "CD3": ("CD3e",),
    "CD8": ("CD8a",),
    "CD45": ("CD45.2",),
    "CD66b": ("CD66", "CD66a", "CD66ace"),
    "CD117": ("c-Kit",),
    "CD235a": ("CD235", "CD235ab"),
    "CD317": ("PDCA-1", "BST2", "120G8"),
    "B220": ("CD45R",),
    "NKp46": ("CD335",),
    "MHCII": ("I-A/I-E", "MHC class II"),
    "SiglecF": ("CD170",),
}
_ONLY_IN_MICE = ("Ly6G", "Ly6C", "Gr-1", "B220", "NK1.1", "F4/80", "Ter119", "Sca-1", "SiglecF", "CD45.1", "CD45.2")


def species_of(has: Callable[[str], bool]) -> str:
    """Tell a mouse panel by the markers that people lack."""
    return "mouse" if any(map(has, _ONLY_IN_MICE)) else "human"


def lineage_rows(species: str, has: Callable[[str], bool]) -> dict[str, dict[str, str]]:
    """Return the signs of the lineages that a panel can define."""
    rows: dict[str, dict[str, str]] = {}
    for name, ways in LINEAGES[species].items():
        for way in ways if name != "T cells" or "other T cells" not in rows else ():
            needed, helpful = (part.split() for part in way.split("|"))
            if all(has(word[:-1]) for word in needed):
                rows[name] = {word[:-1]: word[-1] for word in needed + helpful if has(word[:-1])}
                break
    return rows
