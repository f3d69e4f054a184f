"""What a run is asked. The command's options and the keys of its TOML file come from these declarations."""

import os
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from ..core.rhlc.hierarchy import MAX_RESOLUTION
from ..io._paths import PathLike
from ..pp._cuts import NAMES, read_asked
from ._privacy import discreet_path

# Clustering this many at once takes about 6 GB.
MANY_EVENTS = 3_000_000
_Path = Annotated[Path, AfterValidator(Path.expanduser)]
_PATHS = ("folder", "out", "samples", "panel", "spillover", "barcodes", "gates", "cell_types")
# These change no result, and belong to one call or one machine.
_NOT_REPEATED = {"out", "overwrite", "scheduler", "threads"}


def option_of(name: str) -> str:
    """Return a setting's name in the command."""
    return "FOLDER" if name == "folder" else f"--{name.replace('_', '-')}"


def _says(description: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class StudySettings(BaseModel):
    """The settings that say what the files are and what to compare. :func:`apply` takes these alone."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    folder: _Path = Field(description="A folder of FCS files: one per sample, or one per manual gate.")
    out: _Path = Field(description="A new or empty folder for the results.")
    samples: _Path | None = _says("A sample sheet (CSV, TSV or xlsx) with a row per file.")
    panel: _Path | None = _says(
        "A table of channel, marker, class and cofactor, as from CATALYST or cytohebb info --out."
    )
    gates: str | None = _says("Manual gates to compare with: a FlowJo workspace, Gating-ML, a table or a channel.")
    condition: str | None = _says("The sheet's column to compare by. Default: 'condition', 'group' or 'treatment'.")
    reference: str | None = _says("The condition to compare the others with. Default: a control, or else the first.")
    paired: str | None = _says("The sheet's column of replicates. Default: 'donor', 'patient', 'mouse' or the like.")
    covariates: str | None = _says("What else to adjust the tests for, beside the batch, as in 'sex + age'.")
    trend: Literal["linear", "rank"] | None = _says("Take the condition as a number, by its units or by its steps.")
    batch: str | None = _says("The sheet's column with the batches. Default: 'batch', if there is one.")
    correct_batches: bool = _says("Align the batches, if the sheet has any.", True)
    anchors: str | None = _says(
        "The sheet's yes/no column that marks each batch's reference sample. Default: 'anchor' or 'reference'."
    )
    layout: Literal["samples", "gates"] | None = _says(
        "What each file is. Default: found from the sheet and the files."
    )
    rename: dict[str, str] = _says("OLD=NEW renames a marker. Can be repeated.", {})
    common_channels: bool = _says("If the panels differ, read the channels that all files have.", False)
    spillover: _Path | None = _says("A spillover matrix (CSV) to use in place of the files'.")
    compensate: bool = _says("Compensate flow data that have a spillover matrix.", True)
    barcodes: _Path | None = _says("A key of barcodes by masses, by which each file is split into its samples.")
    debarcode: bool = _says("Split the files by barcodes, if there is a key, or the applied run had one.", True)
    cells_per_sample: int | None = _says("Use at most this many random cells of each sample. Default: all.", ge=1)
    sketch: bool | None = _says(
        "Hold only a sketch of each file, and label all events a few files at a time. A rerun resumes. "
        f"Default: above {MANY_EVENTS:,} events."
    )
    sketch_cells: int | None = _says("The cells to sketch of each file. Default: up to 500,000 in all.", ge=1)
    scheduler: str | None = _says("The address of a Dask scheduler, whose workers then sketch and label the files.")
    threads: int | None = _says("The threads to compute with. Default: all cores.", ge=1, le=1024)
    seed: int = _says("The same seed gives the same result.", 0, ge=0, lt=2**31)
    keep_keywords: bool = _says("Keep all keywords and the files' paths in the results. They may name people.", False)
    overwrite: bool = _says("Replace the results of an earlier run in --out.", False)

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ValueError(self._in_words(error.errors()[0])) from None

    @classmethod
    def _in_words(cls, error: Any) -> str:
        if error["type"] == "value_error":
            return str(error["ctx"]["error"])
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            return f"There is no setting {name!r} here. Choose among {list(cls.model_fields)}."
        if error["type"] == "missing":
            return f"{option_of(name)} is missing. {cls.model_fields[name].description}"
        return f"{option_of(name)} cannot be {error['input']!r}. {error['msg']}."

    @field_validator("gates", "reference", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, os.PathLike | int | float) else value

    @model_validator(mode="before")
    @classmethod
    def _imply_sketch(cls, given: dict[str, Any]) -> dict[str, Any]:
        is_implied = given.get("sketch") is None and (given.get("sketch_cells") or given.get("scheduler"))
        return given | {"sketch": True} if is_implied else given

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        needs = {"spillover": "compensate", "barcodes": "debarcode", "cofactor": "transform"}
        needs |= {"anchors": "correct_batches", "keep_gate": "clean", "cuts": "clean"}
        for name, step in (needs | {"sketch_cells": "sketch", "scheduler": "sketch"}).items():
            if getattr(self, name, None) not in (None, {}) and not getattr(self, step):
                raise ValueError(
                    f"{option_of(name)} has no effect with {option_of(f'no_{step}')}. Leave out one of them."
                )
        if self.sketch and (self.cells_per_sample or self.layout == "gates"):
            raise ValueError(
                "--sketch takes all events of one file per sample. Leave out --cells-per-sample and --layout."
            )
        if self.layout == "gates" and self.barcodes is not None:
            raise ValueError("--barcodes splits files into samples, and --layout gates takes them for gates. Drop one.")
        if self.layout == "gates" and self.gates is not None:
            raise ValueError("--gates would replace the gates that --layout gates takes from the files. Leave out one.")
        return self

    @classmethod
    def read(cls, path: PathLike, **overrides: Any) -> Self:
        """Read a TOML file, whose paths count from its own folder. ``overrides`` take the place of its values."""
        path = Path(path).expanduser()
        try:
            stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise ValueError(
                f"--config: {path} is not TOML in UTF-8 ({error}). Write lines such as seed = 1."
            ) from None
        settings = {name.replace("-", "_").lower(): value for name, value in stored.items()}
        for name in _PATHS:
            if name not in overrides and _is_path(name, settings.get(name)):
                settings[name] = _locate(name, settings[name], path, overrides.get("folder", settings.get("folder")))
        return cls(**settings | overrides)

    def write(self, path: PathLike, *, seen_from: PathLike | None = None) -> None:
        """Write a TOML file that repeats the run. Its paths count from its folder, or from ``seen_from``."""
        import tomli_w

        settings = self._plain(Path(path).parent if seen_from is None else Path(seen_from))
        text = tomli_w.dumps({name: value for name, value in settings.items() if name not in _NOT_REPEATED})
        Path(path).write_text(text, encoding="utf-8")

    def command(self, *start: str) -> str:
        """Spell out the command that repeats the run from the working folder."""
        settings = self._plain(Path())
        words = ["cytohebb", *start, settings.pop("folder")]
        for name, value in settings.items():
            is_default = value == type(self).model_fields[name].default and name not in ("method", "seed")
            if is_default or name in ("overwrite", "scheduler"):
                continue
            if isinstance(value, bool):
                words.append(option_of(name if value else f"no_{name}"))
            else:
                if isinstance(value, dict):
                    value = [f"{key}={'off' if each is False else each}" for key, each in value.items()]
                values = value if isinstance(value, list) else [value]
                words += [word for each in values for word in (option_of(name), str(each))]
        return shlex.join(words)

    def _plain(self, start: Path) -> dict[str, Any]:
        settings = self.model_dump(mode="json", exclude_none=True)
        return settings | {
            name: discreet_path(Path(settings[name]), start) for name in _PATHS if _is_path(name, settings.get(name))
        }


def _locate(name: str, text: str, config: Path, folder: PathLike | None) -> str:
    """Find a path of a TOML file. A bare name, as `discreet_path` may leave, can also be in the study's folder."""
    places = [config.resolve().parent / Path(text).expanduser()]
    if name != "folder" and folder is not None and Path(text).name == text:
        places += [Path(folder, text), Path(folder).parent / text]
    found = places[0] if name == "out" else next((place for place in places if place.exists()), None)
    if found is None:
        raise ValueError(
            f"{config} names {text!r}, which is not found from its folder. Give the path as {option_of(name)}."
        )
    return os.path.normpath(found)


def _is_path(name: str, value: Any) -> bool:
    """Gates may also be a channel, whose name has no suffix of letters."""
    return isinstance(value, str) and (name != "gates" or Path(value).suffix[1:].isalpha() or os.path.isfile(value))  # noqa: PTH113


class Settings(StudySettings):
    """All that a run is asked. Each setting is an option of ``cytohebb run`` and a key of its TOML file.

    :doc:`/command-line` describes them. A bad value raises ``ValueError``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> settings = ch.workflow.Settings(folder="study", out="results", markers=["CD3", "CD19"], seed=1)
    >>> settings.write("settings.toml")
    >>> ch.workflow.Settings.read("settings.toml", folder="another", out="again").markers
    ['CD3', 'CD19']
    """

    markers: list[str] | None = _says(
        "The markers to cluster on: names with commas between them, or a text file with one name a line. "
        "Can be repeated. Default: the type markers.",
        min_length=1,
    )
    method: Literal["rhlc", "phenograph"] = _says("How to cluster.", "rhlc")
    resolution: float = _says("Higher values give more clusters. For rhlc, at most 2.", 1.0, gt=0)
    cofactor: float | None = _says(
        "The arcsinh cofactor. Default: 5 for mass cytometry, one per channel for flow.", gt=0
    )
    transform: bool = _says("Apply arcsinh, unless the values look transformed already.", True)
    normalize_beads: bool = _says("Correct the drift of mass cytometry files that have beads.", True)
    clean: bool = _says("Leave out disturbed stretches of time, beads, debris, doublets and dead cells.", True)
    cuts: dict[str, StrictBool | float] = _says(
        f"NAME=THRESHOLD sets a cleaning cut, and NAME=off drops it. Can be repeated. Names: {', '.join(NAMES)}.",
        {},
    )
    cell_types: _Path | None = _says("A table of populations by markers, to suggest names from. Default: the lineages.")
    keep_gate: str | None = _says("Clean by this one of --gates: keep only its events.")

    @field_validator("markers", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value

    @field_validator("cuts", mode="before")
    @classmethod
    def _check_cuts(cls, value: Any) -> Any:
        try:
            asked = read_asked(value, "--cuts")
        except KeyError as error:
            raise ValueError(error.args[0]) from None
        return {name: False if asked[name] is None else asked[name] for name in value or () if name in asked}

    @model_validator(mode="after")
    def _check_fitting(self) -> Self:
        if self.keep_gate is not None and self.cuts:
            raise ValueError("--keep-gate takes the place of all cuts. Leave out it or --cuts.")
        if self.keep_gate is not None and self.gates is None:
            raise ValueError("--keep-gate names one of the gates of --gates. Give that too.")
        if self.method == "rhlc" and self.resolution > MAX_RESOLUTION:
            raise ValueError(f"--resolution: RHLC's hierarchy ends at resolution {MAX_RESOLUTION:g}. Give a lower one.")
        return self
