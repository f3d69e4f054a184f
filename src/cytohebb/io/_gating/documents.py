"""Strategies as Gating-ML 2.0 and as a FlowJo 10 workspace."""

import re
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pandas as pd

from ..._utils.names import make_unique
from .shapes import Values, standard_scale
from .strategy import Axis, Shape, Strategy

_STANDARD = "http://www.isac-net.org/std/Gating-ML/v2.0"
_NAMESPACES = {"gating": "gating", "transforms": "transformations", "data-type": "datatypes"}
_PREFIX, _GROUP = "Comp-", "All Samples"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _text(value: object) -> str:
    return f"{value:.9g}" if isinstance(value, float | np.floating) else _NOT_IN_XML.sub(" ", str(value))


def _add(parent: Element, tag: str, attributes: dict[str, Any] | None = None, /, **plain: Any) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in ((attributes or {}) | plain).items()})


def _root(tag: str, **plain: str) -> Element:
    return Element(tag, plain | {f"xmlns:{prefix}": f"{_STANDARD}/{name}" for prefix, name in _NAMESPACES.items()})


def _add_shape(
    parent: Element,
    shape: Shape,
    corners: Values,
    dimensions: list[tuple[str, dict[str, str]]],
    attributes: dict[str, Any],
) -> Element:
    """Write a gate, given each dimension's channel and attributes."""
    gate = _add(parent, f"gating:{'Rectangle' if shape.is_box else 'Polygon'}Gate", attributes)
    for (channel, own), side in zip(dimensions, corners.T, strict=True):
        ends = zip(("gating:min", "gating:max"), side, strict=True) if shape.is_box else ()
        dimension = _add(gate, "gating:dimension", own | {end: value for end, value in ends if np.isfinite(value)})
        _add(dimension, "data-type:fcs-dimension", {"data-type:name": channel})
    for corner in () if shape.is_box else corners:
        vertex = _add(gate, "gating:vertex")
        for value in corner:
            _add(vertex, "gating:coordinate", {"data-type:value": value})
    return gate


def gating_ml(strategy: Strategy, *, own_matrices: bool, with_time: bool) -> Element:
    """Write one strategy. With ``own_matrices``, each file is compensated by the matrix that it holds."""
    root, matrix = _root("gating:Gating-ML"), strategy.spillover
    shapes = {place: shape for place, shape in enumerate(strategy.shapes) if with_time or place != strategy.time_gate}
    used = dict.fromkeys(detector for shape in shapes.values() for detector in shape.detectors)
    scaled = {name: f"scale.{number}" for number, name in enumerate(used) if strategy.axes[name].kind != "linear"}
    for detector, label in scaled.items():
        kind, parameters = strategy.axes[detector]
        holder = _add(root, "transforms:transformation", {"transforms:id": label})
        _add(holder, f"transforms:{kind}", {f"transforms:{name}": value for name, value in parameters.items()})
    if matrix is not None and not own_matrices:
        holder = _add(root, "transforms:spectrumMatrix", {"transforms:id": "spillover.1"})
        for tag, prefix in (("fluorochromes", _PREFIX), ("detectors", "")):
            listing = _add(holder, f"transforms:{tag}")
            for detector in matrix.index:
                _add(listing, "data-type:fcs-dimension", {"data-type:name": prefix + detector})
        for row in matrix.to_numpy():
            spectrum = _add(holder, "transforms:spectrum")
            for value in row:
                _add(spectrum, "transforms:coefficient", {"transforms:value": value})

    def dimension(detector: str) -> tuple[str, dict[str, str]]:
        is_compensated = matrix is not None and detector in matrix.index
        source = "uncompensated" if not is_compensated else "FCS" if own_matrices else "spillover.1"
        scale = {"gating:transformation-ref": scaled[detector]} if detector in scaled else {}
        return _PREFIX * (source == "spillover.1") + detector, {"gating:compensation-ref": source} | scale

    # An id has letters, digits and underscores alone, and starts with no digit. The name itself stands beside it.
    ids = make_unique([re.sub(r"^(?=\d)|\W", "_", shape.name, flags=re.ASCII) or "_" for shape in strategy.shapes])
    for place, shape in shapes.items():
        sides = [
            _on_scale(strategy.axes[name], side) for name, side in zip(shape.detectors, shape.corners.T, strict=True)
        ]
        links = {"gating:id": ids[place]} | ({"gating:parent_id": ids[shape.parent]} if shape.parent in shapes else {})
        gate = _add_shape(root, shape, np.column_stack(sides), list(map(dimension, shape.detectors)), links)
        gate.insert(0, info := Element("data-type:custom_info"))
        _add(info, "name").text = _text(shape.name)
    return root


