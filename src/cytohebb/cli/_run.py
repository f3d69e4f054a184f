"""``cytohebb run``: its options, and what can be checked before any file is read."""

import json
import math
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import cytohebb as ch

from ._errors import errors_as_messages
from ._options import Markers, read_markers
from ._output import all_or_nothing, results_in
from ._settings import MANY_EVENTS, Settings
from ._study import analyse

_RECORD = "run.json"


class Method(StrEnum):
    """The clustering methods."""

    rhlc = "rhlc"
    phenograph = "phenograph"


class Layout(StrEnum):
    """What a file of the folder can be."""

    samples = "samples"
    gates = "gates"


def run(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A folder of FCS files: one per sample, or one per manual gate.")],
    *,
    out: Annotated[Path, Option(help="A new or empty folder for the results.")],
    samples: Annotated[Path | None, Option(help="A sample sheet (CSV, TSV or xlsx) with a row per file.")] = None,
    markers: Markers = None,
    method: Annotated[Method, Option(help="How to cluster.")] = Method.rhlc,
    resolution: Annotated[float, Option(help="Higher values give more clusters. For rhlc, at most 2.")] = 1.0,
    gates: Annotated[
        str | None,
        Option(help="Manual gates to compare with: a FlowJo workspace, Gating-ML, a table of labels or a channel."),
    ] = None,
    cofactor: Annotated[
        float | None, Option(help="The arcsinh cofactor. Default: 5 for mass cytometry, one per channel for flow.")
    ] = None,
    cells_per_sample: Annotated[
        int | None, Option(min=1, help="Use at most this many random cells of each sample. Default: all.")
    ] = None,
    sketch: Annotated[
        bool | None,
        Option(
            help="Cluster a sketch of each file, then label all events a file at a time. A rerun resumes. "
            f"Default: above {MANY_EVENTS:,} events."
        ),
    ] = None,
    sketch_cells: Annotated[
        int | None, Option(min=1, help="The cells to sketch of each file. Default: up to 500,000 in all.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask scheduler, whose workers then sketch and label the files.")
    ] = None,
    condition: Annotated[
        str | None, Option(help="The sheet's column to compare abundances by. Default: 'condition', if there is one.")
    ] = None,
    reference: Annotated[
        str | None, Option(help="The condition to compare the others with. Default: that of the first file.")
    ] = None,
    paired: Annotated[str | None, Option(help="The sheet's column that pairs the samples, such as the donor.")] = None,
    batch: Annotated[
        str | None, Option(help="The sheet's column with the batches. Default: 'batch', if there is one.")
    ] = None,
    layout: Annotated[Layout | None, Option(help="What each file is. Default: found from the files.")] = None,
    rename: Annotated[list[str] | None, Option(help="OLD=NEW renames a marker. Can be repeated.")] = None,
    common_channels: Annotated[
        bool, Option("--common-channels", help="If the panels differ, read the channels that all files have.")
    ] = False,
    spillover: Annotated[Path | None, Option(help="A spillover matrix (CSV) to use in place of the files'.")] = None,
    compensate: Annotated[bool, Option(help="Compensate flow data that have a spillover matrix.")] = True,
    transform: Annotated[bool, Option(help="Apply arcsinh. Decline for files that are transformed already.")] = True,
    clean: Annotated[bool, Option(help="Leave out beads, debris, doublets and dead cells.")] = True,
    keep_gate: Annotated[str | None, Option(help="Clean by this one of --gates: keep only its events.")] = None,
    threads: Annotated[int | None, Option(min=1, help="Default: all cores.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the results of an earlier run in --out.")] = False,
) -> None:
    """Take a folder of FCS files to clusters, tables, labelled FCS files and a report."""
    with errors_as_messages():
        settings = Settings(
            folder=folder,
            samples=samples,
            markers=read_markers(markers),
            method=method.value,
            resolution=resolution,
            gates=gates,
            cofactor=cofactor,
            cells_per_sample=cells_per_sample,
            sketch=True if sketch is None and (sketch_cells or scheduler) else sketch,
            sketch_cells=sketch_cells,
            scheduler=scheduler,
            condition=condition,
            reference=reference,
            paired=paired,
            batch=batch,
            layout=layout and layout.value,
            reading={"rename": _renames(rename or []), "channels": "common" if common_channels else "same"},
            spillover=spillover,
            compensate=compensate,
            transform=transform,
            clean=clean,
            keep_gate=keep_gate,
            threads=threads,
            seed=seed,
            command=_command_line(context),
        )
        _check(settings)
        infos = ch.io.read_fcs_info(folder)
        with all_or_nothing(out, _earlier_results(out, overwrite, infos)) as results:
            record = analyse(settings, infos, results)
            written = [path.as_posix() for path in results_in(results) if path != Path(_RECORD)]
            text = json.dumps(record | {"written": written}, indent=2)
            (results / _RECORD).write_text(text + "\n", encoding="utf-8")
        typer.echo(f"\nThe results are in {out}. Start with {out / 'report.html'}")


