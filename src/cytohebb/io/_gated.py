"""Reading a folder with one FCS file per manual gate."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.files import rows_by
from .._store.versions import write_entry
from .._utils import log
from .._utils.errors import with_remedies
from .._utils.names import make_unique
from ._fcs import Plan, plan_reading, read_planned
from ._gate_names import name_gates
from ._keywords import DataSet, open_data_set
from ._panel import check_entries
from ._panel_table import read_panel_table
from ._paths import PathLike, base_name, find_files, name_files, without_suffix
from ._sample_sheet import join_sample_sheet


def read_gated_fcs(
    folder: PathLike | Iterable[PathLike],
    *,
    samples: pd.DataFrame | PathLike | None = None,
    panel: pd.DataFrame | PathLike | None = None,
    scale: bool = True,
    dataset: int | None = None,
    channels: Literal["same", "common"] = "same",
    rename: Mapping[str, str] | None = None,
) -> AnnData:
    """Read FCS files that were exported one per manual gate.

    A gate is named by what differs between the file names, and a sample by the acquisition that its files came from
    ($FIL). An event that was exported under several gates is kept once, under the smallest. Such exports lack the
    cells between the gates, which makes populations look better separated than they are.

    Parameters
    ----------
    folder
        A folder, a glob pattern or a list of files.
    samples
        A sample sheet with one row per acquisition.
    panel, scale, dataset, channels, rename
        As in :func:`~cytohebb.io.read_fcs`.

    Returns
    -------
    As :func:`~cytohebb.io.read_fcs`, with the gates in ``obs["gate"]``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> rings = ch.datasets.rings(1_000, noise=0)
    >>> rings.obs["sample"] = rings.obs["gate"]  # a file for each gate
    >>> with TemporaryDirectory() as folder:
    ...     files = ch.io.write_fcs(rings, folder, obs=[])
    ...     adata = ch.io.read_gated_fcs(folder)
    >>> adata.obs["gate"].value_counts().to_dict()
    {'outer ring': 647, 'inner ring': 353}
    """
    data_sets = [open_data_set(file, dataset) for file in find_files(folder)]
    files = gate_table(data_sets, samples)
    check_entries(data_sets, entries := read_panel_table(panel))
    plan = plan_reading(data_sets, files, scale=scale, channels=channels, rename=rename or {}, entries=entries)
    return read_planned_gates(plan)


def gate_table(data_sets: Sequence[DataSet], sheet: pd.DataFrame | PathLike | None) -> pd.DataFrame:
    """Return the ``obs`` columns of files that hold one gate each."""
    paths = [data_set.path for data_set in data_sets]
    acquisitions = _acquisitions(data_sets)
    distinct = list(dict.fromkeys(acquisitions))
    sample_of = dict(zip(distinct, make_unique([name for name, _ in distinct]), strict=True))
    sample_names = [sample_of[acquisition] for acquisition in acquisitions]
    gates = name_gates([without_suffix(path.name) for path in paths], sample_names)
    if not any(gates):
        raise with_remedies(
            ValueError,
            f"The files in {paths[0].parent} are whole acquisitions, not gates. ",
            python="Read them with ch.io.read_fcs.",
            option="Pass --layout samples.",
        )
    files = pd.DataFrame({"sample": sample_names, "file": name_files(paths), "gate": [gate or None for gate in gates]})
    return files if sheet is None else join_sample_sheet(files, sheet, by="sample", every_row=False)


def read_planned_gates(plan: Plan) -> AnnData:
    """Read such files, and keep each event once."""
    adata, acquisitions = read_planned(plan), pd.factorize(pd.Series(_acquisitions(plan.data_sets)))[0]
    params = {"gates": list(adata.obs["gate"].cat.categories)}
    write_entry(adata, "gate", {"tool": "gate", "n_cells": adata.n_obs, "params": params})

    repeated = _repeated_events(adata, acquisitions, list(plan.files["file"]))
    if not repeated.any():
        return adata
    if not adata.var["kind"].isin(["time", "event"]).any():
        log.warning(
            f"{repeated.sum():,} events equal one in another gate. The files have no time or event number to show "
            "whether they are the same events, so all were kept."
        )
        return adata
    log.warning(
        f"Dropped {repeated.sum():,} repeats of events exported under several gates; the smallest gate has them."
    )
    return adata[~repeated].copy()


def _acquisitions(data_sets: Sequence[DataSet]) -> list[tuple[str, str]]:
    """Return each file's acquisition as a name and a start time, since instruments reuse names such as Tube_001."""
    originals = [without_suffix(base_name(each.keywords.get("fil", ""))) for each in data_sets]
    uses = Counter(originals)
    acquisitions = []
    for data_set, original in zip(data_sets, originals, strict=True):
        # Some programs overwrite $FIL with the name of the export.
        if not original or (uses[original] == 1 and original == without_suffix(data_set.path.name)):
            original = data_set.path.resolve().parent.name
        acquisitions.append((original, " ".join(data_set.keywords.get(key, "").strip() for key in ("date", "btim"))))
    return acquisitions


def _repeated_events(adata: AnnData, acquisition_of_file: NDArray[np.intp], files: list[str]) -> NDArray[np.bool_]:
    """Flag the rows that a smaller file of the same acquisition also holds."""
    rows_of = rows_by(adata, "file")
    repeated = np.zeros(adata.n_obs, dtype=bool)
    whole_rows = np.asarray(adata.X).view(f"V{4 * adata.n_vars}").ravel()
    # Sorting whole rows is slow, so a hash first picks those that may have a twin.
    factors = np.random.default_rng(0).integers(2**64, size=adata.n_vars, dtype=np.uint64)
    hashes = np.einsum("cm,m->c", np.asarray(adata.X).view(np.uint32), factors)
    for _, members in pd.Series(files).groupby(acquisition_of_file):
        parts = sorted((rows_of[file] for file in members if file in rows_of), key=len)
        if len(parts) < 2:
            continue
        rows, part = np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        suspect = pd.Series(hashes[rows]).duplicated(keep=False).to_numpy()
        rows, part = rows[suspect], part[suspect]
        events = pd.DataFrame({"values": np.unique(whole_rows[rows], return_inverse=True)[1]})
        # Equal rows within a file are distinct events: the second here can only repeat the second there.
        events["occurrence"] = events.groupby([events["values"], part]).cumcount()
        repeated[rows] = events.duplicated()
    return repeated
