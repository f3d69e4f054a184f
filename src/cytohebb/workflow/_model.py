"""All that a run fitted, as JSON and plain arrays."""

import json
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from pydantic import Field

from .._graph.transfer import Labeller
from .._panel.channels import select_channels
from .._store.groups import SKETCH_WEIGHT, cell_weights
from .._store.labels import UNASSIGNED
from .._store.record import DECLARED_READY
from .._utils.compute import computing
from .._utils.layers import obs_of
from ..cohort._labelling import POPULATION, Labelling
from ..core.sketch import draw
from ..io._panel_table import Entry
from ..io._paths import PathLike
from ..pp._batch_fitting import Drawn
from ._batches import Earlier, fit_batches, keep_cells
from ._choices import Choices
from ._design import Design
from ._settings import Settings, StudySettings
from ._steps import Recipe, Stored

# Raise it when a saved model changes its meaning or layout, and migrate the older ones in `Model.load`.
MODEL_FORMAT = 1
_FOLDER, _DESCRIPTION, _CELLS = "model", "model.json", "cells.npz"
_LANDMARKS, _DESCRIBED = "landmarks.npz", ("group", "sample", "anchor")
_MOST_CELLS = 500_000


class Cluster(Stored):
    """A cluster as the run found it, and the name that it was given: "" for none, and "unassigned" to discard it."""

    n_cells: int
    description: str
    suggestion: str
    cell_type: str = ""  # as suggested
    name: str = ""
    color: str = ""


class Fitted(Stored):
    """The part of a model that is saved as JSON."""

    format_version: int = MODEL_FORMAT
    cytohebb_version: str
    method: Literal["rhlc", "phenograph"]
    seed: int
    rename: dict[str, str]
    panel: list[Entry]
    recipe: Recipe
    clusters: dict[str, Cluster]
    thresholds: dict[str, float] = Field(default_factory=dict)  # where each marker turns positive
    usual_shift: float | None = None  # the most that a marker is shifted in any of the run's own samples


