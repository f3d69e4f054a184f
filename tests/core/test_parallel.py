"""Compiled kernels, threads and forks."""

import os
import shutil
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from anndata import AnnData
from threadpoolctl import threadpool_info

import cytohebb as ch
from cytohebb.core.parallel import Workers

ONE_KERNEL = """
import numpy as np
from cytohebb._utils.compute import computing
from cytohebb.core.graph import directed, strengths
with computing(1) as workers:
    assert strengths(directed(np.zeros((2, 3), "i4"), np.ones((2, 3), "f4")), workers).tolist() == [3, 3]
"""
CLUSTERERS = """
import cytohebb as ch
ch.tl.rhlc(adata := ch.datasets.rings())
ch.tl.phenograph(adata)
"""


def logged_by(program, **environment):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_compiling_is_announced(tmp_path):
    assert "Compiling" in logged_by(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))


def test_a_later_process_compiles_nothing():
    # The other workers may be writing the same cache at first.
    assert any("Compiling" not in logged_by(CLUSTERERS) for _ in range(3))


def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    core = tmp_path / "copy_of_core"
    shutil.copytree(Path(ch.__file__).parent / "core", core, ignore=shutil.ignore_patterns("__pycache__"))
    (core / "caller.py").write_text(
        "from .parallel import kernel\nfrom .callee import answer\n@kernel\ndef ask(): return answer()"
    )
    program = "from copy_of_core.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"
    for answer, expected in [(1, "1 0"), (1, "1 1"), (22, "22 0")]:
        (core / "callee.py").write_text(f"from .parallel import inline\n@inline\ndef answer(): return {answer}")
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout.strip() == expected, done.stderr


def test_works_with_nowhere_to_cache():
    # Permissions do not stop root, so numba's own check for a writable folder is made to fail.
    read_only = (
        "from numba.core import caching\n"
        "def refuse(self): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse"
    )
    assert "Compiling" in logged_by(read_only + ONE_KERNEL)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_results_keep_their_order_also_when_tasks_map_tasks(n_threads):
    with Workers(n_threads) as workers:
        assert workers.map(lambda n: workers.map(str, range(n)), range(40)) == [
            [*map(str, range(n))] for n in range(40)
        ]


@pytest.mark.parametrize("failing", ["caller", "helper"])
def test_an_error_in_any_thread_is_raised_and_stops_the_work(failing):
    caller, both, begun = threading.current_thread(), threading.Barrier(2, timeout=60), []

    def task(number):
        begun.append(number)
        if number < 2:
            both.wait()
        if (threading.current_thread() is caller) == (failing == "caller"):
            raise ZeroDivisionError
        time.sleep(0.01)

    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        workers.map(task, range(1000))
    assert len(begun) < 1000


def test_a_helper_that_never_began_keeps_no_array_alive():
    with Workers(2) as workers:
        release, array = threading.Event(), np.zeros(3)
        for _ in range(2):
            workers._pool.submit(release.wait, 60)
        workers.over(lambda start, stop, values: None, 3, array, step=1)
        reference = weakref.ref(array)
        del array
        is_freed = reference() is None
        release.set()
    assert is_freed


FORKS = """
import multiprocessing, cytohebb as ch
def work():
    adata = ch.datasets.rings(400)
    ch.tl.tsne(adata, n_iter=30)
    ch.tl.kmeans(adata, n_clusters=2, n_init=1)
    ch.tl.silhouette(adata, clusters="kmeans")
    return adata.obsm["X_tsne"].tolist()
in_parent = work()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work).get(60) == in_parent
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_tools_give_the_same_after_a_fork():
    subprocess.run([sys.executable, "-c", FORKS], check=True, capture_output=True)


@pytest.mark.parametrize("tool", [ch.tl.rhlc, ch.tl.phenograph])
def test_calls_from_several_threads_agree_and_leave_blas_as_it_was(tool):
    values = np.random.default_rng(0).normal(size=(1500, 5)).astype("f4")

    def labels(_):
        return tuple(tool(AnnData(values), copy=True).obs[tool.__name__])

    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    expected = labels(0)
    with ThreadPoolExecutor(4) as pool:
        before = threads()
        assert set(pool.map(labels, range(12))) == {expected}
        assert threads() == before
