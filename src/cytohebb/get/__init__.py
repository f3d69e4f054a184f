"""Tables of results."""

from ._abundance import differential_abundance
from ._spillover import spillover
from ._splits import splits
from ._state import differential_state
from ._tables import frequencies, medians, thresholds
from ._technology import technology

__all__ = [
    "differential_abundance",
    "differential_state",
    "frequencies",
    "medians",
    "spillover",
    "splits",
    "technology",
    "thresholds",
]
