"""Simulated and public data sets."""

from ._avella import bit_patterns, knots
from ._marrow import marrow_simulated
from ._planar import rings, shapes
from ._public import levine13, levine32, samusik
from ._study import study_simulated

__all__ = [
    "bit_patterns",
    "knots",
    "levine13",
    "levine32",
    "marrow_simulated",
    "rings",
    "samusik",
    "shapes",
    "study_simulated",
]
