"""Flagging the events that are not live single cells."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.files import rows_by
from .._store.results import Target
from .._store.versions import read_entry
from .._utils import log
from .._utils.arguments import obs_column
from .._utils.names import list_some, storable_keys
from .._utils.study import for_the_study
from ..core.acquisition import LEAST_SHIFT
from ._acquisition import acquisitions, check_time, count_saturated
from ._change import require_values
from ._cuts import MIN_EVENTS, Asked, Cut, Lineage, find_cuts, read_asked
from ._cutting import REASONS, make_cuts
from ._measures import Events, Rows

_OUTSIDE = "outside gate"
_NO_CHANNELS = "is no scatter, bead, DNA, event length or viability channel"
_MANY_SATURATED = 0.01


def clean(
    adata: AnnData,
    *,
    cuts: Mapping[str, float | bool] | None = None,
    gate: str | None = None,
    by: str | None = "sample",
    key_added: str = "clean",
    copy: bool = False,
) -> AnnData | None:
    """Flag disturbed stretches of time, beads, debris, doublets and dead cells. No event is deleted.

    Mass cytometry is cut by the bead channels, DNA, event length and viability stain; flow cytometry by forward
    scatter, pulse width and viability stain. A cut whose channel is absent is skipped. Each cut is found on all samples
    together, and a sample only adjusts it; one that does not fit is named. The cuts are the same before and after our
    compensation and transforms. :func:`cytohebb.pl.clean` draws them, and :doc:`/cleaning` gives their rules.

    Parameters
    ----------
    adata
        Events by channels.
    cuts
        For any of "time", "bead", "debris", "doublet", "length" and "dead": False to switch it off, or a threshold for
        all samples, in the units of ``pl.clean``.
    gate
        Keep the events of this manual gate, and make no cuts: a gate from :func:`cytohebb.io.read_gates`, or a column
        of ``obs`` with True and False.
    by
        The column of ``obs`` with the samples, each of which adjusts the cuts. With None, all events are one.
    key_added
        Where to store the result.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. ``obs[key_added]`` is True for live single cells. For the others,
    ``obs[f"{key_added}_reason"]`` is "time", "bead", "debris", "doublet", "dead" or "outside gate".
    ``uns[key_added]["cuts"]`` has each sample's thresholds, and ``obsm[f"{key_added}_measures"]`` the values that they
    apply to. :doc:`/fields` lists the other tables.

    Examples
    --------
    >>> import cytohebb as ch
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> dna = np.random.default_rng(0).normal(1_000, 50, (500, 1))
    >>> dna[:20] *= 2  # simulated doublets
    >>> events = AnnData(dna, var={"channel": ["Ir191Di"], "marker": ["DNA1"]})
    >>> ch.pp.clean(events)
    >>> events[events.obs["clean"]].n_obs, set(events.obs["clean_reason"].dropna())
    (480, {'doublet'})
    """
    require_values(adata)
    target = Target(adata, key_added, "clean", copy)
    if by not in (None, "sample"):
        obs_column(adata, by)
    asked = read_asked(cuts)
    if gate is None:

        def cuts_of(events: Events, samples: list[Rows]) -> list[Cut]:
            return for_the_study(f"clean {key_added}", lambda: find_cuts(events, samples, asked))

        result = clean_by_cuts(target, asked, by, cuts_of)
        if (entry := target.adata.uns[key_added])["cuts"].empty and not asked and "course" not in entry:
            lack = f"are under {MIN_EVENTS}" if adata.n_obs < MIN_EVENTS else _NO_CHANNELS
            log.warning(f"No event was flagged: there {lack}.")
        for concern in concerns(entry).values():
            log.warning(concern)
        return result
    if asked:
        raise ValueError("gate= takes the place of all cuts. Leave out cuts= or gate=.")
    reasons = pd.Categorical.from_codes(np.where(_members(adata, gate), -1, 0), pd.Index([_OUTSIDE]))
    return _write(target, {"gate": gate}, reasons, None)


def clean_by_cuts(
    target: Target, asked: Asked, by: str | None, cuts_of: Callable[[Events, list[Rows]], list[Cut]]
) -> AnnData | None:
    """Check each file over time, and make the study's cuts in each sample."""
    adata, least_shift = target.adata, asked.get("time", LEAST_SHIFT)
    events, samples, files = Events(adata), rows_by(adata, by), acquisitions(adata)
    cuts, codes = cuts_of(events, list(samples.values())), np.full(adata.n_obs, -1, dtype=np.int8)
    tables: dict[str, pd.DataFrame] = {}
    if least_shift is not None:
        disturbed, tables = check_time(events, files, least_shift)
        codes[disturbed] = REASONS.index("time")
    of_cuts, measures = make_cuts(events, cuts, samples, codes)
    tables |= of_cuts
    tables["saturated"] = count_saturated(events, files)
    if spared := [(cut.reason, cut.measure, *lineage) for cut in cuts for lineage in cut.spared]:
        tables["spared"] = pd.DataFrame(spared, columns=["reason", "measure", *Lineage._fields])
    params = {"by": by} | {name: False if value is None else value for name, value in asked.items()}
    frame = pd.DataFrame(measures, index=adata.obs_names, dtype=np.float32)
    return _write(target, params, pd.Categorical.from_codes(codes, pd.Index(REASONS)), frame, **tables)


