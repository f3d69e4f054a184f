"""``cytohebb run``, ``name`` and ``apply``. Their options come from the settings' declarations."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import workflow
from ..workflow._settings import Settings, StudySettings, option_of
from ._errors import errors_as_messages
from ._options import read_cuts, read_markers, read_renames

# These are typed once for each entry.
_PARSERS: dict[str, Callable[[list[str]], Any]] = {"markers": read_markers, "rename": read_renames, "cuts": read_cuts}

Results = Annotated[Path, typer.Argument(help="The folder of an earlier run's results.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings, such as a run's own. Options overrule it.")]


def _with_options[C: Callable[..., None]](settings: type[StudySettings], *names: str) -> Callable[[C], C]:
    """Give a command these settings, or all, in place of its ``**options``."""

    def decorate(command: C) -> C:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name in names or settings.model_fields:
            field = settings.model_fields[name]
            kind: Any = (
                list[str]
                if name in _PARSERS
                else Path
                if name in ("samples", "panel", "spillover", "barcodes", "cell_types")
                else field.annotation
            )
            default = None if field.is_required() or name in _PARSERS else field.default
            metavar = "<str>" if name in _PARSERS else None
            if name == "folder":
                info = typer.Argument(help=field.description)
            else:
                info = typer.Option(*[option_of(name)] * (default is False), help=field.description, metavar=metavar)
            annotation = Annotated[kind | None, info]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _typed(context: typer.Context, options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that the user typed."""
    sources = {name: context.get_parameter_source(name) for name in options}
    typed = [name for name, source in sources.items() if source is not None and source.name == "COMMANDLINE"]
    return {name: _PARSERS[name](options[name]) if name in _PARSERS else options[name] for name in typed}


def _point_to(out: Path) -> None:
    typer.echo(f"\nThe results are in {out}. Start with {out / 'report.html'}")


@_with_options(Settings)
def run(context: typer.Context, config: Config = None, **options: Any) -> None:
    """Take a folder of FCS files to clusters, tables, labelled FCS files and a report."""
    with errors_as_messages():
        typed = _typed(context, options)
        settings = Settings(**typed) if config is None else Settings.read(config, **typed)
        workflow.run(settings, say=typer.echo)
    _point_to(settings.out)


@_with_options(StudySettings, "keep_keywords", "scheduler", "threads")
def name(
    results: Results,
    names: Annotated[Path, typer.Argument(help="A table with the columns cluster and name, such as its names.csv.")],
    **options: Any,
) -> None:
    """Name, merge or discard a run's clusters, and rewrite its results.

    Clusters with one name are merged. The name "discard" takes a cluster out of all totals and plots.
    """
    with errors_as_messages():
        workflow.name(results, names, say=typer.echo, **options)
    _point_to(results)


@_with_options(StudySettings)
def apply(context: typer.Context, results: Results, config: Config = None, **options: Any) -> None:
    """Give new files the populations of an earlier run, and say how well they fit."""
    with errors_as_messages():
        typed = _typed(context, options)
        settings = StudySettings(**typed) if config is None else StudySettings.read(config, **typed)
        workflow.apply(results, say=typer.echo, **settings.model_dump(exclude_unset=True))
    _point_to(settings.out)
