"""Numbers as spreadsheets in any locale write them."""

import re
from collections.abc import Iterable
from typing import Literal

import pandas as pd

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf", re.IGNORECASE)
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([, ]\d{3})+(\.\d*)?")


def decimal_mark(cells: Iterable[str]) -> Literal[".", ","] | None:
    """Return the decimal mark of the numbers among these cells, or None if it could be either, as in 1,234."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    commas = [cell for cell in numbers if "," in cell]
    if not all(map(_GROUPED_THOUSANDS.fullmatch, commas)):
        return ","
    return None if commas and not any("." in cell for cell in numbers) else "."


def to_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Convert text, giving NaN where it is no number."""
    text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    if decimal == ",":
        text = text.str.translate(str.maketrans(",.", ".,"))
    ungrouped = text.str.replace("[, ]", "", regex=True)
    return pd.to_numeric(text.mask(text.str.fullmatch(_GROUPED_THOUSANDS.pattern), ungrouped), errors="coerce")
