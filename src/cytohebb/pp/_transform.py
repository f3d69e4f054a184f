"""Transforms that bring the channels onto comparable scales."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import select_channels
from .._store import ranges, record
from .._utils import log
from .._utils.arguments import check_positive
from .._utils.layers import editable, obs_of
from ..core.tabulate import tabulated
from ._change import BLOCK_ROWS, refuse_if_transformed, require_values, writable_values
from ._linear_range import default_cofactors, default_logicle_widths

PerChannel = float | Mapping[str, float] | Sequence[float]


def arcsinh(
    adata: AnnData,
    *,
    cofactor: float | Mapping[str, float] | Sequence[float] | None = None,
    markers: str | Sequence[str] | None = None,
    keep_raw: bool = True,
    force: bool = False,
    copy: bool = False,
) -> AnnData | None:
    """Replace each marker's values by ``arcsinh(x / cofactor)``.

    Parameters
    ----------
    adata
        Events by channels.
    cofactor
        Where the scale turns from linear to logarithmic: one number, a list with one for each of ``markers``, or a
        mapping from channel names to numbers. The default is the panel's, or else 5, and for flow cytometry one for
        each channel that keeps its negative population in one piece. ``var["arcsinh_cofactor"]`` has them.
    markers
        The channels to transform. The default is those that ``cofactor`` names, or else all marker channels.
    keep_raw
        Keep the values as read in ``layers["raw"]``, which gates and FCS export need.
    force
        Transform even values that are recorded as transformed, or whose small range makes them look so.
    copy
        Return a changed copy instead of changing ``adata``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(500)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> adata.var.loc["CD3", "transform"]
    'arcsinh(cofactor=5)'
    """
    require_values(adata)
    if cofactor is None:
        cofactor = default_cofactors(adata, select_channels(adata, markers))
    columns, cofactors = _per_channel(adata, "cofactor", cofactor, markers)
    if not (cofactors > 0).all():
        raise ValueError(f"Each cofactor must be a positive number, not {cofactor!r}.")
    divisors = cofactors.astype(np.float32)
    described = {"name": "arcsinh", "cofactor": cofactors}
    return _transform(adata, columns, lambda block: np.arcsinh(block / divisors), described, keep_raw, force, copy)


def logicle(
    adata: AnnData,
    *,
    t: float = 262144,
    m: float = 4.5,
    w: float | Mapping[str, float] | Sequence[float] | None = None,
    a: float = 0,
    markers: str | Sequence[str] | None = None,
    keep_raw: bool = True,
    force: bool = False,
    copy: bool = False,
) -> AnnData | None:
    """Apply the logicle transform of Gating-ML 2.0 to each marker, which maps ``t`` to 1.

    Parameters
    ----------
    adata
        Events by channels, already compensated if they need to be.
    t
        The top of the instrument's scale.
    m
        The decades that the scale spans.
    w
        The decades of the nearly linear region around zero, for all channels or for each, as a cofactor is given.
        The default is 0.5, or as much more as each channel's negative values need. ``var["logicle_w"]`` has it.
    a
        Further decades of negative values.
    markers
        The channels to transform. The default is those that ``w`` names, or else all marker channels.
    keep_raw, force, copy
        As in :func:`~cytohebb.pp.arcsinh`.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(500)
    >>> ch.pp.logicle(adata, t=10_000, w={"CD3": 1, "CD4": 0.5})
    >>> adata.var.loc["CD3", "transform"]
    'logicle(t=10000, m=4.5, w=1, a=0)'
    """
    from flowutils import transforms

    require_values(adata)
    t, m = check_positive("t", t), check_positive("m", m)
    if w is None:
        w = default_logicle_widths(adata, select_channels(adata, markers), t, m, a)
    columns, widths = _per_channel(adata, "w", w, markers)
    if not all(0 <= width <= m / 2 and -width <= a <= m - 2 * width for width in widths):
        raise ValueError(f"logicle needs 0 <= w <= m/2 and -w <= a <= m - 2w, not {m=}, {w=}, {a=}.")

    scales = {
        width: tabulated(partial(transforms.logicle, channel_indices=None, t=t, m=m, w=width, a=a), t / 10**m)
        for width in set(widths)
    }

    def apply(block: NDArray[np.float32]) -> NDArray[np.floating]:
        for values, width in zip(block.T, widths, strict=True):
            values[:] = scales[width](values)
        return block

    return _transform(
        adata, columns, apply, {"name": "logicle", "t": t, "m": m, "w": widths, "a": a}, keep_raw, force, copy
    )


def mark_ready(adata: AnnData, *, copy: bool = False) -> AnnData | None:
    """Declare the values fit for clustering as they are, as in files that were exported after a transform.

    Parameters
    ----------
    adata
        Events by channels.
    copy
        Return a changed copy instead of changing ``adata``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cytohebb as ch
    >>> with TemporaryDirectory() as folder:
    ...     adata = ch.io.read_fcs(ch.io.write_fcs(ch.datasets.rings(500), folder, obs=[]))
    >>> ch.pp.mark_ready(adata)
    >>> adata.var.loc["x", "transform"]
    'ready as read'
    """
    require_values(adata)
    adata = editable(adata, copy)
    words, is_ours = record.transforms_in_words(adata), ranges.transformed_by_us(adata)
    declared = np.where(ranges.changed_since_read(adata), record.CHANGED_ELSEWHERE, record.DECLARED_READY)
    adata.var["transform"] = np.where(is_ours, words, declared).tolist()
    if record.SCALED_BY in adata.obs:
        del obs_of(adata)[record.SCALED_BY]
    record.record_step(adata, "mark_ready", changes_graphs=False)
    return adata if copy else None


def _per_channel(
    adata: AnnData, name: str, given: PerChannel, markers: str | Sequence[str] | None
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the channels to transform, and each one's value of the argument ``name``."""
    if isinstance(given, Mapping | pd.Series):
        named = dict(given)
        by_column = dict(zip(select_channels(adata, list(named)), named.values(), strict=True))
        columns = select_channels(adata, list(named) if markers is None else markers)
        if lacking := [adata.var_names[column] for column in columns if column not in by_column]:
            raise ValueError(f"{name} has no value for {lacking}. Add them, or leave them out of markers.")
        values = [by_column[column] for column in columns]
    else:
        columns = select_channels(adata, markers)
        values = np.ravel(given).tolist() * (len(columns) if np.ndim(given) == 0 else 1)
        if len(values) != len(columns):
            raise ValueError(f"{name} has {len(values)} values for the channels {list(adata.var_names[columns])}.")
    if not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        raise ValueError(f"Each {name} must be a finite number, not {given!r}.")
    return columns, np.array(values, dtype=np.float64)


def _transform(
    adata: AnnData,
    columns: NDArray[np.intp],
    function: Callable[[NDArray[np.float32]], NDArray[np.floating]],
    described: dict[str, Any],
    keep_raw: bool,
    force: bool,
    copy: bool,
) -> AnnData | None:
    if not force:
        refuse_if_transformed(adata, columns, "and a second transform would distort them")
    adata = editable(adata, copy)
    values = writable_values(adata, keep_raw)
    for first in range(0, adata.n_obs, BLOCK_ROWS):
        block = values[first : first + BLOCK_ROWS]
        block[:, columns] = function(block[:, columns])
    record.record_step(adata, step := record.record_transform(adata, columns, **described))
    log.info(f"Applied {step} to {', '.join(adata.var_names[columns])}.")
    return adata if copy else None
