"""Parameter descriptions that several functions share."""

from collections.abc import Callable
from textwrap import indent
from typing import Any

_MATRIX = """\
markers
    The channels to measure distances on, named as people say them: "CD45" finds "115-CD45". By default, the type
    markers: no state markers, and no time, scatter, DNA, viability or other technical channels.
layer
    Take the markers from this layer and not from ``X``.
use_rep
    Take this entry of ``obsm`` in place of markers."""

_SHARED = {
    "matrix": _MATRIX,
    "inherited": f"{_MATRIX} These three default to those of a graph from ``pp.neighbors``.",
    "graph": f"""\
k
    Neighbours per cell, not counting the cell. This and the next three default to those of a graph from
    ``pp.neighbors``; with none, k is 30.
{_MATRIX}
neighbors_key
    The stored graph, from :func:`cytohebb.pp.neighbors` or scanpy. It is used only if it agrees with the arguments
    above and with the present values. A graph that you made is never overwritten.""",
    "tree": """\
adata
    An object on which :func:`cytohebb.tl.rhlc` has run.
key
    The ``key_added`` of that run, or of a recut.""",
    "design": """\
adata
    The cells, or a cohort's tally.
clusters
    The column of ``obs`` with the clusters, populations or gates.
condition
    The column of ``obs`` with each sample's condition. Samples without one are left out.
reference
    The condition to compare the others with. By default one that reads as a control, such as "ctrl", "mock" or "WT",
    or else the first.
paired
    The column of ``obs`` with the donors, who are then the replicates. Samples of one donor and condition are pooled.
    Conditions are compared within donors if most have both, and between them otherwise.
covariates
    What to adjust for: columns of ``obs``, or a formula such as ``"batch + sex + log(age)"``.
trend
    Take the condition as a number, such as a dose, and test the change with each unit ("linear") or with each step
    to the next value ("rank"). Numbers of which most occur once are taken as "linear" by default.
by
    The column of ``obs`` with the samples.""",
    "run": """\
random_state
    The seed. It gives the same result at any number of threads.
n_jobs
    Threads. By default as many as numba uses, which is all cores unless you have limited it.
copy
    Return a changed copy and leave ``adata`` as it is.""",
}


def with_shared_text[F: Callable[..., Any]](function: F) -> F:
    """Fill in the shared texts, such as ``{matrix}``, each alone on a line of the docstring."""
    lines = []
    for line in (function.__doc__ or "").splitlines():
        text = _SHARED.get(line.strip().strip("{}")) if line.strip().startswith("{") else None
        lines.append(indent(text, line[: line.index("{")]) if text else line)
    function.__doc__ = "\n".join(lines)
    return function
