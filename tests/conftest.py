import gc
import os
import struct
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

matplotlib.use("agg")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all the libraries


@pytest.fixture
def without_pictures(monkeypatch):
    """The map and the report take most of a small run's time, and the command's tests cover them."""
    monkeypatch.setattr("cytohebb.workflow._writing.WRITERS", [])
    monkeypatch.setattr("cytohebb.tl.tsne", lambda adata, **_: adata.obsm.update(X_tsne=adata.X[:, :2]))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data, which is other people's and so not in the repository."""
    folder = os.environ.get("CYTOHEBB_TEST_DATA")
    if not folder:
        pytest.skip("CYTOHEBB_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def fcs_bytes():
    """Build one FCS data set byte by byte, independently of the package and of flowio.

    ``formats`` gives each channel as a $DATATYPE letter and bits. ``keywords`` add to or, with None, remove from the
    usual ones. ``header`` and ``text`` shift the first and last byte that each gives for DATA.
    """

    def encode(value, letter, bits, order):
        if letter == "I":
            return int(value).to_bytes(-(-bits // 8), order)
        if letter == "A":
            return f"{int(value):{bits}d}".encode()
        return struct.pack({"little": "<", "big": ">"}[order] + letter.lower(), value)

    def build(rows, channels, *, formats=None, order="little", keywords=(), delimiter="/", header=(0, 0), text=(0, 0)):
        formats = formats or [("F", 32)] * len(channels)
        data = b"".join(encode(v, *form, order) for row in rows for v, form in zip(row, formats, strict=True))
        pairs = {"$MODE": "L", "$PAR": len(channels), "$TOT": len(rows), "$DATATYPE": formats[0][0], "$NEXTDATA": 0}
        pairs["$BYTEORD"] = "1,2,3,4" if order == "little" else "4,3,2,1"
        for n, (channel, (letter, bits)) in enumerate(zip(channels, formats, strict=True), start=1):
            detector, _, marker = channel.partition("|")
            pairs |= {f"$P{n}N": detector, f"$P{n}S": marker or None, f"$P{n}B": bits, f"$P{n}E": "0,0"}
            pairs |= {f"$P{n}R": 2**bits if letter == "I" else 262144}
            pairs |= {f"$P{n}DATATYPE": letter if letter != formats[0][0] else None}

        def segment(start, end):
            every = (
                pairs | {"$BEGINDATA": f"{start + text[0]:012}", "$ENDDATA": f"{end + text[1]:012}"} | dict(keywords)
            )
            fields = [str(field) for pair in every.items() if pair[1] is not None for field in pair]
            return delimiter.join(["", *(field.replace(delimiter, delimiter * 2) for field in fields), ""]).encode()

        start = 58 + len(segment(0, 0))
        end = start + len(data) - 1
        offsets = (58, start - 1, start + header[0], end + header[1], 0, 0)
        return ("FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)).encode() + segment(start, end) + data

    return build


@pytest.fixture
def fcs_file(tmp_path, fcs_bytes):
    """Write such a data set under ``tmp_path`` and return its path."""

    def write(name, *args, **kwargs):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(fcs_bytes(*args, **kwargs))
        return path

    return write


@pytest.fixture
def three_populations():
    """Simulated, far apart, and in four samples."""
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [100, 60, 40])
    adata = AnnData((rng.normal(size=(200, 4)) + 12 * np.eye(4)[kind]).astype("f4"))
    adata.var_names = ["CD3", "CD4", "CD19", "CD45"]
    adata.obs["gate"], adata.obs["sample"] = pd.Categorical(kind.astype(str)), ["a", "b", "c", "d"] * 50
    yield adata
    plt.close("all")


@pytest.fixture
def logged_warnings(monkeypatch):
    """The package's warnings, wherever scanpy would send them."""
    messages = []
    monkeypatch.setattr("cytohebb._utils.log.warning", messages.append)
    return messages
