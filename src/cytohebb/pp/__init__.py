"""Preprocessing."""

from ._neighbors import neighbors
from ._transform import arcsinh, logicle, mark_ready

__all__ = ["arcsinh", "logicle", "mark_ready", "neighbors"]
