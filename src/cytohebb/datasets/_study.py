"""A simulated study, with donors, batches and planted differences."""

from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils.arguments import check_seed, check_whole
from ._marrow import marrow_simulated

_DONORS = {"d1": "Monday", "d2": "Monday", "d3": "Friday", "d4": "Friday"}
_CONDITIONS = ("control", "treated")
_RISING, _RESPONDING = "NK", "Mature B"
_DONOR_SPREAD, _SAMPLE_SPREAD, _BATCH_SPREAD = 0.2, 0.04, 0.35  # of log abundances, and of log gains


def study_simulated(n_cells: int = 32_000, *, random_state: int = 0) -> AnnData:
    """Simulate raw mass cytometry counts of four donors' marrow, each as a control and treated, run on two days.

    Treatment doubles the odds of NK cells, and raises pS6 in mature B cells. On the second day each marker has
    another gain. Time and memory are linear in ``n_cells``.

    Parameters
    ----------
    n_cells
        The number of events in all eight samples, debris included.
    random_state
        The seed.

    Returns
    -------
    AnnData
        The markers of :func:`marrow_simulated`, pS6 and DNA. ``obs`` has ``sample``, ``donor``, ``condition``,
        ``batch``, and the population in ``gate``, which is missing for debris.

    Examples
    --------
    >>> import cytohebb as ch
    >>> ch.datasets.study_simulated(800).obs["batch"].value_counts().tolist()
    [400, 400]
    """
    design = pd.DataFrame(product(_DONORS, _CONDITIONS), columns=["donor", "condition"])
    design = design.assign(sample=design["donor"] + "_" + design["condition"], batch=design["donor"].map(_DONORS))
    n_cells, rng = check_whole("n_cells", n_cells, 100), np.random.default_rng(check_seed(random_state))
    pool = marrow_simulated(3 * n_cells, noise=0.05, random_state=random_state)
    gates = pool.obs["gate"].cat
    kinds, shape = gates.codes.to_numpy(), (len(design), len(gates.categories) + 1)
    log_odds = rng.normal(0, _DONOR_SPREAD, shape)[::2].repeat(2, axis=0) + rng.normal(0, _SAMPLE_SPREAD, shape)
    log_odds[1::2, gates.categories.get_loc(_RISING)] += np.log(2)

    drawn = []
    for sample, own in enumerate(np.array_split(np.arange(pool.n_obs), len(design))):
        # The cells with the highest keys are a weighted draw, in which no cell comes twice.
        keys = log_odds[sample, kinds[own]] + rng.gumbel(size=len(own))
        drawn.append(np.sort(own[np.argsort(-keys)[: (n_cells + sample) // len(design)]]))
    rows = np.concatenate(drawn)
    obs = design.iloc[np.repeat(design.index, list(map(len, drawn)))].reset_index(drop=True)
    obs = obs[["sample", "donor", "condition", "batch"]].astype("category").assign(gate=pool.obs["gate"].array[rows])

    responds = (obs["gate"] == _RESPONDING) & (obs["condition"] == _CONDITIONS[1])
    ps6 = rng.lognormal(np.log(np.where(responds, 60, 4)), 0.6)
    markers = np.c_[np.asarray(pool.X)[rows], ps6]
    markers[obs["batch"] == "Friday"] *= rng.lognormal(0, _BATCH_SPREAD, markers.shape[1])
    dna = np.where(obs["gate"].isna(), rng.lognormal(np.log(15), 0.5, n_cells), rng.normal(900, 70, n_cells))
    names = [*pool.var_names, "pS6", "DNA1"]
    var = pd.DataFrame({"channel": [*pool.var["channel"], "Yb172Di", "Ir191Di"], "marker": names}, pd.Index(names))
    return AnnData(np.c_[markers, dna].astype(np.float32), obs=obs.rename(index=str), var=var)
