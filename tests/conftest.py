import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data, which is other people's and so not in the repository."""
    folder = os.environ.get("CYTOHEBB_TEST_DATA")
    if not folder:
        pytest.skip("CYTOHEBB_TEST_DATA is not set")
    return Path(folder)
