"""Which cells a batch correction is fitted on, and which batches it can compare."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._store.groups import SKETCH_WEIGHT, cell_weights, is_clean, names_of
from .._utils.arguments import obs_column
from .._utils.layers import dense_block, obs_of
from ..core.batches import Cells, Curves, Numbers, fit_curves
from ..core.graph import Floats
from ..core.parallel import Workers

Anchors = str | Sequence[str] | NDArray[np.bool_] | None
_LEAST_CELLS, _SMALL = 30, 300
_FITTED_CELLS, _LEAST_PER_BATCH, _KEPT_CELLS = 40_000, 2_000, 20_000
_MOST_REPLICATES, _LEAST_PER_REPLICATE = 8, 100
_MOST_LEVELS, _MOST_BATCHES = 8, 500
_YES, _NO = ("true", "yes", "y", "1", "1.0", "x"), ("false", "no", "n", "0", "0.0", "", "nan")
_FIXED = ""  # the batch of the cells that others are fitted onto


class Drawn(NamedTuple):
    """Some cells of each sample. ``table`` has each one's ``batch``, protected ``group``, ``sample`` and ``anchor``."""

    values: Floats
    table: pd.DataFrame

    def where(self, chosen: pd.Series) -> Drawn:
        """Return some of them."""
        return Drawn(self.values[chosen.to_numpy(bool)], self.table[chosen].reset_index(drop=True))


class Correction(NamedTuple):
    """Each batch's curves, and for those that did not get the full correction, what they got and why."""

    markers: list[str]
    curves: dict[str, Curves]
    notes: dict[str, str]


