"""What workspaces and Gating-ML share: a file's channels, their scales, and the shapes of gates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._utils.names import simplify
from .._export import Export

GatePath = tuple[str, ...]
Values = NDArray[np.float64]
Inside = NDArray[np.bool_]
Membership = dict[GatePath, Inside]
Scale = Callable[[Values], Values]


class Events:
    """A file's linear values, by detector."""

    def __init__(self, export: Export, keywords: dict[str, str]) -> None:
        self.export, self.keywords, self.n_events = export, keywords, len(export.values)

    def find(self, name: str) -> int | None:
        """Return a detector's column. FlowJo writes "_" for a slash in a name, and Gating-ML may name the marker."""
        channels = self.export.channels
        for names in ([each.detector for each in channels], [each.marker for each in channels]):
            for spell in (str, simplify):
                if len(found := [place for place, each in enumerate(names) if spell(each) == spell(name)]) == 1:
                    return found[0]
        return None

    def __getitem__(self, name: str) -> Values:
        if (column := self.find(name)) is None:
            raise ValueError(f"they need the channel {name!r}, which it lacks. Keep all that they or their matrix use.")
        return self.export.values[:, column].astype(np.float64)

    def unmixed(self, spectra: pd.DataFrame, dye: str) -> Values:
        """Return one dye's signal, given the share of each dye (rows) that reaches each detector (columns)."""
        weights = np.linalg.pinv(spectra.to_numpy(np.float64))[:, spectra.index.get_loc(dye)]
        signal = np.zeros(self.n_events)
        for detector, weight in zip(spectra.columns, weights, strict=True):
            if abs(weight) > 1e-12:
                signal += weight * self[detector]
        return signal


def points_of(element: Element, path: str) -> Values:
    """Return the coordinates of some vertices."""
    return np.array([[float(each.attrib["value"]) for each in vertex] for vertex in element.iterfind(path)])


def number_in(element: Element, name: str, default: float) -> float:
    """Return an attribute that may be absent."""
    return float(element.get(name) or default)


def standard_scale(kind: str, given: Mapping[str, Any]) -> Scale:
    """Return one of Gating-ML's transforms, which map the top of the scale to 1."""
    from flowutils import transforms

    known = {name.lower(): value for name, value in given.items()}
    t, m, a = float(known["t"]), float(known.get("m", 0)), float(known.get("a", 0))
    if kind == "flin":
        return lambda x: (x + a) / (t + a)
    if kind == "flog":
        return lambda x: np.log10(np.maximum(x, 1e-300) / t) / m + 1
    if kind == "fasinh":
        return lambda x: (np.arcsinh(x * np.sinh(m * np.log(10)) / t) + a * np.log(10)) / ((m + a) * np.log(10))
    function, w = {"logicle": transforms.logicle, "hyperlog": transforms.hyperlog}[kind], float(known["w"])
    return lambda x: function(x, None, t=t, m=m, w=w, a=a)


def in_polygon(axes: Sequence[Values], vertices: Values) -> Inside:
    """Count the edges that a ray to the right of each point crosses."""
    (x, y), inside = axes, np.zeros(len(axes[0]), dtype=bool)
    for (x_a, y_a), (x_b, y_b) in zip(vertices, np.roll(vertices, 1, axis=0), strict=True):
        if y_a != y_b:
            inside ^= ((y_a > y) != (y_b > y)) & (x < x_a + (y - y_a) * (x_b - x_a) / (y_b - y_a))
    return inside