def _renames(pairs: list[str]) -> dict[str, str]:
    if bad := [pair for pair in pairs if not all(pair.partition("="))]:
        raise ValueError(f"--rename takes OLD=NEW, as in CD-3=CD3, not {bad[0]!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


def _check(settings: Settings) -> None:
    for name, value in (("resolution", settings.resolution), ("cofactor", settings.cofactor)):
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"--{name} must be a number above 0, not {value:g}.")
    for name, path in (("samples", settings.samples), ("spillover", settings.spillover)):
        if path is not None and not path.is_file():
            raise ValueError(f"--{name}: there is no file {path}.")
    for name, given, step, wanted in (
        ("spillover", settings.spillover, "compensate", settings.compensate),
        ("cofactor", settings.cofactor, "transform", settings.transform),
        ("keep-gate", settings.keep_gate, "clean", settings.clean),
        ("sketch-cells", settings.sketch_cells, "sketch", settings.sketch),
        ("scheduler", settings.scheduler, "sketch", settings.sketch),
    ):
        if given is not None and not wanted:
            raise ValueError(f"--{name} has no effect with --no-{step}. Leave out one of them.")
    if settings.sketch and (settings.cells_per_sample or settings.layout == "gates"):
        raise ValueError("--sketch takes all events of one file per sample. Leave out --cells-per-sample and --layout.")
    if settings.keep_gate is not None and settings.gates is None:
        raise ValueError("--keep-gate names one of the gates of --gates. Give that too.")


def _earlier_results(out: Path, overwrite: bool, infos: list[Any]) -> list[Path] | None:
    """List the files that an earlier run wrote to ``out``, which are the only ones that --overwrite replaces."""
    if not (out / _RECORD).is_file():
        return None
    if not overwrite:
        raise ValueError(f"--out: {out} holds the results of an earlier run. Name a new folder, or pass --overwrite.")
    try:
        written = {_RECORD, *json.loads((out / _RECORD).read_bytes())["written"]}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"--out: {out / _RECORD} is not the record of a run. Name a new folder.") from error
    earlier = [path for path in out.rglob("*") if path.is_file() and path.relative_to(out).as_posix() in written]
    if {path.resolve() for path in earlier} & {each.path.resolve() for each in infos}:
        raise ValueError(f"--overwrite would replace the input files in {out}. Name another folder for the results.")
    return earlier


def _command_line(context: typer.Context) -> str:
    """Spell out the command that repeats this run."""
    words = ["cytohebb", "run", str(context.params["folder"])]
    for option in context.command.params[1:]:
        value = context.params[str(option.name)]
        if option.name == "overwrite" or (value == option.default and option.name not in ("method", "seed")):
            continue
        if isinstance(value, bool):
            words += option.opts if value else option.secondary_opts
        elif value is not None:
            values = value if isinstance(value, list | tuple) else [value]
            words += [word for each in values for word in (option.opts[0], str(each))]
    return shlex.join(words)
