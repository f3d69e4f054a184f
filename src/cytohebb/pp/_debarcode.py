"""Assigning the events of a pooled acquisition to their barcodes."""

import re
from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import channel_kinds, channel_masses, default_markers, find_channel
from .._panel.rules import mass_of
from .._store.files import rows_by
from .._store.labels import UNASSIGNED
from .._store.results import Target
from .._utils import log
from .._utils.layers import var_of
from ..core.barcodes import Reading, find_cutoffs, read_barcodes
from ..io._barcode_key import BARCODE, Key, read_key
from ..io._paths import PathLike
from ._change import require_values
from ._measures import Events

_COFACTOR_OF_METALS, _COFACTOR_OF_DYES = 10, 150
_MOST_SEPARATION, _N_STEPS = 1.2, 60


def debarcode(
    adata: AnnData,
    key: pd.DataFrame | PathLike,
    *,
    cutoff: float | Mapping[str, float] | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Give each event the name of its barcode, or "unassigned" if that is unclear, as for doublets and debris.

    An event's separation is the gap between its dimmest positive and its brightest negative barcode channel, on a scale
    on which the usual negative is 0 and the usual positive 1 (Zunder et al. 2015). Each file is a pool of its own. The
    barcode channels are no markers afterwards. :func:`cytohebb.pl.barcodes` draws the yields.

    Parameters
    ----------
    adata
        Events by channels, before or after our transforms.
    key
        A row for each barcode, with its name and a 0 or 1 under each mass or channel: a DataFrame, or a CSV, TSV or
        xlsx file, as CATALYST and Zunder's debarcoder save it.
    cutoff
        The least separation, for all barcodes or for some by name. By default each barcode's is in the dip between its
        doublets and its single cells.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. It has ``obs["barcode"]``, ``obs["barcode_nearest"]`` whatever the cut-off, and
    ``obs["barcode_separation"]``. ``uns["barcode"]["yields"]`` has the cut-off and yield of each barcode in each file.

    Examples
    --------
    >>> import cytohebb as ch
    >>> import numpy as np
    >>> import pandas as pd
    >>> from anndata import AnnData
    >>> key = pd.DataFrame([[1, 0], [0, 1]], ["A1", "A2"], [102, 104])
    >>> counts = np.repeat([[900.0, 2], [3, 800], [900, 800]], [60, 30, 10], axis=0)  # simulated, with doublets
    >>> events = AnnData(counts, var=pd.DataFrame(index=["Pd102Di", "Pd104Di"]))
    >>> ch.pp.debarcode(events, key)
    >>> events.obs["barcode"].value_counts().to_dict()
    {'A1': 60, 'A2': 30, 'unassigned': 10}
    """
    require_values(adata)
    return follow_key(adata, read_key(key), cutoff, copy=copy)


def follow_key(
    adata: AnnData, key: Key, cutoff: float | Mapping[str, float] | None = None, *, copy: bool = False
) -> AnnData | None:
    """Debarcode by a key that was read."""
    target, events, names = Target(adata, BARCODE, BARCODE, copy), Events(adata), list(key)
    given, codes = _given_cutoffs(cutoff, names), pd.DataFrame(key).T
    columns = [_column_of(adata, channel) for channel in codes.columns]
    if len(set(columns)) < len(columns):
        raise ValueError(f"The key's columns {list(codes.columns)} name a channel twice. Name each once.")
    values = np.nan_to_num(events.compensated(columns), posinf=0, neginf=0).astype(np.float32)
    if not events.linear.is_lost[columns].all():
        values = np.arcsinh(values / (_COFACTOR_OF_METALS if events.is_mass else _COFACTOR_OF_DYES))

    nearest, separation = np.empty(adata.n_obs, np.intp), np.empty(adata.n_obs, np.float32)
    is_clear, yields = np.empty(adata.n_obs, dtype=bool), []
    for file, rows in rows_by(adata, "file").items():
        if (reading := read_barcodes(values[rows], codes.to_numpy(bool))) is None:
            raise ValueError(
                f"The channels {list(adata.var_names[columns])} show no barcodes in {file or 'adata'}. Check the key, "
                "or leave out the files that were not barcoded."
            )
        cutoffs = np.where(np.isnan(given), find_cutoffs(reading, len(key)), given)
        nearest[rows], separation[rows] = reading
        is_clear[rows] = (reading.separation >= cutoffs[reading.rows]) & (reading.separation > 0)
        yields.append(_yields(file, names, reading, cutoffs, is_clear[rows]))

    by_size = np.argsort(-np.bincount(nearest[is_clear], minlength=len(key)), kind="stable")
    labels = pd.Categorical.from_codes(np.where(is_clear, nearest, len(key)), pd.Index([*names, UNASSIGNED]))
    fields = {
        "labels": labels.reorder_categories([*(names[row] for row in by_size), UNASSIGNED]),
        "nearest": pd.Categorical.from_codes(nearest, pd.Index(names)),
        "separation": separation,
        "colors": None,
    }
    steps = np.minimum(separation * (_N_STEPS / _MOST_SEPARATION), _N_STEPS - 1).astype(np.intp)
    counts = np.bincount(nearest * _N_STEPS + steps, minlength=len(key) * _N_STEPS).reshape(len(key), -1)
    result = target.write(
        {"channels": list(adata.var_names[columns])},
        fields,
        key=codes.to_numpy(bool),
        yields=pd.concat(yields, ignore_index=True),
        separations={"edges": np.linspace(0, _MOST_SEPARATION, _N_STEPS + 1), "counts": counts},
    )
    _mark_channels(target.adata, columns)
    log.info(f"Assigned {is_clear.sum():,} of {adata.n_obs:,} events to barcodes.")
    return result


def _given_cutoffs(cutoff: float | Mapping[str, float] | None, names: list[str]) -> np.ndarray:
    given = {} if cutoff is None else cutoff if isinstance(cutoff, Mapping) else dict.fromkeys(names, cutoff)
    if unknown := [name for name in given if name not in names]:
        raise KeyError(f"cutoff names {unknown}, which the key lacks. Choose among {names}.")
    if not all(isinstance(value, Real) and 0 <= float(value) <= 1 for value in given.values()):
        raise ValueError(f"Each cutoff must be a number from 0 to 1, not {cutoff!r}.")
    return np.array([given.get(name, np.nan) for name in names], dtype=float)


def _column_of(adata: AnnData, heading: str) -> int:
    """Find a channel by its name, or by its mass, which R saves as X102."""
    mass = re.fullmatch(r"X?(\d{2,3})(\.0)?", heading)
    try:
        wanted = int(mass[1]) if mass else mass_of(heading)
        if len(found := [c for c, each in enumerate(channel_masses(adata)) if each and each == wanted]) == 1:
            return found[0]
        return find_channel(adata, heading)
    except KeyError:
        raise KeyError(
            f"The key has the column {heading!r}, and no channel has that mass or name. Correct it to one of "
            f"{list(var_of(adata).get('channel', adata.var_names))}."
        ) from None


def _yields(file: str, names: list[str], reading: Reading, cutoffs: np.ndarray, is_clear: np.ndarray) -> pd.DataFrame:
    n_events, n_assigned = (np.bincount(rows, minlength=len(names)) for rows in (reading.rows, reading.rows[is_clear]))
    columns = {"file": file, BARCODE: names, "cutoff": cutoffs, "n_events": n_events, "n_assigned": n_assigned}
    return pd.DataFrame(columns | {"yield": n_assigned / np.maximum(n_events, 1)})


def _mark_channels(adata: AnnData, columns: list[int]) -> None:
    """Keep them from the markers, or an antibody that carries a barcode would split every population by sample."""
    is_barcode, var = np.isin(np.arange(adata.n_vars), columns), var_of(adata)
    is_marker, kinds = default_markers(adata) & ~is_barcode, np.where(is_barcode, BARCODE, channel_kinds(adata))
    if "kind" in var:
        var["kind"] = kinds
    if "marker_class" in var:
        var["marker_class"] = var["marker_class"].astype(object).mask(is_barcode, "none")
    var["is_marker"] = is_marker
