import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from anndata import AnnData

import cytohebb as ch
from cytohebb._graph.memory import peak_bytes
from cytohebb._utils import limits


@pytest.mark.parametrize("tool", [ch.pp.neighbors, ch.tl.rhlc, ch.tl.phenograph])
def test_a_job_that_cannot_fit_is_refused_with_the_estimate(tool, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=8e9))
    adata = AnnData(np.random.default_rng(0).random((200_000, 2), dtype="f4"))
    with pytest.raises(MemoryError, match=r"200,000 cells with k=2000 need about 1\d\.\d GB.*ch\.pp\.sketch"):
        tool(adata, k=2000)
    assert not adata.obsp


@pytest.mark.parametrize("tool", [ch.pp.neighbors, ch.tl.rhlc, ch.tl.phenograph])
def test_the_estimate_is_near_what_is_allocated(tool):
    ch.pp.arcsinh(adata := ch.datasets.marrow_simulated(30_000), cofactor=5)
    tool(adata[:500].copy())
    tracemalloc.start()
    tool(adata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.7 < peak / peak_bytes(*adata.shape, 30, clustering=tool is not ch.pp.neighbors) < 1.1


@pytest.mark.parametrize(
    ("files", "environment"),
    [
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": 1 << 30}, {}),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/b/memory.max": "max",
                "sys/fs/cgroup/a/memory.max": 1 << 30,
            },
            {},
        ),
        (
            {"proc/self/cgroup": "3:cpu:/\n4:memory:/docker/c", "sys/fs/cgroup/memory/memory.limit_in_bytes": 1 << 30},
            {},
        ),
        ({}, {"SLURM_MEM_PER_NODE": "1024"}),
        ({}, {"SLURM_MEM_PER_CPU": "256", "SLURM_CPUS_ON_NODE": "4"}),
    ],
)
def test_the_limit_of_a_container_or_a_job_is_seen(files, environment, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert limits.memory_limit() > 1 << 30
    monkeypatch.delenv("SLURM_MEM_PER_NODE")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert limits.memory_limit() == 1 << 30
