"""Transforms that bring the channels onto comparable scales."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._common import history, log
from .._common.channels import select_channels
from ._change import BLOCK_ROWS, editable, finish, refuse_if_transformed, writable_values


def arcsinh(
    adata: AnnData,
    *,
    cofactor: float | Mapping[str, float] | Sequence[float] = 5,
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
        Where the scale turns from linear to logarithmic: 5 is usual for mass cytometry, and 150 or more for flow.
        Give one number, a list with one for each of ``markers``, or a mapping from channel names to numbers.
    markers
        The channels to transform. The default is those that ``cofactor`` names, or else all marker channels.
    keep_raw
        Keep the values as read in ``layers["raw"]``, which gates and FCS export need.
    force
        Transform even values that have changed since they were read, say by bead normalisation in another package.
    copy
        Return a changed copy instead of changing ``adata``.

    Examples
    --------
    >>> ch.pp.arcsinh(adata, cofactor=5)  # doctest: +SKIP
    >>> ch.pp.arcsinh(flow, cofactor={"CD3": 150, "CD4": 500})  # doctest: +SKIP
    """
    columns, cofactors = _cofactors(adata, cofactor, markers)
    divisors = cofactors.astype(np.float32)
    descriptions = [f"arcsinh(cofactor={value:g})" for value in cofactors]
    return _transform(adata, columns, lambda block: np.arcsinh(block / divisors), descriptions, keep_raw, force, copy)


def logicle(
    adata: AnnData,
    *,
    t: float = 262144,
    m: float = 4.5,
    w: float = 0.5,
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
        The decades of the nearly linear region around zero.
    a
        Further decades of negative values.
    markers
        The channels to transform. The default is all marker channels.
    keep_raw, force, copy
        As in :func:`~cytohebb.pp.arcsinh`.

    Examples
    --------
    >>> ch.pp.compensate(adata)  # doctest: +SKIP
    >>> ch.pp.logicle(adata, t=262144, w=1)  # doctest: +SKIP
    """
    from flowutils import transforms

    if not (0 < t < math.inf and 0 < m < math.inf and 0 <= w <= m / 2 and -w <= a <= m - 2 * w):
        raise ValueError(
            f"logicle needs t > 0, m > 0, 0 <= w <= m/2 and -w <= a <= m - 2w, not {t=}, {m=}, {w=}, {a=}."
        )

    def apply(block: NDArray[np.float32]) -> NDArray[np.floating]:
        # flowutils would turn NaN and infinity into ordinary numbers.
        finite = np.isfinite(block)
        block[finite] = transforms.logicle(block[finite].astype(np.float64), None, t=t, m=m, w=w, a=a)
        return block

    columns = select_channels(adata, markers)
    descriptions = [f"logicle(t={t:g}, m={m:g}, w={w:g}, a={a:g})"] * len(columns)
    return _transform(adata, columns, apply, descriptions, keep_raw, force, copy)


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
    >>> adata = ch.io.read_fcs("already_transformed.fcs")  # doctest: +SKIP
    >>> ch.pp.mark_ready(adata)  # doctest: +SKIP
    """
    adata = editable(adata, copy)
    history.declare_ready(adata)
    history.record_step(adata, "mark_ready")
    return adata if copy else None


def _cofactors(
    adata: AnnData, cofactor: float | Mapping[str, float] | Sequence[float], markers: str | Sequence[str] | None
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    if isinstance(cofactor, Mapping | pd.Series):
        named = dict(cofactor)
        by_column = dict(zip(select_channels(adata, list(named)), named.values(), strict=True))
        columns = select_channels(adata, list(named) if markers is None else markers)
        if lacking := [adata.var_names[column] for column in columns if column not in by_column]:
            raise ValueError(f"cofactor has no value for {lacking}. Add them, or leave them out of markers.")
        values = [by_column[column] for column in columns]
    else:
        columns = select_channels(adata, markers)
        values = np.ravel(cofactor).tolist() * (len(columns) if np.ndim(cofactor) == 0 else 1)
        if len(values) != len(columns):
            raise ValueError(f"cofactor has {len(values)} values for the channels {list(adata.var_names[columns])}.")
    if not all(isinstance(value, Real) and 0 < float(value) < math.inf for value in values):
        raise ValueError(f"Each cofactor must be a positive number, not {cofactor!r}.")
    return columns, np.array(values, dtype=np.float64)


def _transform(
    adata: AnnData,
    columns: NDArray[np.intp],
    function: Callable[[NDArray[np.float32]], NDArray[np.floating]],
    descriptions: list[str],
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
    transforms = history.recorded_transforms(adata)
    transforms[columns] = descriptions
    adata.var["transform"] = transforms.tolist()
    step = ", ".join(dict.fromkeys(descriptions))
    finish(adata, step)
    log.info(f"Applied {step} to {', '.join(adata.var_names[columns])}.")
    return adata if copy else None
