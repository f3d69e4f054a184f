"""Time the commands ``run``, ``name`` and ``apply``, and compare the frequencies of the last with those of the first.

    python benchmarks/pipeline.py FOLDER ...

Each is a new process. A simulated study of 500 small files follows, with and without a sketch.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import show

import cytohebb as ch

N_SMALL_FILES, N_SMALL_EVENTS = 500, 600


def seconds(*words: str | Path) -> float:
    """Run a command."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cytohebb", *words], check=True, capture_output=True)
    return time.perf_counter() - start


def measure(folder: Path, *options: str) -> dict[str, float]:
    """Run, apply to the same files, and name the first two clusters."""
    with TemporaryDirectory() as scratch:
        out, more, names = (Path(scratch, name) for name in ("out", "more", "names.csv"))
        row = {"events": sum(each.n_events for each in ch.io.read_fcs_info(folder))}
        times = {"run": seconds("run", folder, "--out", out, *options)}
        times["apply"] = seconds("apply", out, folder, "--out", more, *options)
        first, again = (pd.read_csv(each / "frequencies.csv", index_col=0) for each in (out, more))
        names.write_text("cluster,name\n0,merged\n1,merged\n")
        times["name"] = seconds("name", out, names)
    return row | times | {"largest difference": first.sub(again, fill_value=0).abs().max(axis=None)}


if __name__ == "__main__":
    rows = {Path(folder).name: measure(Path(folder)) for folder in sys.argv[1:]}
    with TemporaryDirectory() as study:
        events = ch.datasets.marrow_simulated(N_SMALL_FILES * N_SMALL_EVENTS)
        events.obs["sample"] = pd.Categorical(np.arange(events.n_obs) % N_SMALL_FILES)
        ch.io.write_fcs(events, study, obs=[])
        rows |= {f"small files, {flow}": measure(Path(study), flow) for flow in ("--no-sketch", "--sketch")}
    show("Seconds", pd.DataFrame(rows).T)
