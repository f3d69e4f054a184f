"""The size and speed of the report of a simulated study with 200 samples, 150 populations and 40 markers.

    python benchmarks/report.py [REPORT ...]

Reports that are named are measured in its place. This needs Playwright, and Chromium on the PATH.
"""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData
from common import show
from playwright.sync_api import sync_playwright

import cytohebb as ch

N_SAMPLES, N_POPULATIONS, N_TYPE, N_STATE, N_EVENTS = 200, 150, 28, 12, 2500
# Each is timed until the browser has drawn the next frame.
ACTIONS = {
    "choose": "document.querySelectorAll('#branches button')[turn % study.clusters.length].click()",
    "other marker": "set('x', turn % study.markers.length, 'change')",
    "other colours": "set('coloring', `m${turn % study.markers.length}`, 'change')",
    "name": "set('name', `Population ${turn}`, 'change')",
    "slider": "set('level', study.clusters.length + turn - 4, 'input')",
}
TIMED = """async (turn) => {
  const set = (id, value, event) => Object.assign(byId(id), { value }).dispatchEvent(new Event(event));
  const start = performance.now();
  %s;
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return (performance.now() - start) / 1000;
}"""


def simulate(folder: Path) -> Path:
    """Write and run the study, and return its report."""
    rng = np.random.default_rng(0)
    levels = np.where(rng.random((N_POPULATIONS, N_TYPE + N_STATE)) < 0.3, 200, 3)
    samples = np.repeat(np.arange(N_SAMPLES), N_EVENTS)
    kinds = rng.choice(N_POPULATIONS, len(samples), p=rng.dirichlet(np.full(N_POPULATIONS, 4)))
    values = rng.lognormal(np.log(levels[kinds]), 0.4).astype(np.float32)
    values[(samples % 2 == 1) & (kinds < 30), -1] *= 2
    names = [f"CD{n + 1}" for n in range(N_TYPE)] + [f"IL-{n + 1}" for n in range(N_STATE)]
    var = pd.DataFrame({"channel": [f"Nd{141 + n}Di" for n in range(len(names))], "marker": names}, names)
    events = AnnData(values, var=var)
    events.obs["sample"] = pd.Categorical(samples)
    ch.io.write_fcs(events, folder / "study", obs=[])
    numbers = np.arange(N_SAMPLES)
    sheet = {"file": numbers, "condition": np.where(numbers % 2, "ill", "control"), "batch": numbers // 50}
    pd.DataFrame(sheet).to_csv(folder / "samples.csv", index=False)
    ch.workflow.run(folder / "study", samples=folder / "samples.csv", out=folder / "results")
    return folder / "results" / "report.html"


def measure(report: Path) -> dict[str, float]:
    """Return the size, the seconds to open, and the median seconds of each action."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1440, "height": 1000})
        start = time.perf_counter()
        page.goto(report.resolve().as_uri() + "#explore")
        page.wait_for_selector(".ready")
        row = {"MB": report.stat().st_size / 1e6, "open": time.perf_counter() - start}
        row["clusters"] = page.evaluate("() => study.clusters.length")
        for name, action in ACTIONS.items():
            timed = TIMED.replace("%s", action)
            row[name] = np.median([page.evaluate(timed, turn) for turn in range(1, 10)])
    return row


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        reports = [Path(name) for name in sys.argv[1:]] or [simulate(Path(scratch))]
        show("The report", pd.DataFrame({report.parent.name: measure(report) for report in reports}).T)
