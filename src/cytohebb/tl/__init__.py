"""Clustering and scoring."""

from ._fmeasure import fmeasure
from ._phenograph import phenograph

__all__ = ["phenograph", "fmeasure"]
