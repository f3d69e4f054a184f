"""``cytohebb demo``: both methods against manual gates, and a simulated study through to its report."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Annotated

import flowio
import typer
from anndata import AnnData

import cytohebb as ch

from .._utils.folders import all_or_nothing
from .._utils.layers import obs_of
from ._errors import errors_as_messages
from ._options import Markers, read_markers

METHODS: dict[str, Callable[..., object]] = {"rhlc": ch.tl.rhlc, "phenograph": ch.tl.phenograph}
_HEADINGS = {
    "n_clusters": "clusters",
    "unweighted_f": "unweighted F",
    "weighted_f": "weighted F",
    "matched_f": "matched F",
    "nmi": "NMI",
    "ari": "ARI",
}
_DEMO_FOLDER = "cytohebb-demo"
_DEMO_CELLS = 30_000


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(help="A folder with one FCS file per manual gate. Default: a simulated bone marrow."),
    ] = None,
    *,
    markers: Markers = None,
    cofactor: Annotated[
        float, typer.Option(help="The arcsinh cofactor: 5 suits mass cytometry, and about 150 flow.")
    ] = 5,
    cells: Annotated[
        int | None, typer.Option(min=1_000, help=f"The size of the simulated marrow. Default: {_DEMO_CELLS}.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help=f"A new or empty folder for the results. Default: {_DEMO_FOLDER}, numbered if it exists."),
    ] = None,
) -> None:
    """Score RHLC and PhenoGraph against gated FCS files. With no folder, also analyse a simulated study."""
    with errors_as_messages():
        if folder is not None and cells is not None:
            raise ValueError("--cells sets the size of the simulated marrow. Leave it out when you give a folder.")
        names, is_simulated = read_markers(markers), folder is None
        out = out or _unused_folder(_DEMO_FOLDER)
        with all_or_nothing(out, typer.echo) as results:
            if folder is None:
                typer.echo("Simulating a bone marrow sample, one FCS file per gate")
                folder = results / "fcs"
                _write_gates(ch.datasets.marrow_simulated(cells or _DEMO_CELLS, noise=0), folder)
            adata = ch.io.read_gated_fcs(folder)
            typer.echo(f"Read {adata.n_obs:,} cells in {adata.obs['gate'].nunique()} gates")
            _cluster(adata, names, cofactor)
            _save_figure(adata, results)
            if is_simulated:
                write_study(results / "study", cells or _DEMO_CELLS)
        typer.echo(f"\n{_score_table(adata)}\n\nThe figure is {out / 'fmeasure.png'}, with a PDF beside it.")
        if is_simulated:
            typer.echo("\nA simulated study on two days, in which a treatment raises NK cells, and pS6 in B cells:")
            ch.workflow.run(out / "study", out=out / "results", samples=out / "study" / "samples.csv", say=typer.echo)
            typer.echo(f"\nThe study's report is {out / 'results' / 'report.html'}. Open it in a browser.")


def write_study(study: Path, n_cells: int) -> None:
    """Write a simulated study as FCS files, with its sheet among them."""
    events = ch.datasets.study_simulated(n_cells)
    ch.io.write_fcs(events, study, obs=[])
    sheet = obs_of(events)[["sample", "donor", "condition", "batch"]].drop_duplicates()
    ch.io.write_csv(sheet.rename(columns={"sample": "file"}).set_index("file"), study / "samples.csv")


def _unused_folder(name: str) -> Path:
    candidates = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in candidates if not os.path.lexists(path))


def _write_gates(adata: AnnData, folder: Path) -> None:
    """Write one FCS file per gate, as gating software exports them from one acquisition."""
    folder.mkdir()
    channels, markers = list(adata.var["channel"]), list(adata.var["marker"])
    for gate in adata.obs["gate"].unique():
        values = adata[adata.obs["gate"] == gate].X
        with (folder / f"simulated_marrow_{gate}.fcs").open("wb") as file:
            flowio.create_fcs(file, values.ravel(), channels, markers, {"fil": "simulated_marrow.fcs"})


def _cluster(adata: AnnData, markers: list[str] | None, cofactor: float) -> None:
    ch.pp.arcsinh(adata, cofactor=cofactor, markers=markers)
    ch.pp.neighbors(adata, markers=markers)
    used = adata.uns["neighbors"]["params"]["markers"]
    typer.echo(f"Found neighbours on arcsinh(x / {cofactor:g}) of {len(used)} markers: {', '.join(used)}")
    for name, method in METHODS.items():
        typer.echo(f"Running {name}")
        method(adata)


def _save_figure(adata: AnnData, folder: Path) -> None:
    import matplotlib.pyplot as plt

    figure = ch.pl.fmeasure(adata, truth="gate", clusters=list(METHODS)).figure.figure
    figure.savefig(folder / "fmeasure.png", dpi=200)
    figure.savefig(folder / "fmeasure.pdf")
    plt.close(figure)


def _score_table(adata: AnnData) -> str:
    scores = adata.uns["fmeasure"]
    table = scores["summary"][list(_HEADINGS)].rename_axis(None)
    table.loc["all in one cluster"] = {"n_clusters": 1, **scores["baseline"]}
    return table.rename(columns=_HEADINGS).to_string(float_format="{:.3f}".format)
