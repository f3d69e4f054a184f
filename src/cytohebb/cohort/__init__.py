"""Studies that are too large for memory, a file at a time."""

from ._cohort import Cohort

__all__ = ["Cohort"]
