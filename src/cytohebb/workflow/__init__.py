"""The command's pipeline, from Python: run a study, name its clusters, and give new files the same populations."""

from ._model import Model
from ._naming import name
from ._results import Results
from ._run import apply, run
from ._settings import Settings

__all__ = ["Model", "Results", "Settings", "apply", "name", "run"]