def as_flags(column: pd.Series) -> NDArray[np.bool_] | None:
    """Read a column of yes and no as people type them. None if it holds anything else."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    words = pd.Index(["" if pd.isna(value) else str(value).strip().lower() for value in values])
    return words.isin(_YES)[codes] if words.isin(_YES + _NO).all() else None


def find_anchors(adata: AnnData, anchors: Anchors, *, must_exist: bool = True) -> NDArray[np.bool_]:
    """Tell which cells are of the reference samples."""
    if anchors is None:
        return np.zeros(adata.n_obs, dtype=bool)
    if isinstance(anchors, str) and anchors in adata.obs:
        flags = as_flags(obs_column(adata, anchors))
        if flags is None:
            raise ValueError(f"anchors: the column {anchors!r} must say True or False of each sample.")
    elif (given := np.atleast_1d(np.asarray(anchors))).dtype == bool and len(given) == adata.n_obs:
        flags = given
    else:
        samples = pd.Categorical(obs_of(adata).get("sample", [None] * adata.n_obs)).rename_categories(str)
        if must_exist and (unknown := [name for name in map(str, given[:20]) if name not in samples.categories]):
            raise KeyError(f"anchors: {unknown[0]!r} is neither a sample nor a column of obs. Name one or the other.")
        flags = samples.isin(given.astype(str))
    if must_exist and not flags.any():
        raise ValueError("anchors marks no cell. Mark the reference sample of each batch, or leave it out.")
    return flags


def draw(
    adata: AnnData, columns: list[int], batch: str | None, protect: list[str], is_anchor: NDArray[np.bool_], seed: int
) -> Drawn:
    """Take about as many clean cells of each batch, and within it of each sample. Anchors get as many again."""
    obs, rng = obs_of(adata), np.random.default_rng(seed)
    keys = [key for key in dict.fromkeys([batch, *protect, "sample"]) if key in obs]
    units = obs[keys].assign(**{" anchor": is_anchor}).groupby([*keys, " anchor"], observed=True, dropna=False).ngroup()
    members = list(pd.Series(units).groupby(np.where(is_clean(adata), units, -1)).indices.items())
    members = [(unit, rows) for unit, rows in members if unit != -1]
    if not members:
        raise ValueError("obs['clean'] is False for every event, so there are no cells to compare.")
    first = obs.iloc[[rows[0] for _, rows in members]]
    table = pd.DataFrame(
        {
            "batch": _FIXED if batch is None else np.asarray(names_of(first[batch])),
            "group": ["|".join(levels) for levels in zip(*(_levels(first[key]) for key in protect), strict=True)] or "",
            "sample": pd.factorize(first.get("sample", np.zeros(len(first))))[0],
            "anchor": is_anchor[[rows[0] for _, rows in members]],
        }
    )
    if (n_batches := table["batch"].nunique()) > _MOST_BATCHES:
        raise ValueError(
            f"{batch!r} has {n_batches:,} values, and a study can have {_MOST_BATCHES} batches. Name another."
        )
    per_batch = _KEPT_CELLS if batch is None else max(_FITTED_CELLS // n_batches, _LEAST_PER_BATCH)
    quotas = -(-per_batch // table.groupby(["batch", "anchor"])["sample"].transform("size"))
    # A sketch over-represents rare cells, which drawing by weight undoes.
    weights, drawn = cell_weights(adata) if SKETCH_WEIGHT in obs else None, []
    for (_, rows), quota in zip(members, quotas, strict=True):
        chances = None if weights is None else weights[rows] / weights[rows].sum()
        drawn.append(rng.choice(rows, min(quota, len(rows)), replace=False, p=chances))
    values = dense_block(adata.X, np.concatenate(drawn), columns)
    table = table.loc[table.index.repeat(list(map(len, drawn)))].reset_index(drop=True)
    return Drawn(values, table).where(pd.Series(np.isfinite(values).all(axis=1)))


def _levels(column: pd.Series) -> list[str]:
    """Name each value. A measure such as age, in which no two samples agree, counts by thirds."""
    if column.dtype.kind in "iuf" and column.nunique() > _MOST_LEVELS:
        column = pd.qcut(column, 3, duplicates="drop")
    return list(names_of(column).astype(object).astype(str))


def are_confounded(table: pd.DataFrame) -> bool:
    """Tell whether several batches have no protected group in common."""
    return table["batch"].nunique() > 1 and table.groupby("group")["batch"].nunique().max() < 2


def fit_correction(
    drawn: Drawn, markers: list[str], types: Numbers, onto: Drawn | None, seed: int, workers: Workers
) -> Correction:
    """Align the batches with each other, or with cells that stay as they are. Those with anchors go first."""
    sizes = drawn.table["batch"].value_counts(sort=False)
    notes = {
        str(batch): f"left as read, with under {_LEAST_CELLS} cells" for batch in sizes.index[sizes < _LEAST_CELLS]
    }
    left, curves = drawn.where(~drawn.table["batch"].isin(notes)), dict[str, Curves]()

    def align(cells: Drawn, fixed: Drawn | None) -> None:
        cells = cells if fixed is None else _joined(fixed, cells)
        groups = cells.table["group"]
        shared = groups.map(cells.table.groupby("group")["batch"].nunique() > 1)
        if fixed is not None and not shared[cells.table["batch"] == _FIXED].any():
            shared[:] = False
        for batch in set(cells.table["batch"]) - set(cells.table["batch"][shared]) - {_FIXED}:
            notes[batch] = "left as read, since no other batch has its conditions"
        if not len((cells := cells.where(shared)).values):
            return
        codes, batches = pd.factorize(cells.table["batch"])
        is_small = (np.bincount(codes) < _SMALL) & (batches != _FIXED)
        notes.update(dict.fromkeys(batches[is_small], f"only shifted and scaled, with under {_SMALL} cells"))
        fitted = fit_curves(
            _replicates(cells, codes), types, is_small, first_is_fixed=fixed is not None, seed=seed, workers=workers
        )
        curves.update({batch: each for batch, each in zip(batches, fitted, strict=True) if batch != _FIXED})

    def finished() -> Drawn:
        done = left.where(left.table["batch"].isin(curves))
        for batch, rows in done.table.groupby("batch").indices.items():
            done.values[rows] = curves[str(batch)].corrected(done.values[rows])
        return done

    anchors = left.where(left.table["anchor"] & (onto is None or bool(onto.table["anchor"].any())))
    anchors = anchors.where(anchors.table.groupby("batch")["sample"].transform("size") >= _LEAST_CELLS)
    if anchors.table["batch"].nunique() > (onto is None):
        # Anchors are one sample, whatever condition the sheet gives them, unless each batch has several kinds.
        known = None if onto is None else onto.where(onto.table["anchor"])
        if anchors.table.groupby("batch")["group"].nunique().max() == 1:
            anchors, known = _ungrouped(anchors), known and _ungrouped(known)
        align(anchors, known)
        rest = left.where(~left.table["batch"].isin(curves))
        notes |= dict.fromkeys(rest.table["batch"], "fitted on all its samples, for lack of an anchor")
        if curves and len(rest.values):
            align(rest, onto or finished())
        return Correction(markers, curves, notes)
    if drawn.table["anchor"].any():
        notes |= dict.fromkeys(left.table["batch"], "fitted on all its samples, since no two batches have an anchor")
    is_large = left.table["batch"].map(sizes >= _SMALL)
    if onto is not None or is_large.all() or not is_large.any():
        align(left, onto)
    else:  # so that a small batch has no say in the shared scale
        if (large := left.where(is_large)).table["batch"].nunique() > 1:
            align(large, None)
        align(left.where(~is_large), finished() if curves else large)
    return Correction(markers, curves, notes)


def _ungrouped(cells: Drawn) -> Drawn:
    return Drawn(cells.values, cells.table.assign(group=""))


def _joined(fixed: Drawn, cells: Drawn) -> Drawn:
    """Put the fixed cells first. Where only one side has conditions, neither has."""
    if not (fixed.table["group"].any() and cells.table["group"].any()):
        fixed, cells = _ungrouped(fixed), _ungrouped(cells)
    table = pd.concat([fixed.table.assign(batch=_FIXED), cells.table], ignore_index=True)
    return Drawn(np.concatenate([fixed.values, cells.values]), table)


def _replicates(cells: Drawn, batches: Numbers) -> Cells:
    """Replicates are samples, or pools of them where they are many or small, or halves if no batch has two alike."""
    table = pd.DataFrame({"batch": batches, "group": pd.factorize(cells.table["group"])[0]})
    samples = cells.table["sample"].groupby([table["batch"], table["group"]])
    n_parts = np.clip(samples.transform("size") // _LEAST_PER_REPLICATE, 1, _MOST_REPLICATES)
    has_repeats = samples.nunique().max() > 1
    table["part"] = (samples.rank(method="dense").astype(int) if has_repeats else samples.cumcount() % 2) % n_parts
    replicates = table.groupby(["batch", "group", "part"]).ngroup().to_numpy().astype(np.intp)
    described = table.groupby(replicates).first()
    return Cells(
        cells.values,
        replicates,
        described["batch"].to_numpy(),
        described["group"].to_numpy(),
        bool(cells.table["anchor"].all()),
    )
