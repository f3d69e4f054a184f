"""Simulated and public data sets."""

from ._marrow import marrow_simulated
from ._planar import rings, shapes

__all__ = ["marrow_simulated", "rings", "shapes"]