def _on_scale(axis: Axis, values: Values) -> Values:
    if axis.kind == "linear":
        return values
    return np.where(np.isfinite(values), standard_scale(*axis)(np.nan_to_num(values, posinf=0, neginf=0)), values)


def workspace(strategies: list[Strategy]) -> Element:
    """Write each file with its own matrix, axes and gates."""
    root = _root("Workspace", version="20.0", flowJoVersion="10.8.1", curGroup=_GROUP)
    matrices, node = _add(root, "Matrices"), _node(_add(root, "Groups"), "GroupNode", _GROUP, owningGroup=_GROUP)
    group = _add(node, "Group", name=_GROUP, live=1, role="ws.group.dlog.test", key="", synchronized=0)
    _, references, _ = (_add(group, tag) for tag in ("Criteria", "SampleRefs", "Keywords"))
    samples, known = _add(root, "SampleList"), dict[bytes, int]()
    acquired = [strategy.keywords.get("fil", "").strip() for strategy in strategies]
    for number, strategy in enumerate(strategies, start=1):
        _add(references, "SampleRef", sampleID=number)
        sample, matrix = _add(samples, "Sample"), strategy.spillover
        _add(sample, "DataSet", uri=f"file:{quote(strategy.file)}", sampleID=number)
        if matrix is not None:
            is_new = (key := repr(list(matrix.index)).encode() + matrix.to_numpy().tobytes()) not in known
            for parent in [sample] + [matrices] * is_new:
                _add_matrix(parent, matrix, known.setdefault(key, len(known) + 1))
        # FlowJo writes "_" for a slash in a channel's name.
        names = {
            name: _PREFIX * (matrix is not None and name in matrix.index) + name.replace("/", "_")
            for name in strategy.axes
        }
        transformations = _add(sample, "Transformations")
        for detector, axis in strategy.axes.items():
            for name in dict.fromkeys([detector.replace("/", "_"), names[detector]]):
                _add(
                    _add(transformations, f"transforms:{axis.kind}", _axis_attributes(axis)),
                    "data-type:parameter",
                    {"data-type:name": name},
                )
        # FlowJo calls a sample by the name that it was acquired under.
        name, own = strategy.file.rpartition("/")[2], acquired[number - 1]
        name = own if own and acquired.count(own) == 1 else name
        _add(_add(sample, "Keywords"), "Keyword", name="$FIL", value=own or name)
        below = {-1: _add(_node(sample, "SampleNode", name, sampleID=number), "Subpopulations")}
        parents = {shape.parent: shape for shape in reversed(strategy.shapes)}
        for place, shape in enumerate(strategy.shapes):
            population = _node(below[shape.parent], "Population", shape.name)
            graph = _add(
                population, "Graph", smoothing=0, backColor="#ffffff", foreColor="#000000", type="Pseudocolor", fast=1
            )
            for direction, detector in zip("xy", parents.get(place, shape).detectors, strict=False):
                _add(graph, "Axis", dimension=direction, name=names[detector], label="", auto="auto")
            gate = _add(population, "Gate", {"gating:id": f"ID{number * 10_000 + place}"})
            _add_shape(
                gate,
                shape,
                shape.corners,
                [(names[each], {}) for each in shape.detectors],
                {"eventsInside": 1, "userDefined": 1},
            )
            if place in parents:
                below[place] = _add(population, "Subpopulations")
    return root


def _node(parent: Element, tag: str, name: str, **more: Any) -> Element:
    return _add(
        parent,
        tag,
        {"name": name, "annotation": "", "owningGroup": "", "expanded": 1, "sortPriority": 10, "count": -1} | more,
    )


def _axis_attributes(axis: Axis) -> dict[str, Any]:
    kind, given = axis
    more: dict[str, dict[str, Any]] = {
        "fasinh": {"length": 256, "maxRange": given.get("T"), "W": -given.get("T", 0)},
        "logicle": {"length": 256},
    }
    return {
        name if name == "gain" else f"transforms:{name}": value for name, value in (more.get(kind, {}) | given).items()
    }


def _add_matrix(parent: Element, matrix: pd.DataFrame, number: int) -> None:
    named = {"prefix": _PREFIX, "name": f"Matrix {number}", "editable": 1, "status": "FINALIZED", "suffix": ""}
    holder = _add(parent, "transforms:spilloverMatrix", named | {"transforms:id": f"matrix-{number}"})
    names, listing = [name.replace("/", "_") for name in matrix.index], _add(holder, "data-type:parameters")
    for name, row in zip(names, matrix.to_numpy(), strict=True):
        _add(listing, "data-type:parameter", {"data-type:name": name})
        spillover = _add(holder, "transforms:spillover", {"data-type:parameter": name})
        for other, value in zip(names, row, strict=True):
            _add(spillover, "transforms:coefficient", {"data-type:parameter": other, "transforms:value": value})
