import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zipfile import ZipFile

import numpy as np
import pytest

import cytohebb as ch
from cytohebb.datasets import _public
from cytohebb.datasets._public_download import RemoteFile


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve ``tmp_path / "site"`` on loopback."""
    monkeypatch.setenv("CYTOHEBB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    def point(constant, path, *, checksum=True):
        content = path.read_bytes()
        git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() if checksum else None
        remote = RemoteFile(f"http://127.0.0.1:{server.server_port}/{path.name}", git_hash)
        monkeypatch.setattr(_public, constant, replace(getattr(_public, constant), remote=remote))

    return point


@pytest.fixture
def levine13(fcs_file, publish):
    path = fcs_file("site/levine.fcs", [[9, 8, 11], [7, 6, np.nan]], ["CD45", "CD3", "label"])
    publish("LEVINE13", path)
    return path


def test_a_download_is_cached_and_its_counts_are_checked(levine13, logged_warnings):
    ch.datasets.levine13()
    levine13.unlink()
    adata = ch.datasets.levine13()
    assert list(adata.obs["gate"].astype(object).fillna("")) == ["Mature CD4+ T", ""]
    assert list(adata.var["is_marker"]) == [True, True, False]
    assert "167044" in logged_warnings[0]


def test_a_wrong_checksum_keeps_the_file_out_of_the_cache(levine13, tmp_path):
    levine13.write_bytes(levine13.read_bytes()[:-1] + b"\0")
    with pytest.raises(OSError, match="checksum"):
        ch.datasets.levine13()
    assert not list((tmp_path / "cache").iterdir())


def test_offline_the_error_gives_the_address_and_the_place(levine13, server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match=r"http://127\.0\.0\.1:\d+/levine\.fcs") as error:
        ch.datasets.levine13()
    assert str(tmp_path / "cache/levine.fcs") in str(error.value)
    assert ch.datasets.levine13(path=levine13).n_obs == 2


def test_levine32_from_disk(fcs_file):
    names = ["Time", "Cell_length", "DNA1", "DNA2", "CD4", "Viability", "file_number", "event_number", "label"]
    adata = ch.datasets.levine32(fcs_file("a.fcs", [[1] * 10, [2] * 10], [*names, "individual"]))
    assert list(adata.var.query("is_marker").index) == ["CD4"]
    assert adata.obs[["sample", "gate"]].to_numpy().tolist() == [["1", "Basophils"], ["2", "CD16- NK cells"]]


def test_samusik_from_its_zip(fcs_bytes, publish, tmp_path):
    (tmp_path / "site").mkdir()
    names = ["Time", "BC1", "B220", "Cisplatin", "beadDist", "sample", "event", "label"]
    with ZipFile(tmp_path / "site/samusik.zip", "w") as archive:
        archive.writestr("samusik/Samusik_all_notransform.fcs", fcs_bytes([[2] * 8], names))
        archive.writestr("samusik/Samusik_cell_types.txt", "Basophils\r\nCD4 T cells\r\n")
    publish("SAMUSIK", tmp_path / "site/samusik.zip", checksum=False)
    adata = ch.datasets.samusik()
    assert list(adata.var.query("is_marker").index) == ["B220"]
    assert adata.obs[["sample", "gate"]].to_numpy().tolist() == [["2", "CD4 T cells"]]


def test_gate_names_follow_the_published_label_numbers(data_dir):
    for size, gates in ((13, _public._LEVINE13_GATES), (32, _public._LEVINE32_GATES)):
        lines = (data_dir / f"gated/population_names_Levine_{size}dim.txt").read_text().splitlines()[1:]
        published = [line.split("\t")[1].replace("_", " ").removesuffix(" cells") for line in lines]
        assert [gate.removesuffix(" cells") for gate in gates] == published
