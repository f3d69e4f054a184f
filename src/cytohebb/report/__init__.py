"""The HTML report of a run. Importing it makes every run write one."""

from ..workflow._writing import WRITERS
from ._page import write_report

WRITERS.append(write_report)
