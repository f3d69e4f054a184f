"""Cell populations from mass and flow cytometry."""

from importlib.metadata import version

from . import cohort, datasets, get, io, pl, pp, report, tl, workflow  # noqa: F401 (report joins the pipeline)

__version__ = version("cytohebb")
__all__ = ["__version__", "cohort", "datasets", "get", "io", "pl", "pp", "tl", "workflow"]