class Cells(NamedTuple):
    """Transformed cells, each one's place among the clusters or -1, and the number of cells that it stands for."""

    values: NDArray[np.float32]
    clusters: NDArray[np.int32]
    weights: NDArray[np.float32]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that a run fitted: its markers, compensation, cleaning and transforms, reference cells, and names.

    Every run saves one in its folder ``model``, and :func:`apply` gives its populations to new files.

    Parameters
    ----------
    fitted
        The ``recipe`` of steps, the ``clusters`` with their descriptions and names, and the ``method``.
    cells
        Up to 500,000 of the clustered cells, whose vote labels new ones.
    landmarks
        About 20,000 cells with all markers, onto which new batches are fitted.

    Examples
    --------
    >>> import cytohebb as ch
    >>> model = ch.workflow.Model.load("results")  # doctest: +SKIP
    >>> populations = model.predict(ch.io.read_fcs("next_month/"))  # doctest: +SKIP
    """

    fitted: Fitted
    cells: Cells
    landmarks: Drawn | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, cells: AnnData, recipe: Recipe, panel: list[Entry], settings: Settings, design: Design) -> Self:
        """Make the model of cells that were clustered and annotated."""
        table = cells.uns[POPULATION]["clusters"].drop(UNASSIGNED, errors="ignore")
        clusters = {
            row.Index: Cluster(n_cells=row.n_cells, description=row.description, suggestion=row.name)
            for row in table.itertuples()
        }
        codes = np.array(cells.obs[settings.method].cat.set_categories(list(clusters)).cat.codes, np.int32)
        rows, weights = draw(codes + 1, min(cells.n_obs, _MOST_CELLS), np.random.default_rng(settings.seed))
        values = np.asarray(cells.X)[rows[:, None], select_channels(cells, recipe.markers.clustered)]
        known = settings.model_dump(include={"method", "seed", "rename"})
        return cls(
            Fitted(recipe=recipe, panel=panel, clusters=clusters, cytohebb_version=version("cytohebb"), **known),
            Cells(values, codes[rows], (weights * cell_weights(cells)[rows]).astype(np.float32)),
            landmarks=keep_cells(cells, recipe, design, settings.seed),
        )

    @classmethod
    def load(cls, results: PathLike) -> Self:
        """Read the model in a folder of results, or from its own folder."""
        results = Path(results).expanduser()
        folder = results if (results / _DESCRIPTION).is_file() else results / _FOLDER
        if not (folder / _DESCRIPTION).is_file():
            raise ValueError(
                f"{results} holds no model. Name the folder of a run's results. An older run must be repeated."
            )
        try:
            stored = json.loads((folder / _DESCRIPTION).read_bytes())
            if not (is_later := stored["format_version"] > MODEL_FORMAT):
                with np.load(folder / _CELLS, allow_pickle=False) as arrays:
                    model = cls(Fitted.model_validate(stored), Cells(**arrays))
                model._check_cells()
                if (folder / _LANDMARKS).is_file():
                    with np.load(folder / _LANDMARKS, allow_pickle=False) as arrays:
                        table = pd.DataFrame({name: arrays[name] for name in _DESCRIBED})
                        shape = len(table), len(model.fitted.recipe.markers.measured)
                        model = replace(model, landmarks=Drawn(arrays["values"].reshape(shape), table))
        except (BadZipFile, EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"The model in {folder} is damaged. Copy it again, or repeat the run.") from error
        if is_later:
            raise ValueError(f"The model in {folder} has the format version of a later release. Upgrade cytohebb.")
        return model

    def _check_cells(self) -> None:
        values, clusters, weights = self.cells
        if (
            values.shape != (len(weights), len(self.markers))
            or set(np.unique(clusters)) - {-1} != set(range(len(self.fitted.clusters)))
            or clusters.shape != weights.shape
        ):
            raise ValueError("The cells do not fit the description.")

    def save(self, results: PathLike) -> None:
        """Write the folder ``model`` within a folder."""
        (folder := Path(results).expanduser() / _FOLDER).mkdir(parents=True, exist_ok=True)
        (folder / _DESCRIPTION).write_text(self.fitted.model_dump_json(indent=2) + "\n", encoding="utf-8")
        np.savez(folder / _CELLS, **self.cells._asdict())
        if self.landmarks is not None:
            described: Any = {name: np.array(self.landmarks.table[name].tolist()) for name in _DESCRIBED}
            np.savez(folder / _LANDMARKS, values=self.landmarks.values, **described)

    @property
    def markers(self) -> list[str]:
        """The markers that the cells were clustered on."""
        return self.fitted.recipe.markers.clustered

    @property
    def is_named(self) -> bool:
        """Whether any cluster was named or discarded."""
        return any(cluster.name for cluster in self.fitted.clusters.values())

    @property
    def populations(self) -> dict[str, list[str]]:
        """The clusters of each population, the largest first. A cluster without a name goes by its number."""
        clusters, members = self.fitted.clusters, dict[str, list[str]]()
        for number, cluster in clusters.items():
            members.setdefault(cluster.name or number, []).append(number)
        members.pop(UNASSIGNED, None)
        return dict(sorted(members.items(), key=lambda item: -sum(clusters[number].n_cells for number in item[1])))

    def with_changes(self, **changes: object) -> Self:
        """Return a copy with other values for some fields of ``fitted``."""
        return replace(self, fitted=self.fitted.model_copy(update=changes))

    def for_files(self, recipe: Recipe, panel: list[Entry]) -> Self:
        """Return the model as later files took it, which may lack some of the markers that are only reported."""
        columns = [self.fitted.recipe.markers.measured.index(name) for name in recipe.markers.measured]
        landmarks = self.landmarks and self.landmarks._replace(values=self.landmarks.values[:, columns])
        return replace(self.with_changes(recipe=recipe, panel=panel), landmarks=landmarks)

    @property
    def earlier(self) -> Earlier:
        """What new batches are fitted onto."""
        return Earlier(self.fitted.recipe, self.landmarks)

    def reference(self) -> AnnData:
        """Return the reference cells, with their cluster in ``obs[method]``."""
        values, clusters, weights = self.cells
        adata = AnnData(values, var=pd.DataFrame({"transform": DECLARED_READY}, pd.Index(self.markers)))
        adata.obs[self.fitted.method] = pd.Categorical.from_codes(clusters, pd.Index(list(self.fitted.clusters)))
        adata.obs[SKETCH_WEIGHT] = weights
        return adata

    def labeller(self, n_jobs: int | None) -> Labeller:
        """Index the reference cells."""
        with computing(n_jobs) as workers:
            return Labeller.of(self.reference(), self.fitted.method, self.fitted.seed, workers, markers=self.markers)

    def predict(self, events: AnnData, *, n_jobs: int | None = None) -> pd.Series:
        """Return the population of each event as read, which is missing if it is left out or discarded."""
        settings, prepared = StudySettings(folder=".", out="."), events.copy()
        (recipe := self.fitted.recipe.adapt(events.copy(), settings, Choices(lambda _: None))).apply(prepared)
        design = Design.of(obs_of(events), settings)
        fit_batches(prepared, recipe, design, settings, self.earlier, lambda _: None).apply(prepared)
        labelling = Labelling.by_reference(
            self.labeller(n_jobs), self.fitted.method, n_jobs, populations=self.populations
        )
        labels = pd.Categorical.from_codes(labelling.groups(labelling.find(prepared)), pd.Index(labelling.tallied[1]))
        return pd.Series(labels, events.obs_names, name=POPULATION)
