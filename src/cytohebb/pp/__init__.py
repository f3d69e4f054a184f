"""Preprocessing."""

from ._clean import clean
from ._compensate import compensate
from ._neighbors import neighbors
from ._subsample import sketch, subsample
from ._transform import arcsinh, logicle, mark_ready

__all__ = ["arcsinh", "clean", "compensate", "logicle", "mark_ready", "neighbors", "sketch", "subsample"]
