"""A simulated mass cytometry sample of human bone marrow."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._utils.arguments import check_seed
from ._truth import draw_gates

_CHANNELS = {
    "CD45": "Y89Di",
    "CD45RA": "Nd143Di",
    "CD19": "Nd142Di",
    "CD11b": "Bi209Di",
    "CD4": "Nd145Di",
    "CD8": "Nd146Di",
    "CD34": "Sm149Di",
    "CD20": "Sm147Di",
    "CD33": "Gd158Di",
    "CD123": "Eu151Di",
    "CD38": "Er167Di",
    "CD90": "Tb159Di",
    "CD3": "Er170Di",
}

# The median ion count of a marker at each level of expression
_NEGATIVE, _DIM, _MID, _HIGH, _BRIGHT = 0.7, 12.0, 50.0, 220.0, 1500.0


class _Population(NamedTuple):
    percent: float
    levels: dict[str, float]  # a marker that is not named is negative


_T_CELL = {"CD45": _HIGH, "CD3": _HIGH, "CD38": _DIM}
_MONOCYTE = {"CD33": _HIGH, "CD4": _DIM, "CD123": _DIM}
_POPULATIONS = {
    "Memory CD4+ T": _Population(20, _T_CELL | {"CD4": _HIGH}),
    "Naive CD4+ T": _Population(12, _T_CELL | {"CD4": _HIGH, "CD45RA": _MID}),
    "Memory CD8+ T": _Population(11, _T_CELL | {"CD8": _HIGH}),
    "Naive CD8+ T": _Population(13, _T_CELL | {"CD8": _HIGH, "CD45RA": _MID}),
    "NK": _Population(6, {"CD45": _HIGH, "CD45RA": _HIGH, "CD38": _HIGH, "CD11b": _DIM}),
    "Mature B": _Population(13, {"CD45": _HIGH, "CD45RA": _HIGH, "CD19": _MID, "CD20": _MID, "CD38": _DIM}),
    "Pre-B": _Population(2.5, {"CD45": _MID, "CD45RA": _MID, "CD19": _MID, "CD38": _BRIGHT}),
    "Pro-B": _Population(0.7, {"CD45": _DIM, "CD45RA": _DIM, "CD19": _MID, "CD34": _MID, "CD38": _BRIGHT}),
    "Plasma cell": _Population(0.6, {"CD45": _DIM, "CD19": _DIM, "CD38": 4 * _BRIGHT}),
    "Plasmacytoid DC": _Population(0.4, {"CD45": _MID, "CD45RA": _MID, "CD4": _MID, "CD123": _HIGH, "CD38": _MID}),
    "Basophil": _Population(0.1, {"CD45": _MID, "CD123": _HIGH, "CD38": _HIGH, "CD11b": _MID, "CD33": _DIM}),
    "HSC": _Population(0.2, {"CD45": _DIM, "CD34": _HIGH, "CD90": _MID}),
    "Myeloid progenitor": _Population(1.5, {"CD45": _DIM, "CD34": _HIGH, "CD38": _HIGH, "CD33": _MID, "CD123": _DIM}),
    "CD11b- monocyte": _Population(3, _MONOCYTE | {"CD45": _MID, "CD38": _HIGH}),
    "CD11bmid monocyte": _Population(5, _MONOCYTE | {"CD45": 2 * _MID, "CD38": _HIGH, "CD11b": _DIM}),
    "CD11bhi monocyte": _Population(11, _MONOCYTE | {"CD45": _HIGH, "CD38": _MID, "CD11b": _HIGH}),
}
# These gates are consecutive stretches of one path, with no gap between them
_CONTINUUM = ("Myeloid progenitor", "CD11b- monocyte", "CD11bmid monocyte", "CD11bhi monocyte")

# Standard deviations of log abundance: of a cell's size, which all its markers share, and of each marker alone.
# Background binding varies more than expression does.
_SIZE_SPREAD, _POSITIVE_SPREAD, _NEGATIVE_SPREAD = 0.2, 0.45, 0.9
# The least and the most of a cell's signal that a piece of debris carries
_DEBRIS_SIGNAL = (0.01, 0.3)
# Cells are made in blocks, so that the temporary arrays stay small beside the result
_BLOCK = 2**16


def marrow_simulated(n_cells: int = 30_000, *, noise: float = 0.02, random_state: int = 0) -> AnnData:
    """Simulate raw mass cytometry counts of 13 markers on 16 populations of human bone marrow.

    Counts are skewed and often zero. Populations range from 20% to 0.1% of the cells, and four of the gates cut one
    continuum, from myeloid progenitors to monocytes. Marker levels follow textbook immunology and are fitted to no
    sample, so scores on these data say little about scores on real ones.

    Time and memory are linear in ``n_cells``.

    Parameters
    ----------
    n_cells
        The number of events, noise included.
    noise
        The fraction of the events that is debris and has no gate.
    random_state
        The seed.

    Returns
    -------
    AnnData
        The counts in ``X``, to be transformed with :func:`cytohebb.pp.arcsinh` before clustering. ``obs["gate"]``
        has the population, missing for debris. ``obs["maturation"]`` runs from 0 to 1 along the continuum and is
        missing elsewhere.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(10_000, noise=0)
    >>> adata.obs["gate"].value_counts().tail(2).to_dict()
    {'HSC': 20, 'Basophil': 10}
    """
    rng = np.random.default_rng(check_seed(random_state))
    gates = draw_gates(n_cells, {name: population.percent for name, population in _POPULATIONS.items()}, noise, rng)
    counts = np.empty((n_cells, len(_CHANNELS)), dtype=np.float32)
    maturation = np.empty(n_cells, dtype=np.float32)
    for start in range(0, n_cells, _BLOCK):
        block = slice(start, start + _BLOCK)
        log_medians, maturation[block] = _draw_cell_states(gates.codes[block], rng)
        counts[block] = _measure(log_medians, rng)

    markers = list(_CHANNELS)
    adata = AnnData(counts, var=pd.DataFrame({"channel": list(_CHANNELS.values()), "marker": markers}, index=markers))
    adata.obs["gate"] = gates
    adata.obs["maturation"] = maturation
    return adata


def _draw_cell_states(gates: NDArray[np.integer], rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return each event's log median count of each marker, and its place on the continuum."""
    profiles = np.log(
        [[cells.levels.get(marker, _NEGATIVE) for marker in _CHANNELS] for cells in _POPULATIONS.values()]
    )
    log_medians = profiles[gates]

    path = np.array([list(_POPULATIONS).index(name) for name in _CONTINUUM])
    members, stages = np.nonzero(gates[:, None] == path)
    maturation = np.full(len(gates), np.nan)
    maturation[members] = (stages + rng.random(len(members))) / len(path)
    stage_centers = (np.arange(len(path)) + 0.5) / len(path)
    for marker, levels in enumerate(profiles[path].T):
        log_medians[members, marker] = np.interp(maturation[members], stage_centers, levels)

    debris = np.flatnonzero(gates < 0)
    signal = rng.uniform(*np.log(_DEBRIS_SIGNAL), size=(len(debris), 1))
    log_medians[debris] = np.maximum(rng.choice(profiles, len(debris)) + signal, np.log(_NEGATIVE))
    return log_medians, maturation


def _measure(log_medians: NDArray, rng: np.random.Generator) -> NDArray:
    """Count ions: a Poisson draw around a log-normal abundance."""
    spread = np.interp(log_medians, np.log([_NEGATIVE, _MID]), [_NEGATIVE_SPREAD, _POSITIVE_SPREAD])
    size = rng.normal(0, _SIZE_SPREAD, (len(log_medians), 1))
    ions = rng.poisson(np.exp(log_medians + size + spread * rng.standard_normal(log_medians.shape)))
    # As a mass cytometer's software does, spread each count n over (n - 1, n] and leave the zeros
    return np.maximum(ions - rng.random(ions.shape), 0)
