"""Tables of results."""

from ._abundance import differential_abundance
from ._spillover import spillover
from ._splits import splits
from ._tables import frequencies, medians
from ._technology import technology

__all__ = ["differential_abundance", "frequencies", "medians", "spillover", "splits", "technology"]
