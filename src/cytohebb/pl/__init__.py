"""Plots."""

from ._barcodes import barcodes
from ._batches import batches
from ._biaxial import biaxial
from ._clean import clean
from ._confusion import confusion
from ._differences import effects, tree_effects, volcano
from ._distributions import distributions
from ._fmeasure import fmeasure
from ._frequencies import frequencies
from ._gating import gating
from ._heatmap import heatmap
from ._hierarchy import hierarchy
from ._hits import hits
from ._kdistance import kdistance
from ._separation import separation
from ._sweep import sweep

__all__ = [
    "barcodes",
    "batches",
    "biaxial",
    "clean",
    "confusion",
    "distributions",
    "effects",
    "fmeasure",
    "frequencies",
    "gating",
    "heatmap",
    "hierarchy",
    "hits",
    "kdistance",
    "separation",
    "sweep",
    "tree_effects",
    "volcano",
]
