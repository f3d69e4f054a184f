"""What a run chose, told as it happens and kept with its results."""

from collections.abc import Callable
from typing import Any

Say = Callable[[str], Any]


class Choices(dict[str, str]):
    """Each step's choice in words."""

    def __init__(self, say: Say, earlier: dict[str, str] | None = None) -> None:
        super().__init__(earlier or {})
        self.say = say

    def __setitem__(self, step: str, choice: str) -> None:
        self.say(f"{step + ':':<14}{choice}")
        super().__setitem__(step, choice)
