"""The gates of a FlowJo 10 workspace.

FlowJo gates on its plots. Each axis maps its range to 0 to 1 and piles the events beyond at its ends, and the edges of
a gate are straight there.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from .._paths import base_name
from .._scaling import time_step
from .shapes import Events, GatePath, Inside, Membership, Scale, Values, in_polygon, points_of, standard_scale

_N_BINS, _N_STEPS = 256, 4096
_NODES = ("Population", "AndNode", "OrNode", "NotNode")
_EDGE = 1e-9  # keeps the piles inside a gate that ends with the axis
# Beside the events within a bin of a gate's edge, this share may differ.
_SLACK = 0.002


class Workspace:
    """The samples of a workspace."""

    def __init__(self, root: Element) -> None:
        self._samples = [Sample(each) for each in root.iterfind("SampleList/Sample[SampleNode]")]

    def sample(self, file: str, acquired_as: str, template: str | None) -> Sample:
        """Find a file's sample: by its path, its name, or the name that it was acquired under."""
        names = [sample.name for sample in self._samples]
        if template is not None and template not in names:
            raise KeyError(f"The workspace has no sample {template!r}. Choose among {names}.")
        tests = [(base_name(file), "file"), (base_name(file), "name"), (acquired_as.strip(), "acquired_as")]
        fits = (
            [sample for sample in self._samples if wanted and getattr(sample, known_by) == wanted]
            for wanted, known_by in (tests if template is None else [(template, "name")])
        )
        if len(found := next(filter(None, fits), [])) != 1:
            raise ValueError(
                f"{file or 'adata'} fits {'several' if found else 'none'} of the workspace's samples {names}. "
                "Name the samples after their files in FlowJo, or apply one sample's gates to all with template=."
            )
        return found[0]


class Sample:
    """A sample's matrix, axes and gates."""

    def __init__(self, element: Element) -> None:
        self._node, self._matrix = element.findall("SampleNode")[0], element.find("spilloverMatrix")
        self._axes = {each.attrib["name"]: axis for axis in element.iterfind("Transformations/*") for each in axis}
        self._nodes = dict(_walk(self._node, ()))
        self.name = self._node.get("name", "")
        self.file = next((base_name(unquote(each.get("uri", ""))) for each in element.iterfind("DataSet")), "")
        keywords = {each.get("name"): each.get("value", "") for each in element.iterfind("Keywords/Keyword")}
        self.acquired_as = keywords.get("$FIL", self.name).strip()

    def gate(self, events: Events, nudges: tuple[int, int] = (0, 0)) -> Membership:
        """Return the events in each gate, after moving them by so many bins along a plot's two axes."""
        by_name = {"/".join(path): path for path in self._nodes}
        plotted = cache(lambda name: self._plotted(events, name))

        @cache
        def inside(path: GatePath) -> Inside:
            if not path:
                return np.ones(events.n_events, dtype=bool)
            node = self._nodes[path]
            if node.tag != "Population":
                parts = [
                    inside(by_name[each.attrib["name"].strip("/")]) for each in node.iterfind("Dependents/Dependent")
                ]
                own = np.all(parts, axis=0) if node.tag == "AndNode" else np.any(parts, axis=0)
                return inside(path[:-1]) & (own ^ (node.tag == "NotNode"))
            shape, rows = node.findall("Gate/*")[0], np.flatnonzero(inside(path[:-1]))
            names = [each.attrib["name"] for each in shape.iterfind("dimension/fcs-dimension")]
            axes = [plotted(name)[0][rows] + nudge / _N_BINS for name, nudge in zip(names, nudges, strict=False)]
            found = np.zeros(events.n_events, dtype=bool)
            found[rows] = _in_shape(shape, path[-1], axes, [plotted(name)[1] for name in names])
            return found if shape.get("eventsInside") != "0" else inside(path[:-1]) & ~found

        return {path: inside(path) for path in self._nodes}

    def departures(self, events: Events, found: Membership) -> dict[GatePath, str]:
        """Compare with the counts that FlowJo has stored for the whole file."""
        if int(self._node.get("count", events.n_events)) not in (events.n_events, -1):
            return {}  # FlowJo had other events
        stored = {path: int(node.get("count", -1)) for path, node in self._nodes.items()}
        doubtful = [
            path for path, count in stored.items() if count >= 0 and abs(found[path].sum() - count) > _SLACK * count
        ]
        nudged = [found, *(self.gate(events, nudges) for nudges in product((-1, 1), (-1, 1)) if doubtful)]
        departures = {}
        for path in doubtful:
            least, most = (combine([each[path] for each in nudged], axis=0).sum() for combine in (np.all, np.any))
            if not least * (1 - _SLACK) <= stored[path] <= most * (1 + _SLACK):
                departures[path] = f"has {found[path].sum():,} events, and {stored[path]:,} in FlowJo"
        return departures

    def _plotted(self, events: Events, name: str) -> tuple[Values, Scale]:
        """Return the events' places on an axis, and its scale."""
        plain, matrix = name, self._matrix
        if matrix is not None:
            plain = name.removeprefix(matrix.get("prefix", "")).removesuffix(matrix.get("suffix", ""))
        is_in_file = any(channel.detector == name for channel in events.export.channels)
        if matrix is None or plain == name or is_in_file:
            values = events[name]
        else:
            rows = {
                row.attrib["parameter"]: {each.attrib["parameter"]: float(each.attrib["value"]) for each in row}
                for row in matrix.iterfind("spillover")
            }
            values = events.unmixed(pd.DataFrame(rows).T, plain)
        if (axis := self._axes.get(name, self._axes.get(plain))) is None:
            top = float(np.nanmax(np.abs(values), initial=1)) * 4
            return values / top + 0.5, lambda x: x / top + 0.5
        if axis.tag == "linear":  # the gain of time takes the place of $TIMESTEP
            values *= float(axis.get("gain", 1)) / (
                time_step(events.keywords, self.name) if name.lower() == "time" else 1
            )
        scale = _scale(axis, name)
        return scale(values), scale


