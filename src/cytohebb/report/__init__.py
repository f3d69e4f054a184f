"""The HTML report of ``cytohebb run``."""

from ._page import describe_cleaning, write_report

__all__ = ["describe_cleaning", "write_report"]