def concerns(tables: Mapping[str, Any]) -> dict[str, str]:
    """Say what in a cleaning needs a person's attention."""
    found = {}
    if "fits" in (cuts := tables.get("cuts", ())) and not cuts["fits"].all():
        misfits = cuts[~cuts["fits"]].groupby("measure", sort=False, observed=True)["sample"].unique()
        listed = "; ".join(f"{list_some(list(samples))} in {measure}" for measure, samples in misfits.items())
        found["Misfits"] = f"The study's cuts do not suit {listed}. They were cut leniently. Check their acquisition."
    if "files" in tables and len(files := tables["files"][tables["files"]["unsteady"]]):
        found["Unsteady"] = (
            f"The signal of {list_some(list(files['file']))} is unsteady throughout. Only its worst stretches went."
        )
    if "saturated" in tables and len(many := tables["saturated"][tables["saturated"]["share"] > _MANY_SATURATED]):
        worst = many.groupby("channel", sort=False, observed=True)["share"].max()
        listed = ", ".join(f"{channel} (up to {share:.0%} of a file)" for channel, share in worst.items())
        found["Off scale"] = f"Events lie at the top of the scale in {listed}. They stay, with too low a value."
    return found


def _write(
    target: Target, params: dict[str, Any], reasons: pd.Categorical[str], measures: pd.DataFrame | None, **tables: Any
) -> AnnData | None:
    log.info(f"Flagged {np.count_nonzero(reasons.codes >= 0):,} of {len(reasons):,} events.")
    fields = {"flags": reasons.isna(), "reasons": reasons, "colors": None, "measures": measures}
    return target.write(params, fields, **tables)


def _members(adata: AnnData, gate: str) -> NDArray[np.bool_]:
    tables: list[Any] = []
    for key, table in adata.obsm.items():
        if key.endswith("_membership") and isinstance(table, pd.DataFrame):
            read_entry(adata, key.removesuffix("_membership"))  # refuses gates from a later release
            tables.append(table)
    flags: dict[Any, Any] = {name: column for table in (*tables, adata.obs) for name, column in table.items()}
    flags = {name: column for name, column in flags.items() if column.dtype.kind == "b"}
    for name in (gate, *storable_keys([gate])):
        if name in flags:
            return flags[name].to_numpy(dtype=bool, na_value=False)
    raise KeyError(f"There is no gate {gate!r}. Read gates with ch.io.read_gates, or choose among {list(flags)}.")
