"""Telling a folder of per-gate exports from a folder of samples."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

import cytohebb as ch

from ._settings import MANY_EVENTS

_CELLS_PER_FILE = 150
_MAX_FILES = 40
# Of cells whose nearest neighbour is in their own file, on a scale from chance to all
_MIN_PURITY = 0.3
# Where no keyword says that the files share an acquisition, they may as well be samples of different tissues
_MIN_PURITY_ALONE = 0.6


def find_layout(infos: Sequence[Any], reading: dict[str, Any]) -> tuple[str, str]:
    """Return "gates" or "samples", and the evidence.

    Per-gate exports share an acquisition. So do debarcoded samples, but those hold the same kinds of cells.
    """
    acquisitions: dict[tuple[str, str, str], list[Any]] = defaultdict(list)
    for each in infos:
        original = PureWindowsPath(each.keywords.get("fil", "").strip()).stem
        # Some programs overwrite $FIL with the name of the export.
        key = (
            "" if original == each.path.stem else original,
            each.keywords.get("btim", ""),
            each.keywords.get("date", ""),
        )
        acquisitions[key] += [each] if each.n_events else []
    (original, start, _), largest = max(acquisitions.items(), key=lambda entry: len(entry[1]))
    if len(largest) < 2:
        return "samples", "each file is an acquisition of its own"
    n_files = np.clip(np.searchsorted(np.cumsum([each.n_events for each in largest]), MANY_EVENTS), 2, _MAX_FILES)
    paths = [each.path for each in largest[:n_files]]
    if _purity(paths, reading) < (_MIN_PURITY if original or start else _MIN_PURITY_ALONE):
        return "samples", "the files hold much the same kinds of cells"
    return "gates", "the files seem to share an acquisition, and hold different kinds of cells"


def _purity(paths: list[Path], reading: dict[str, Any]) -> float:
    from scipy.spatial import KDTree

    adata = ch.io.read_fcs(paths, **reading)
    ch.pp.subsample(adata, n=_CELLS_PER_FILE, by="file")
    values = np.nan_to_num(np.asarray(adata.X)[:, adata.var["is_marker"].to_numpy()], posinf=0, neginf=0)
    if not values.size:
        return 0
    # A cofactor from the data, since the technology and its transform are not settled yet
    values = np.arcsinh(values / (np.quantile(values, 0.99) / 50 or 1))
    files = adata.obs["file"].cat.codes.to_numpy()
    nearest = KDTree(values).query(values, k=2)[1][:, 1]
    chance = np.sum((np.bincount(files) / len(files)) ** 2)
    return float((np.mean(files[nearest] == files) - chance) / (1 - chance))
