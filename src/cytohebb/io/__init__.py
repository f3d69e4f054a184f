"""Files to AnnData and back."""

from ._csv import write_csv
from ._fcs import read_fcs, read_fcs_info
from ._gated import read_gated_fcs
from ._gates import read_gates
from ._table import read_table
from ._write import write_fcs
from ._write_gates import write_gates

__all__ = [
    "read_fcs",
    "read_fcs_info",
    "read_gated_fcs",
    "read_gates",
    "read_table",
    "write_csv",
    "write_fcs",
    "write_gates",
]