def _walk(node: Element, path: GatePath) -> Iterator[tuple[GatePath, Element]]:
    for child in node.iterfind("Subpopulations/*"):
        if child.tag in _NODES:
            yield (*path, child.attrib["name"]), child
            yield from _walk(child, (*path, child.attrib["name"]))


def _in_shape(shape: Element, name: str, axes: list[Values], scales: list[Scale]) -> Inside:
    piled = [places.clip(_EDGE, 1 - _EDGE) for places in axes]
    if shape.tag == "RectangleGate":
        inside = np.ones(len(axes[0]), dtype=bool)
        for dimension, scale, *places in zip(shape.iterfind("dimension"), scales, axes, piled, strict=True):
            low, high = (
                scale(np.array([float(text)]))[0] if (text := dimension.get(end)) else default
                for end, default in (("min", -np.inf), ("max", np.inf))
            )
            # A border beyond the axis, which FlowJo cannot draw, is taken as it is written.
            x = places[1] if low < 1 and high > 0 else places[0]
            inside &= (low <= x) & (x < high)
        return inside
    if shape.tag == "PolygonGate":
        vertices = [scale(each.copy()) for scale, each in zip(scales, points_of(shape, "vertex").T, strict=True)]
        return in_polygon(piled, np.column_stack(vertices))
    if shape.tag == "EllipsoidGate":  # which is stored in the plot's bins
        foci, edge = points_of(shape, "foci/vertex") / _N_BINS, points_of(shape, "edge/vertex") / _N_BINS
        length = np.linalg.norm(edge[:, None] - edge, axis=2).max()
        return np.sum([np.hypot(piled[0] - x, piled[1] - y) for x, y in foci], axis=0) <= length
    raise ValueError(f"{name!r} is a {shape.tag}, which we cannot draw. Make it a polygon in FlowJo.")


def _scale(axis: Element, name: str) -> Scale:
    given = axis.attrib
    if axis.tag == "linear":
        low, high = float(given["minRange"]), float(given["maxRange"])
        return lambda x: (x - low) / (high - low)
    if axis.tag == "log":
        decades = float(given["decades"])
        return standard_scale("flog", {"t": float(given["offset"]) * 10**decades, "m": decades})
    if axis.tag == "biex":
        return _biex(*(float(given[each]) for each in ("width", "neg", "pos", "maxRange")))
    if axis.tag in ("logicle", "hyperlog", "fasinh"):
        return standard_scale(axis.tag, given)
    raise ValueError(f"the axis of {name} has the scale {axis.tag!r}, which we lack. Choose another in FlowJo.")


def _biex(width: float, negative: float, positive: float, top: float) -> Scale:
    """Return FlowJo's biexponential scale: a logicle curve whose zero falls on one of 4,096 steps."""
    from scipy.optimize import brentq

    half_width = np.log10(max(abs(width), 1)) / 2
    below = max(negative, 0) + half_width
    zero = min(int(_N_STEPS * below / (below + positive - half_width)), _N_STEPS // 2)
    decades = below * _N_STEPS / zero if zero else positive - half_width
    w, rise = half_width / decades, np.log(10) * decades
    fall = brentq(lambda d: 2 * np.log(d / rise) + w * (rise + d), 1e-12, rise) if w else rise
    # The steps go on for three more axes, so that values far beyond the top keep their order.
    steps = np.arange(zero, 4 * _N_STEPS)
    places = steps / (_N_STEPS + 1)
    curve = np.exp(rise * places) - np.exp((rise + fall) * (w + below / decades) - fall * places)
    sizes = (curve - curve[0]) * top / np.exp(rise)
    return lambda x: (zero + np.sign(x) * np.interp(np.abs(x), sizes, steps - zero)) / _N_STEPS
