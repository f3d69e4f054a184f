"""``run.json``: what was asked and chosen, and which files are the run's."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ._design import Design

RECORD = "run.json"
_LIBRARIES = ("cytohebb", "anndata", "scanpy", "numpy", "scipy", "pandas", "numba", "igraph", "leidenalg", "flowio")


def _versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


class Record(BaseModel, defer_build=True):
    """What the report tells of a run, and what naming its clusters needs."""

    command: str
    choices: dict[str, str]
    versions: dict[str, str] = Field(default_factory=_versions)
    title: str
    design: Design
    is_sketched: bool
    is_applied: bool  # the clusters are those of an earlier run
    exports: dict[str, str]  # a file that each FCS file came from
    gates: list[str]  # in the order of their numbers in those files
    doubtful_pair: list[str] = []  # the markers with the worst sign of spillover
    written: list[str] = []

    @classmethod
    def read(cls, results: Path) -> Self:
        """Read the record in a folder of results."""
        try:
            return cls.model_validate_json((results / RECORD).read_bytes())
        except (OSError, ValueError) as error:
            raise ValueError(
                f"{results} holds no whole results of a run. Name their folder, or repeat the run."
            ) from error


def earlier_results(out: Path, overwrite: bool, inputs: list[Path]) -> set[Path] | None:
    """List the files that an earlier run wrote to ``out``, which are the only ones that a later one replaces."""
    if not (out / RECORD).is_file():
        return None
    if not overwrite:
        raise ValueError(f"--out: {out} holds the results of an earlier run. Name a new folder, or pass --overwrite.")
    try:
        written = {RECORD, *json.loads((out / RECORD).read_bytes())["written"]}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"--out: {out / RECORD} is not the record of a run. Name a new folder.") from error
    earlier = {path for path in out.rglob("*") if path.is_file() and path.relative_to(out).as_posix() in written}
    if {path.resolve() for path in earlier} & {path.resolve() for path in inputs}:
        raise ValueError(f"--overwrite would replace the input files in {out}. Name another folder for the results.")
    return earlier
