"""The three passes over a cohort's files: subsample, sketch and label."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, io
from .._graph.transfer import Labeller, warn_if_many_remote
from .._store.labels import check_key_added
from .._utils import log
from .._utils.arguments import check_seed, check_whole, require_cells
from .._utils.compute import computing
from .._utils.errors import REFUSALS
from .._utils.folders import CHECKPOINTS, FCS_FOLDER
from ..io._fcs import plan_samples
from ..io._paths import PathLike
from ..io._write import LABEL_TABLE, export_names, label_rows, write_label_table
from ._gathering import Selection, gather_part, sketch_size, survey_part, survey_size
from ._labelling import Labelling, label_part
from ._parts import Part, Prepare, following
from ._pooling import pool, pool_tallies
from ._running import for_each_part, threads_of_workers

_FINISHED = "finished.txt"


class Cohort:
    """FCS files that are clustered through a sketch of each, and then labelled one at a time.

    Memory holds one file and the pooled sketch. Each finished step is kept in ``out``, so after a crash the same calls
    carry on where they stopped. See :doc:`/cohorts`.

    Parameters
    ----------
    path
        A folder, a glob pattern or a list of files, as for :func:`cytohebb.io.read_fcs`. Only their keywords are read
        here.
    out
        A folder for the results: a new or empty one, or that of an earlier run.
    prepare
        A function that compensates, cleans and transforms the AnnData of one file. It must treat all files alike.
        Events that :func:`cytohebb.pp.clean` flags are left out of the sketch and the counts. If it cleans, or
        normalises by beads, it is first run on a survey of all files, whose cuts and baseline then hold for each.
    samples
        A sample sheet with one row per file.
    panel, channels, rename
        As for :func:`cytohebb.io.read_fcs`.
    client
        A ``dask.distributed.Client`` or a scheduler's address, whose workers see the files and ``out`` under the same
        paths. By default the files are taken in turn, on this machine.
    n_jobs
        Threads for each file. By default all cores, or one on a cluster.

    Examples
    --------
    >>> import tempfile
    >>> import cytohebb as ch
    >>> folder = tempfile.mkdtemp()
    >>> events = ch.datasets.marrow_simulated(6_000)
    >>> events.obs["sample"] = ["a", "b", "c"] * 2_000
    >>> files = ch.io.write_fcs(events, f"{folder}/study", obs=[])
    >>> cohort = ch.cohort.Cohort(files, f"{folder}/results", prepare=lambda adata: ch.pp.arcsinh(adata, cofactor=5))
    >>> sketch = cohort.sketch(n=500)
    >>> ch.tl.rhlc(sketch)
    >>> tally = cohort.label(sketch, "rhlc")
    >>> ch.get.frequencies(tally, "rhlc", counts=True).sum(axis=1).tolist()
    [2000, 2000, 2000]
    """

    def __init__(
        self,
        path: PathLike | Iterable[PathLike],
        out: PathLike,
        *,
        prepare: Prepare | None = None,
        samples: pd.DataFrame | PathLike | None = None,
        panel: pd.DataFrame | PathLike | None = None,
        channels: Literal["same", "common"] = "same",
        rename: Mapping[str, str] | None = None,
        client: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        if prepare is not None and not callable(prepare):
            raise ValueError(f"prepare must be a function that takes an AnnData, not {prepare!r}.")
        if not (client is None or isinstance(client, str) or hasattr(client, "submit")):
            raise ValueError(f"client must be a dask.distributed.Client or a scheduler's address, not {client!r}.")
        self.out, self.prepare = Path(out).expanduser().absolute(), prepare
        self._client, self._n_jobs, self._worker_threads = client, n_jobs, threads_of_workers(client, n_jobs)
        plan = plan_samples(path, samples, panel, dataset=None, scale=True, channels=channels, rename=rename)
        self._check_out([data_set.path for data_set in plan.data_sets])
        filled = np.array([layout.n_events > 0 for layout in plan.layouts])
        if not filled.any():
            raise ValueError(f"The files in {path} hold no events.")
        if not filled.all():
            log.warning(f"Left out the files that hold no events: {list(plan.files['file'][~filled])}.")
        numbers, exports = np.flatnonzero(filled).tolist(), export_names(plan.files)
        self._unit: Literal["file", "sample"] = "file" if plan.samples is None else "sample"
        self._table = plan.some(numbers).table
        self._parts = [
            Part(plan.some([number]), [exports[number]], self._unit, can_skim=plan.samples is None)
            for number in numbers
        ]
        self._decisions: dict[str, Any] = {}
        self._decided_for: Prepare | None = None

    def subsample(self, *, n: int = 1_000, random_state: int = 0) -> AnnData:
        """Return random events of each file, after ``prepare``, to choose markers, cofactors and cleaning by.

        Parameters
        ----------
        n
            The events to take of each file.
        random_state
            The seed.
        """
        step = partial(
            survey_part, prepare=self._prepare_alike(), n=check_whole("n", n, 1), seed=check_seed(random_state)
        )
        return pool(for_each_part(step, self._parts, self._client, "Reading"), self._table, self._unit)

    def sketch(
        self, *, n: int | None = None, markers: str | Sequence[str] | None = None, random_state: int = 0
    ) -> AnnData:
        """Return the pooled :func:`cytohebb.pp.sketch` of each file, to be clustered with any tool.

        Parameters
        ----------
        n
            The cells to take of each file. By default a round number that gives up to 500,000 in all, and at least
            1,000.
        markers
            The channels in which to look for rare populations. By default all markers.
        random_state
            The seed.
        """
        n = sketch_size(len(self._parts)) if n is None else check_whole("n", n, 1)
        markers = markers if markers is None or isinstance(markers, str) else list(markers)
        selection, n_jobs = Selection("sketch", n, markers, check_seed(random_state)), self._worker_threads
        step = partial(gather_part, prepare=self._prepare_alike(), selection=selection, out=self.out, n_jobs=n_jobs)
        return pool(for_each_part(step, self._parts, self._client, "Sketching"), self._table, self._unit)

    def label(
        self,
        reference: AnnData,
        key: str,
        *,
        markers: str | Sequence[str] | None = None,
        random_state: int = 0,
        overwrite: bool = False,
    ) -> AnnData:
        """Label every event as :func:`cytohebb.tl.transfer` does, and write the labelled files and their frequencies.

        Parameters
        ----------
        reference
            The clustered sketch, or any labelled cells that are transformed as ``prepare`` does it.
        key
            The column of ``reference.obs`` with the labels.
        markers
            The channels to compare. By default those that ``key`` was clustered on, or else all markers.
        random_state
            The seed.
        overwrite
            Replace the results of a finished run that had other labels.

        Returns
        -------
        A tally with a row for each label of each file. ``X`` has the cells' medians, ``obs["sketch_weight"]`` their
        number, and ``uns["cohort"]["files"]`` what became of each file's events. :func:`cytohebb.get.frequencies`,
        the two tests of differences and :func:`cytohebb.pl.frequencies` take it in place of all cells,
        and what needs cells refuses it. Writes ``fcs/``, ``counts.csv`` and ``frequencies.csv`` in ``out``.
        """
        require_cells(reference, "reference")
        check_key_added(key)
        if key in self._table or key == "event":
            raise ValueError(f"The labels would replace obs[{key!r}]. Give them another name in the reference.")
        with computing(self._n_jobs) as workers:
            labeller = Labeller.of(reference, key, check_seed(random_state), workers, markers=markers)
        thresholds = get.thresholds(reference)["threshold"].to_dict()
        labelling = Labelling.by_reference(labeller, key, self._worker_threads, thresholds=thresholds)
        version, finished = str(labelling.version), self.out / CHECKPOINTS / _FINISHED
        if finished.exists() and finished.read_text(encoding="utf-8") != version:
            if not overwrite:
                raise ValueError(f"{self.out} holds other labels. Choose another folder, or pass overwrite=True.")
            # Or a crash would leave these tables beside files that they do not describe
            for path in (self.out / "counts.csv", self.out / "frequencies.csv", finished):
                path.unlink(missing_ok=True)

        step = partial(label_part, prepare=self._prepare_alike(), labelling=labelling, out=self.out)
        results = for_each_part(step, self._parts, self._client, "Labelling")
        write_label_table(self.out / FCS_FOLDER / LABEL_TABLE, label_rows(key, labeller.names, {}))
        warn_if_many_remote(
            {part.name: each.uns["remote_share"] for part, each in zip(self._parts, results, strict=True)}
        )
        tally = pool_tallies(results, self._table, labelling, labeller.params)
        if labeller.colors:
            tally.uns[f"{key}_colors"] = labeller.palette(tally.obs[key].cat.categories)
        self._remove_files_of_other_runs()
        for name in ("counts", "frequencies"):
            io.write_csv(get.frequencies(tally, key, counts=name == "counts"), self.out / f"{name}.csv", overwrite=True)
        finished.write_text(version, encoding="utf-8")
        return tally

    def _prepare_alike(self) -> Prepare | None:
        """Return ``prepare``, with what its steps decide for a study decided once."""
        if self.prepare is None or len(self._parts) == 1:
            return self.prepare
        if self._decided_for is not self.prepare:
            self._decisions = {}
            trial = partial(following, prepare=self.prepare, decisions=self._decisions)
            with suppress(*REFUSALS):  # which the pass itself then reports, with the file's name
                min(self._parts, key=Part.size).load(trial)
            if self._decisions:
                self._decisions.clear()
                step = partial(survey_part, prepare=None, n=survey_size(len(self._parts)), seed=0)
                trial(pool(for_each_part(step, self._parts, self._client, "Reading"), self._table, self._unit))
            self._decided_for = self.prepare
        return partial(following, prepare=self.prepare, decisions=self._decisions) if self._decisions else self.prepare

    def _check_out(self, inputs: list[Path]) -> None:
        is_free = not self.out.exists() or (self.out.is_dir() and not any(self.out.iterdir()))
        if not is_free and not (self.out / CHECKPOINTS).is_dir():
            raise ValueError(f"out={self.out} is neither empty nor the folder of an earlier run. Name a new one.")
        if any(path.resolve().parent == (self.out / FCS_FOLDER).resolve() for path in inputs):
            raise ValueError(f"The labelled files would replace the input in {self.out}. Name another folder as out.")

    def _remove_files_of_other_runs(self) -> None:
        """Remove our labelled copies of files that have left the cohort, since their labels may be other ones."""
        exports = {part.exports[0] for part in self._parts}
        for checkpoint in (self.out / CHECKPOINTS).glob("*.labels.h5ad"):
            if (export := checkpoint.name.removesuffix(".labels.h5ad")) not in exports:
                (self.out / FCS_FOLDER / export).unlink(missing_ok=True)
                checkpoint.unlink()
