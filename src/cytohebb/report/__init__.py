"""The HTML report of ``cytohebb run``."""

from ._page import Cleaning, describe_cleaning, describe_cohort, write_report

__all__ = ["Cleaning", "describe_cleaning", "describe_cohort", "write_report"]
