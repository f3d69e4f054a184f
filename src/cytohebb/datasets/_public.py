"""The gated benchmark sets of Levine et al. (2015) and Samusik et al. (2016), as prepared by Weber and Robinson."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import find_channel
from .._utils import log
from ..io import read_fcs, read_gates
from ._public_download import RemoteFile, fetch


@dataclass(frozen=True)
class Benchmark:
    """A public set, with the published numbers of cells, gated cells, gates and markers."""

    remote: RemoteFile
    counts: tuple[int, int, int, int]
    sample_channel: str | None = None


_WEBER = "https://raw.githubusercontent.com/lmweber"
LEVINE13 = Benchmark(
    RemoteFile(
        f"{_WEBER}/benchmark-data-Levine-13-dim/23b414060396f3f0d9274035e5b7acff1de8634d"
        "/data/Levine_13dim_notransform.fcs",
        "f3764364a55a207aaf7ec86e714458131fbf9f70",
    ),
    counts=(167_044, 81_747, 24, 13),
)
LEVINE32 = Benchmark(
    RemoteFile(
        f"{_WEBER}/benchmark-data-Levine-32-dim/9323796d9b3d5dc5446497d1ef5474fb9ff7497c"
        "/data/Levine_32dim_notransform.fcs",
        "13064813387c7c045fce9fac2d039f803df4519d",
    ),
    counts=(265_627, 104_184, 14, 32),
    sample_channel="individual",
)
SAMUSIK = Benchmark(
    RemoteFile("https://github.com/kevin931/PyCytoData/releases/download/datasets.rev.1/samusik.zip"),
    counts=(841_644, 514_386, 24, 39),
    sample_channel="sample",
)
_SAMUSIK_EVENTS, _SAMUSIK_GATES = "Samusik_all_notransform.fcs", "Samusik_cell_types.txt"

# In the order of their label numbers
_LEVINE13_GATES = (
    *("CD11b- Monocyte", "CD11bhi Monocyte", "CD11bmid Monocyte", "CMP", "Erythroblast", "GMP", "HSC", "Immature B"),
    *("Mature CD38lo B", "Mature CD38mid B", "Mature CD4+ T", "Mature CD8+ T", "Megakaryocyte", "MEP", "MPP"),
    *("Myelocyte", "Naive CD4+ T", "Naive CD8+ T", "NK", "Plasma cell", "Plasmacytoid DC", "Platelet"),
    *("Pre-B I", "Pre-B II"),
)
_LEVINE32_GATES = (
    *("Basophils", "CD16- NK cells", "CD16+ NK cells", "CD34+CD38+CD123- HSPCs", "CD34+CD38+CD123+ HSPCs"),
    *("CD34+CD38lo HSCs", "CD4 T cells", "CD8 T cells", "Mature B cells", "Monocytes", "pDCs", "Plasma B cells"),
    *("Pre B cells", "Pro B cells"),
)


def levine13(path: str | os.PathLike[str] | None = None) -> AnnData:
    """Load Levine_13dim: 167,044 cells of human bone marrow, 13 markers, 24 gates (Levine et al. 2015).

    Parameters
    ----------
    path
        A copy of ``Levine_13dim_notransform.fcs``, or its folder. By default it is downloaded once and cached.

    Returns
    -------
    Raw counts, with ``obs["gate"]`` missing for ungated cells, and the markers flagged in ``var["is_marker"]``.

    Examples
    --------
    >>> adata = ch.datasets.levine13()  # doctest: +SKIP
    >>> ch.pp.arcsinh(adata, cofactor=5)  # doctest: +SKIP
    """
    return _load(LEVINE13, _locate(LEVINE13.remote, path), _LEVINE13_GATES)


def levine32(path: str | os.PathLike[str] | None = None) -> AnnData:
    """Load Levine_32dim: 265,627 cells of human bone marrow, 32 markers, 14 gates (Levine et al. 2015).

    Parameters
    ----------
    path
        A copy of ``Levine_32dim_notransform.fcs``, or its folder. By default it is downloaded once and cached.

    Returns
    -------
    As :func:`~cytohebb.datasets.levine13`, with the donor in ``obs["sample"]``.

    Examples
    --------
    >>> adata = ch.datasets.levine32()  # doctest: +SKIP
    """
    return _load(LEVINE32, _locate(LEVINE32.remote, path), _LEVINE32_GATES)


def samusik(path: str | os.PathLike[str] | None = None) -> AnnData:
    """Load Samusik_all: 841,644 cells of mouse bone marrow, 39 markers, 24 gates (Samusik et al. 2016).

    Parameters
    ----------
    path
        A copy of ``samusik.zip``, its folder, or what it unpacks to. By default it is downloaded once and cached.

    Returns
    -------
    As :func:`~cytohebb.datasets.levine13`, with the mouse in ``obs["sample"]``.

    Examples
    --------
    >>> adata = ch.datasets.samusik()  # doctest: +SKIP
    """
    source = _locate(SAMUSIK.remote, path, unpacked=_SAMUSIK_EVENTS)
    if source.suffix.lower() != ".zip":
        return _load_samusik(source)
    with TemporaryDirectory() as scratch:
        try:
            with ZipFile(source) as archive:
                members = {Path(member).name: member for member in archive.namelist()}
                events, _ = (archive.extract(members[name], scratch) for name in (_SAMUSIK_EVENTS, _SAMUSIK_GATES))
        except (BadZipFile, KeyError) as error:
            raise ValueError(f"{source} is damaged or lacks a file ({error}). Delete it and fetch it again.") from None
        return _load_samusik(Path(events))


def _locate(remote: RemoteFile, path: str | os.PathLike[str] | None, unpacked: str | None = None) -> Path:
    source = fetch(remote) if path is None else Path(path).expanduser()
    if source.is_dir():
        source /= unpacked if unpacked and (source / unpacked).exists() else remote.name
    if not source.is_file():
        raise FileNotFoundError(f"There is no file {source}. Download it from {remote.url}, or leave out path=.")
    if remote.differs_from(source):
        log.warning(f"{source} fails the checksum of {remote.url}. It is damaged, or another version.")
    return source


def _load_samusik(events: Path) -> AnnData:
    lines = events.with_name(_SAMUSIK_GATES).read_text(encoding="utf-8-sig").splitlines()
    return _load(SAMUSIK, events, [line.strip().strip('"') for line in lines if line.strip()])


def _load(benchmark: Benchmark, path: Path, gates: Sequence[str]) -> AnnData:
    # The files hold counts and label numbers as they are meant, whatever gain a converter has left in the keywords.
    adata = read_fcs(path, scale=False)
    read_gates(adata, "label", names=dict(enumerate(gates, start=1)))
    if benchmark.sample_channel:
        numbers = np.take(np.asarray(adata.X), find_channel(adata, benchmark.sample_channel), axis=1)
        adata.obs["sample"] = pd.Categorical(numbers).rename_categories("{:g}".format)
    gate = adata.obs["gate"]
    counts = (adata.n_obs, int(gate.notna().sum()), gate.nunique(), int(adata.var["is_marker"].sum()))
    if counts != benchmark.counts:
        log.warning(
            f"{path.name} has {counts} cells, gated cells, gates and markers, where {benchmark.counts} are published. "
            "Its scores may not be comparable with published ones."
        )
    return adata
