"""Filling in the report's template."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import pandas as pd

from ..pl._style import group_colors
from ..workflow import Results
from ..workflow._exploring import exploration
from ..workflow._findings import FDR, find
from ._figures import draw_all

_SCRIPTS = ("study", "names", "tree", "figures", "biaxial", "overview", "samples", "table", "main")


def write_report(results: Results, folder: Path) -> None:
    """Write ``report.html``, which needs no other file."""
    import jinja2

    cells, tally, record, model = results.kept, results.tally, results.record, results.model
    joined = None
    if "separation" in cells.uns:
        pairs = cells.uns["separation"]["pairs"]
        joined = pairs[pairs["verdict"].isin(["continuum", "unclear"])].sort_values(["verdict", "depth"])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    scripts = _scripts()
    page = environment.get_template("report.html.jinja").render(
        run=record,
        fitted=model.fitted,
        params=results.cells.uns[model.fitted.method]["params"],
        n_cells=cells.n_obs,
        n_clustered=results.cells.n_obs,
        n_counted=tally.obs["sketch_weight"].sum(),
        n_samples=tally.obs["sample"].nunique(),
        findings=find(results),
        study=exploration(results),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
        files=_files(results),
        fit=results.tables.get("fit"),
        clusters=results.tables.get("populations", results.tables["clusters"]),
        colors=group_colors(results.cells, results.key),
        images=draw_all(results),
        **{name: results.tables.get(f"differential_{name}") for name in ("abundance", "tree", "state")},
        fdr=FDR,
        joined=joined,
        is_corrected="batches" in cells.uns,
        dominated=results.dominated,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _scripts() -> list[str]:
    """Return Plotly's script and ours, which are the only ones that the page may run."""
    from plotly.offline import get_plotlyjs

    own = (files(__package__).joinpath("script", f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    return [get_plotlyjs(), "\n".join(['"use strict";', *own])]


def _files(results: Results) -> pd.DataFrame:
    """Return what became of each file's events."""
    entry = results.tally.uns["cohort"]
    table = entry["files"].loc[:, entry["files"].any()].reset_index()
    samples = {
        file: ", ".join(map(str, rows["sample"])) for file, rows in entry["sheet"].groupby("file", observed=True)
    }
    table.insert(1, "sample", list(map(samples.get, table["file"])))
    if results.record.is_sketched:
        table["in the sketch"] = (
            results.cells.obs["file"].value_counts().reindex(table["file"], fill_value=0).to_numpy()
        )
    return table
