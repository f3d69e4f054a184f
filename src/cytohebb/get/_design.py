"""From a table of samples to the comparisons that it allows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.rules import words_of
from .._store.groups import value_per_group
from .._store.labels import UNASSIGNED
from .._utils import log
from .._utils.arguments import check_choice
from .._utils.names import list_some
from ..core.linear_models import Contrast, Doubles

Trend = Literal["linear", "rank"] | None
_CONTROL = re.compile(
    r"controls?|ctrl|ctl|ref|reference|mock|unstim(ulated)?|basal|healthy|wt|wild ?type"
    r"|untreated|vehicle|baseline|before"
)
# A formula is run as Python, so only these pass: columns, sums, interactions, and a few functions of a column.
_NAME = r"(?:`[^`]+`|(?!\d)\w+)"
_TERM = rf"\s*(?:{_NAME}|(?:C|log|log2|log10|scale)\(\s*{_NAME}\s*\)|1)\s*"
_FORMULA = re.compile(rf"{_TERM}(?:[+:*]{_TERM})*")
# Batches and donors are often numbered, and are no quantity. A patient's age is one.
_NUMBERED = re.compile(
    r"(batch(es)?|\b(plate|run|donor|patient|site)s?) ?(id|number|num|no|nr|code|index|date|day|\d+)?$"
)
_FAILED_CELLS, _FAILED_SHARE = 30, 0.1  # of the median sample


class Comparison(NamedTuple):
    """One condition against the reference, or a trend. ``pooling`` says which samples make up each replicate."""

    condition: Any
    reference: Any
    pooling: Doubles
    contrast: Contrast
    is_tested: np.ndarray
    is_reference: np.ndarray
    is_paired: bool

    @property
    def names(self) -> dict[str, Any]:
        """The columns that say in a table what was compared."""
        return {"condition": self.condition, "reference": "trend" if self.reference is None else self.reference}


class Design(NamedTuple):
    """The comparisons among some samples, and the model in words."""

    comparisons: list[Comparison]
    words: str

    def described(self, clusters: str, by: str, condition: str, paired: str | None) -> dict[Any, Any]:
        """Return what a table of results carries in its ``attrs``, for people and for plots."""
        return {"model": self.words, "clusters": clusters, "by": by, "condition": condition, "paired": paired}


def read_design(
    adata: AnnData,
    sizes: pd.Series,
    condition: str,
    reference: Any,
    paired: str | None,
    covariates: str | Sequence[str] | None,
    trend: Trend,
) -> Design:
    """Plan the comparisons among samples with these numbers of cells, or say why there can be none."""
    by = str(sizes.index.name)
    if UNASSIGNED in sizes.index:
        raise ValueError(f"obs[{by!r}] is missing for some cells. Fill it in or drop them.")
    check_choice("trend", trend, (None, "linear", "rank"))
    conditions = value_per_group(adata, by, condition)
    levels = list(pd.Categorical(conditions).remove_unused_categories().categories)
    if len(levels) < 2:
        raise ValueError(f"obs[{condition!r}] has only the conditions {levels}. A comparison needs two.")
    units = sizes.index.to_series() if paired is None else value_per_group(adata, by, paired).astype(object)
    adjusted, terms = _covariates(adata, by, covariates, condition, paired)
    failed = (sizes < _FAILED_CELLS) & (sizes < _FAILED_SHARE * sizes.median())
    left_out = {
        f"without a {condition}": conditions.isna(),
        f"without a {paired}": units.isna(),
        "without a value for every covariate": adjusted.isna().any(axis=1),
        f"with under {_FAILED_CELLS} cells": failed,
    }
    notes = [f"Left out the samples {why}: {list(sizes.index[some])}." for why, some in left_out.items() if some.any()]
    samples = pd.DataFrame({"unit": pd.factorize(units)[0], "level": conditions.astype(object)}, sizes.index)
    samples = samples.assign(row=np.arange(len(samples)))[~np.any(list(left_out.values()), axis=0)]

    if trend is None and reference is None and _is_continuous(conditions):
        trend = "linear"
    if trend is None:
        reference = _reference(levels, reference, condition)
        plans = _by_level(samples, levels, reference, paired, notes)
    else:
        plans = _by_trend(samples, condition, trend, reference)
    comparisons, problems = [], []
    for name, chosen, is_paired in plans:
        try:
            comparisons.append(_comparison(name, reference, chosen, adjusted, terms, paired if is_paired else None))
        except ValueError as error:
            problems.append(str(error))
    if not comparisons:
        raise ValueError(problems[0])
    for note in (notes := notes + problems):
        log.warning(note)
    return Design(comparisons, " ".join([_in_words(comparisons, condition, trend, paired or by, terms), *notes]))


def _is_continuous(conditions: pd.Series) -> bool:
    """Tell a measure such as age, of which most values occur once, from numbered groups."""
    counts = conditions.value_counts()
    return conditions.dtype.kind in "iuf" and len(counts) > 4 and counts.median() < 2


def _reference(levels: list[Any], given: Any, condition: str) -> Any:
    if given is None:
        names = {level: words_of(str(level)) for level in levels}
        whole = [level for level in levels if _CONTROL.fullmatch(names[level])]
        in_part = [level for level in levels if any(map(_CONTROL.fullmatch, names[level].split()))]
        # Of "WT treated" and "WT untreated", the second is the more of a control.
        in_part.sort(key=lambda level: -sum(bool(_CONTROL.fullmatch(word)) for word in names[level].split()))
        return (whole or in_part or levels)[0]
    spellings = {f"{level:g}": level for level in levels if isinstance(level, float)} | {
        str(each): each for each in levels
    }
    if (reference := spellings.get(str(given), given)) not in levels:
        raise KeyError(f"reference={given!r} is not a condition in obs[{condition!r}]. Choose among {levels}.")
    return reference


def _by_level(
    samples: pd.DataFrame, levels: list[Any], reference: Any, paired: str | None, notes: list[str]
) -> Iterator[tuple[Any, pd.DataFrame, bool]]:
    """Compare within donors where most have both conditions, and between them otherwise."""
    n_levels = samples.groupby("unit")["level"].transform("nunique")
    for level in (level for level in levels if level != reference):
        tested, baseline = (set(samples["unit"][samples["level"] == each]) for each in (level, reference))
        is_compared, both = samples["level"].isin([level, reference]), samples["unit"].isin(tested & baseline)
        is_paired = len(tested & baseline) >= max(2, min(len(tested), len(baseline)) / 2)
        if is_paired:
            kept = both
            why = f"that have no pair in {level} and {reference}"
        else:
            larger = level if len(tested) > len(baseline) else reference
            kept = (is_compared | (n_levels == 1)) & ~(both & (samples["level"] == larger))
            why = f"of {larger} whose {paired} is on both sides"
        if (is_compared & ~kept).any():
            notes.append(f"Left out the samples {why}: {list(samples.index[is_compared & ~kept])}.")
        yield level, samples.assign(x=(samples["level"] == level).astype(float))[kept], is_paired


def _by_trend(
    samples: pd.DataFrame, condition: str, trend: Trend, reference: Any
) -> Iterator[tuple[Any, pd.DataFrame, bool]]:
    if reference is not None:
        raise ValueError("A trend has no reference. Leave out one of the two.")
    numbers = pd.to_numeric(samples["level"], errors="coerce").astype(float)
    if not np.isfinite(numbers).all():
        bad = samples["level"][~np.isfinite(numbers)].iloc[0]
        raise ValueError(f"A trend needs numbers, and obs[{condition!r}] has {bad!r}. Drop the units, or the trend.")
    varies = numbers.groupby(samples["unit"]).nunique() > 1
    is_paired = bool(varies.sum() >= max(2, len(varies) / 2))
    samples = samples.assign(x=numbers if trend == "linear" else numbers.rank(method="dense") - 1)
    yield condition, samples.assign(level=numbers if is_paired else 0).assign(trend=True), is_paired


def _comparison(
    name: Any, reference: Any, samples: pd.DataFrame, adjusted: pd.DataFrame, terms: str, paired: str | None
) -> Comparison:
    """Pool the samples of one donor and condition, and check that what is left can answer the question."""
    replicates = samples.groupby(["unit", samples["level"].astype(str)], sort=False).ngroup().to_numpy()
    pooling = np.zeros((replicates.max(initial=-1) + 1, len(adjusted)))
    pooling[replicates, samples["row"]] = 1
    rows = samples.groupby(replicates).agg({"unit": "first", "level": "first", "x": "mean"})
    tested, covariates = rows["x"].to_numpy(), pooling @ adjusted.fillna(0).to_numpy() / pooling.sum(axis=1)[:, None]
    if "trend" in samples:
        is_reference = tested == tested.min(initial=np.inf)
        is_tested = ~is_reference
    else:
        is_tested, is_reference = tested == 1, (rows["level"] == reference).to_numpy()
        others = pd.get_dummies(rows["level"].astype(str).mask(is_tested | is_reference), dtype=float)
        covariates = np.column_stack([covariates, others])
        if min(is_tested.sum(), is_reference.sum()) < 2:
            raise ValueError(
                f"{name!r} has {is_tested.sum()} and {reference!r} {is_reference.sum()} replicates, and a test needs "
                "at least 2 of each. Cells are not replicates, nor are samples of one donor. Add samples."
            )
    blocks = pd.factorize(rows["unit"])[0] if paired else np.zeros(len(rows), np.intp)
    covariates = (covariates - covariates.mean(axis=0)) / np.maximum(covariates.std(axis=0), 1e-9)
    known = np.column_stack([np.eye(blocks.max(initial=0) + 1)[blocks], covariates])
    rank = np.linalg.matrix_rank(known, tol=1e-6)
    if np.linalg.matrix_rank(np.column_stack([known, tested / (np.ptp(tested) or 1)]), tol=1e-6) == rank:
        raise ValueError(
            f"{name!r} coincides with {terms or paired or 'the one value that is left'}, so nothing tells their "
            "effects apart. It takes samples of both conditions within one of its groups."
        )
    if len(rows) <= rank + 1:
        raise ValueError(
            f"{len(rows)} replicates are too few to test {name!r} beside {terms or 'their mean'}. Add samples."
        )
    return Comparison(
        name, reference, pooling, Contrast(tested, covariates, blocks), is_tested, is_reference, bool(paired)
    )


def _covariates(
    adata: AnnData, by: str, covariates: str | Sequence[str] | None, condition: str, paired: str | None
) -> tuple[pd.DataFrame, str]:
    """Return the columns to adjust for, with NaN where a sample lacks a value, and their terms in words."""
    index = value_per_group(adata, by, condition).index
    names = [] if covariates is None else [covariates] if isinstance(covariates, str) else list(covariates)
    if not (
        formula := " + ".join(f"`{name}`" if name in adata.obs else str(name).strip().lstrip("~") for name in names)
    ):
        return pd.DataFrame(index=index), ""
    if not _FORMULA.fullmatch(formula):
        raise ValueError(
            f"covariates={covariates!r} is no formula such as 'batch + age + log(weight)'. Join columns by +, : or *, "
            "and put a name with spaces in `backticks`."
        )
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    used = {name.strip("`") for name in re.findall(rf"{_NAME}(?![\w(])", formula)}
    table = pd.DataFrame({name: value_per_group(adata, by, name) for name in used}, index)
    for name in used:
        if table[name].dtype.kind not in "iuf" or _NUMBERED.search(words_of(name)):
            table[name] = table[name].astype(object).map(str, na_action="ignore").astype("category")
    terms = [term for term in Formula(formula) if str(term) not in ("1", condition, f"C({condition})", paired)]
    if any(condition in str(term).split(":") for term in terms):
        raise ValueError(f"covariates has an interaction with {condition!r}. Join the two columns into one condition.")
    with suppress(ValueError, TypeError, FormulaicError), np.errstate(all="ignore"):
        matrix = pd.DataFrame(
            Formula([*Formula("1"), *terms]).get_model_matrix(table.dropna(), context={}, na_action="ignore")
        )
        adjusted = matrix.astype(float).iloc[:, 1:].replace([np.inf, -np.inf], np.nan)
        return adjusted.set_axis(table.dropna().index).reindex(index), ", ".join(map(str, terms))
    raise ValueError(f"covariates={covariates!r} cannot be worked out. Take logarithms only of columns of numbers.")


def _in_words(comparisons: list[Comparison], condition: str, trend: Trend, unit: str, terms: str) -> str:
    first = comparisons[0]
    if trend is None:
        counts = [f"{each.condition} ({each.is_tested.sum()})" for each in comparisons]
        question = f"{list_some(counts)} against {first.reference} ({first.is_reference.sum()})"
    else:
        question = (
            f"The trend with each {'unit' if trend == 'linear' else 'step'} of {condition} ({len(first.pooling)})"
        )
    kinds = {each.is_paired for each in comparisons}
    replicates = f"within each {unit}" if all(kinds) else f"with each {unit} as a replicate"
    replicates += ", and within it where it has both" if len(kinds) > 1 else ""
    return f"{question}, {replicates}{f', adjusted for {terms}' if terms else ''}."
