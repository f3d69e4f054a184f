import io

import pytest

from cytohebb._utils import log


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bars_are_for_terminals_only(is_terminal, monkeypatch):
    monkeypatch.setattr("sys.stderr", type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})())
    assert log.progress(range(3), "Work").disable is not is_terminal
