"""Telling a folder of per-gate exports from a folder of samples."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from ..io._fcs import Plan, read_planned, sample_table
from ..io._keywords import DataSet
from ._settings import MANY_EVENTS, StudySettings

_CELLS_PER_FILE, _MAX_FILES = 150, 40
# The share of the cells whose nearest neighbour is in their own file, on a scale from chance to all
_LEAST_PURITY, _LEAST_PURITY_ALONE = 0.3, 0.6
# The share of the variance that lies between the files. Donors and stimuli move every population a little, and gates
# take whole populations apart.
_MOST_OF_SAMPLES, _LEAST_OF_GATES = 0.05, 0.4


def find_layout(plan: Plan, settings: StudySettings) -> tuple[str, str]:
    """Return "gates" or "samples", and the evidence.

    Per-gate exports share an acquisition. So do debarcoded samples, but those hold the same kinds of cells.
    """
    if settings.layout is not None:
        return settings.layout, "as asked"
    if settings.gates is not None:
        return "samples", "since --gates is given"
    if settings.sketch:
        return "samples", "since a sketch is asked for"
    if settings.samples is not None:
        with suppress(ValueError):  # a sheet for gates lists their acquisitions, and any other fault shows later
            sample_table(plan.data_sets, settings.samples, every_row=False)
            return "samples", "since the sheet lists the files"
    n_events = [layout.n_events for layout in plan.layouts]
    is_named, numbers = _largest_acquisition(plan.data_sets, n_events)
    if len(numbers) < 2:
        return "samples", "since each file is an acquisition of its own (--layout overrides this)"
    n_files = np.clip(np.searchsorted(np.cumsum(np.take(n_events, numbers)), MANY_EVENTS), 2, _MAX_FILES)
    purity, between = _contrast(plan.some(numbers[:n_files]))
    if purity < (_LEAST_PURITY if is_named else _LEAST_PURITY_ALONE) or between < _MOST_OF_SAMPLES:
        return "samples", "since the files hold much the same kinds of cells (--layout overrides this)"
    if is_named and between > _LEAST_OF_GATES and not (plan.var["kind"] == "barcode").any():
        return (
            "gates",
            "since the files share an acquisition, and hold different kinds of cells (--layout overrides this)",
        )
    raise ValueError(
        f"The files in {settings.folder} hold different cells, and their keywords do not tell their acquisitions "
        "apart. They may be samples, debarcoded ones too, or exports of manual gates. Pass --layout samples or "
        "--layout gates, or list the samples in a sheet with --samples."
    )


def _largest_acquisition(data_sets: Sequence[DataSet], n_events: list[int]) -> tuple[bool, list[int]]:
    """Return whether any keyword identifies it, and its files that have events."""
    acquisitions = defaultdict(list)
    for number in np.flatnonzero(n_events).tolist():
        path, keywords = data_sets[number].path, data_sets[number].keywords
        original = PureWindowsPath(keywords.get("fil", "").strip()).stem
        # Some programs overwrite $FIL with the name of the export.
        acquisitions["" if original == path.stem else original, keywords.get("btim"), keywords.get("date")].append(
            number
        )
    (original, start, _), numbers = max(acquisitions.items(), key=lambda entry: len(entry[1]))
    return bool(original or start), numbers


def _contrast(plan: Plan) -> tuple[float, float]:
    """Return the purity of the files, and the share of the variance between them."""
    from scipy.spatial import KDTree

    adata = read_planned(plan.skimming(_CELLS_PER_FILE, 0))
    values = np.nan_to_num(np.asarray(adata.X)[:, adata.var["is_marker"].to_numpy()], posinf=0, neginf=0)
    if not values.std(axis=0).any():
        return 0, 0
    # A cofactor from the data, since the technology and its transform are not settled yet
    values = np.arcsinh(values / (np.quantile(values, 0.99) / 50 or 1))
    files = adata.obs["file"].cat.codes.to_numpy()
    nearest = KDTree(values).query(values, k=2)[1][:, 1]
    chance = np.sum((np.bincount(files) / len(files)) ** 2)
    means = pd.DataFrame(values).groupby(files).transform("mean").to_numpy()
    return (np.mean(files[nearest] == files) - chance) / (1 - chance), means.var(axis=0).sum() / values.var(
        axis=0
    ).sum()
