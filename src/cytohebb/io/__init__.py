"""Files to AnnData and back."""

from ._fcs import read_fcs, read_fcs_info
from ._gated import read_gated_fcs

__all__ = ["read_fcs", "read_fcs_info", "read_gated_fcs"]
