"""Plots."""

from ._fmeasure import fmeasure

__all__ = ["fmeasure"]
