"""Preprocessing."""

from ._batches import correct_batches
from ._beads import normalize_beads
from ._clean import clean
from ._compensate import compensate
from ._debarcode import debarcode
from ._neighbors import neighbors
from ._subsample import sketch, subsample
from ._transform import arcsinh, logicle, mark_ready

__all__ = [
    "arcsinh",
    "clean",
    "compensate",
    "correct_batches",
    "debarcode",
    "logicle",
    "mark_ready",
    "neighbors",
    "normalize_beads",
    "sketch",
    "subsample",
]
