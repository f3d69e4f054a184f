"""The ``cytohebb`` command."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import flowio
import typer
from anndata import AnnData

import cytohebb as ch

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_METHODS: dict[str, Callable[[AnnData], object]] = {"rhlc": ch.tl.rhlc, "phenograph": ch.tl.phenograph}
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


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cytohebb {ch.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Cell populations from mass and flow cytometry."""


@app.command()
def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(help="A folder with one FCS file per manual gate. Default: a simulated bone marrow."),
    ] = None,
    *,
    markers: Annotated[
        list[str] | None,
        typer.Option(
            help="The markers to cluster on: names with commas between them, or a text file with one name a line. "
            "Can be repeated. Default: every marker channel."
        ),
    ] = None,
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
    """Cluster gated FCS files with RHLC and PhenoGraph, and score both against the gates."""
    with _errors_as_messages():
        if folder is not None and cells is not None:
            raise ValueError("--cells sets the size of the simulated marrow. Leave it out when you give a folder.")
        names = [name for value in markers for name in _read_markers(value)] if markers else None
        out = out or _unused_folder(_DEMO_FOLDER)
        with _all_or_nothing(out) as results:
            if folder is None:
                typer.echo("Simulating a bone marrow sample, one FCS file per gate")
                folder = results / "fcs"
                _write_gates(ch.datasets.marrow_simulated(cells or _DEMO_CELLS, noise=0), folder)
            adata = ch.io.read_gated_fcs(folder)
            typer.echo(f"Read {adata.n_obs:,} cells in {adata.obs['gate'].nunique()} gates")
            _cluster(adata, names, cofactor)
            _save_figure(adata, results)
        typer.echo(f"\n{_score_table(adata)}\n\nThe figure is {out / 'fmeasure.png'}, with a PDF beside it.")


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    """Show the errors by which the package refuses its input as one line, without a traceback."""
    try:
        yield
    except (KeyError, OSError, ValueError) as error:
        # str() of a KeyError would put the message in quotes
        typer.echo(f"Error: {error.args[0] if isinstance(error, KeyError) else error}", err=True)
        raise typer.Exit(1) from error


def _read_markers(value: str) -> list[str]:
    """Return the names in one value of --markers."""
    # Path.is_file raises on a list that is too long to be a file name
    if os.path.isfile(value):  # noqa: PTH113
        try:
            names = Path(value).read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"--markers: {value} is not UTF-8 text. Save it as that, one name a line.") from error
    else:
        names = value.split(",")
    names = [name.strip() for name in names if name.strip()]
    if not names:
        raise ValueError(f"--markers: {value!r} names no marker. Name some, or leave the option out to use them all.")
    return names


def _unused_folder(name: str) -> Path:
    candidates = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in candidates if not os.path.lexists(path))


@contextmanager
def _all_or_nothing(out: Path) -> Iterator[Path]:
    """Give a folder to write in, whose content becomes that of ``out`` unless the work fails or is interrupted."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"--out: {out} exists and is not an empty folder. Name a new one, or leave the option out.")
    created = [path for path in (out, *out.parents) if not path.exists()]
    out.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(dir=out, prefix="unfinished-") as scratch:
            yield Path(scratch)
            for path in list(Path(scratch).iterdir()):
                shutil.move(path, out)
    finally:
        for path in created:
            if not any(path.iterdir()):
                path.rmdir()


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
    for name, method in _METHODS.items():
        typer.echo(f"Running {name}")
        method(adata)


def _save_figure(adata: AnnData, folder: Path) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")  # no window is wanted, and there may be no display
    figure = ch.pl.fmeasure(adata, truth="gate", clusters=list(_METHODS)).figure.figure
    figure.savefig(folder / "fmeasure.png", dpi=200)
    figure.savefig(folder / "fmeasure.pdf")
    plt.close(figure)


def _score_table(adata: AnnData) -> str:
    scores = adata.uns["fmeasure"]
    table = scores["summary"][list(_HEADINGS)].rename_axis(None)
    table.loc["all in one cluster"] = {"n_clusters": 1, **scores["baseline"]}
    return table.rename(columns=_HEADINGS).to_string(float_format="{:.3f}".format)
