"""Take a simulated cohort through ``cytohebb run``, and print the time, the peak memory and the accuracy.

    python benchmarks/cohort.py [--files 50] [--events 1000000] [--workers 2]

It needs about 120 bytes of temporary disk for each event, and deletes them. With --workers, the files go to a local
Dask cluster. Memory is the greatest sum over the command and the workers, looked at 20 times a second.
"""

import argparse
import contextlib
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from common import in_own_process, show

import cytohebb as ch


def simulate(folder: Path, n_files: int, n_events: int) -> None:
    """Write one simulated marrow a file, and their gates beside them."""
    for number in range(n_files):
        adata = ch.datasets.marrow_simulated(n_events, random_state=number)
        adata.obs["sample"] = pd.Categorical.from_codes(np.zeros(n_events, np.int8), [f"s{number}"])
        ch.io.write_fcs(adata, folder, obs=[])
        np.save(folder / f"s{number}.npy", adata.obs["gate"].cat.codes)


def run_watched(command: list[str | Path]) -> dict[str, float]:
    """Run a command, and measure all the processes that this one has started."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
            time.sleep(0.05)
    if process.returncode:
        sys.exit("The command failed.")
    return {"seconds": time.perf_counter() - start, "peak MB": peak / 1e6}


def accuracy(folder: Path, results: Path) -> dict[str, float]:
    """Score the written files against the simulated gates."""
    counts, n_events = pd.DataFrame(), 0
    for path in (results / "fcs").glob("*.fcs"):
        labels = ch.io.read_fcs(path)[:, "rhlc"].X.ravel().astype(int)
        pairs = pd.DataFrame({"gate": np.load(folder / f"{path.stem}.npy"), "label": labels}).value_counts()
        counts, n_events = counts.add(pairs.unstack(), fill_value=0), n_events + len(labels)
    counts = counts.reindex(columns=counts.columns.union([-1])).fillna(0)
    gated = counts.drop(-1)
    best = (2 * gated / np.add.outer(gated.sum(axis=1).to_numpy(), gated.sum().to_numpy())).drop(columns=-1).max(axis=1)
    return {"events written": n_events, "unweighted F": best.mean(), "unassigned": counts[-1].sum() / n_events}


def main() -> None:
    """Run and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=50)
    parser.add_argument("--events", type=int, default=1_000_000, help="in each file")
    parser.add_argument("--workers", type=int, nargs="+", default=[0], help="a run for each number; 0 is without Dask")
    options = parser.parse_args()
    with TemporaryDirectory() as study:
        in_own_process(simulate, Path(study), options.files, options.events)
        for n_workers in options.workers:
            with contextlib.ExitStack() as stack:
                results = Path(stack.enter_context(TemporaryDirectory()))
                command: list[str | Path] = [
                    sys.executable,
                    "-m",
                    "cytohebb",
                    "run",
                    study,
                    "--out",
                    results,
                    "--sketch",
                ]
                if n_workers:
                    from distributed import LocalCluster

                    cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, dashboard_address=None)
                    command += ["--scheduler", stack.enter_context(cluster).scheduler_address]
                figures = run_watched(command) | accuracy(Path(study), results)
            show(f"{n_workers} Dask workers", pd.DataFrame([figures]))


if __name__ == "__main__":
    main()
