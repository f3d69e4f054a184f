"""Clustering and scoring."""

from ._fmeasure import fmeasure
from ._phenograph import phenograph
from ._rhlc import recut, rhlc

__all__ = ["fmeasure", "phenograph", "recut", "rhlc"]
