"""The gates of a Gating-ML 2.0 document."""

from functools import cache
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from .shapes import Events, GatePath, Inside, Membership, Values, in_polygon, number_in, points_of, standard_scale


def gate_by_document(root: Element, events: Events) -> Membership:
    """Return the events in each gate and each quadrant."""
    by_id = {element.attrib["id"]: element for element in root if "id" in element.attrib}
    holders = {each.attrib["id"]: gate for gate in root.iterfind("QuadrantGate") for each in gate.iterfind("Quadrant")}
    gates = {name: each for name, each in by_id.items() if each.tag.endswith("Gate") and each.tag != "QuadrantGate"}

    def channel(name: str, compensation: str) -> Values:
        spectra = events.export.spillover if compensation == "FCS" else None
        if compensation not in ("FCS", "uncompensated"):
            spectra = _spectra(by_id[compensation])
        if spectra is not None and name not in spectra.index and name in spectra.columns:
            name = str(spectra.index[spectra.columns.get_loc(name)])
        return events[name] if spectra is None or name not in spectra.index else events.unmixed(spectra, name)

    def bounded(values: Values, transformation: Element) -> Values:
        return values.clip(
            number_in(transformation, "boundMin", -np.inf), number_in(transformation, "boundMax", np.inf)
        )

    def axis(dimension: Element) -> Values:
        compensation, source = dimension.get("compensation-ref", "uncompensated"), dimension.find("new-dimension")
        if source is None:
            values = channel(dimension.findall("fcs-dimension")[0].attrib["name"], compensation)
        else:
            ratio = (definition := by_id[source.attrib["transformation-ref"]]).findall("fratio")[0]
            above, below = (channel(each.attrib["name"], compensation) for each in ratio.iterfind("fcs-dimension"))
            a, b, c = (float(ratio.attrib[name]) for name in "ABC")
            with np.errstate(divide="ignore", invalid="ignore"):
                values = bounded(a * (above - b) / (below - c), definition)
        if (name := dimension.get("transformation-ref")) is None:
            return values
        scale = next(each for each in by_id[name] if each.tag != "custom_info")
        return bounded(standard_scale(scale.tag, scale.attrib)(values), by_id[name])

    def in_quadrant(name: str) -> Inside:
        dividers, sides = {each.attrib["id"]: each for each in holders[name].iterfind("divider")}, []
        for position in next(each for each in holders[name] if each.get("id") == name).iterfind("position"):
            divider = dividers[position.attrib["divider_ref"]]
            cuts = sorted(float(each.text or "") for each in divider.iterfind("value"))
            wanted = np.digitize(float(position.attrib["location"]), cuts)
            sides.append(np.digitize(axis(divider), cuts) == wanted)
        return np.all(sides, axis=0)

    def in_shape(gate: Element) -> Inside:
        if gate.tag == "BooleanGate":
            operation = next(each for each in gate if each.tag in ("and", "or", "not"))
            parts = [
                inside(each.attrib["ref"]) ^ (each.get("use-as-complement") in ("true", "1")) for each in operation
            ]
            return (
                ~parts[0] if operation.tag == "not" else (np.all if operation.tag == "and" else np.any)(parts, axis=0)
            )
        dimensions = gate.findall("dimension")
        axes = [axis(each) for each in dimensions]
        if gate.tag == "PolygonGate":
            return in_polygon(axes, points_of(gate, "vertex"))
        if gate.tag == "EllipsoidGate":
            offsets = np.column_stack(axes) - points_of(gate, "mean")
            squares = (offsets @ np.linalg.inv(points_of(gate, "covarianceMatrix/row")) * offsets).sum(axis=1)
            return squares <= float(gate.findall("distanceSquare")[0].attrib["value"])
        limits = [(number_in(each, "min", -np.inf), number_in(each, "max", np.inf)) for each in dimensions]
        within = [(low <= x) & ((x < high) | np.isinf(high)) for x, (low, high) in zip(axes, limits, strict=True)]
        return np.all(within, axis=0)

    def parent_of(name: str) -> str | None:
        return (holders[name] if name in holders else gates[name]).get("parent_id")

    @cache
    def inside(name: str) -> Inside:
        own, parent = in_quadrant(name) if name in holders else in_shape(gates[name]), parent_of(name)
        return own if parent is None else own & inside(parent)

    def path(name: str | None) -> GatePath:
        if name is None:
            return ()
        # An id cannot hold a space or a plus, so a gate's name may stand beside it.
        return (*path(parent_of(name)), (gates[name].findtext("custom_info/name") if name in gates else None) or name)

    return {path(name): inside(name) for name in (*gates, *holders)}


def _spectra(matrix: Element) -> pd.DataFrame:
    dyes, detectors = (
        [each.attrib["name"] for each in matrix.iterfind(f"{tag}/*")] for tag in ("fluorochromes", "detectors")
    )
    values = points_of(matrix, "spectrum")
    is_inverted = matrix.get("matrix-inverted-already") in ("true", "1")
    return pd.DataFrame(np.linalg.pinv(values) if is_inverted else values, dyes, detectors)
