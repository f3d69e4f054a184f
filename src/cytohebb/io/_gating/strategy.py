"""Our gates as they apply to one original file: on its detectors, in its own linear units."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._panel.channels import channel_kinds, channel_names
from ..._store import record
from ..._store.files import APPLIED_SPILL, NOT_COMPENSATED, file_records
from ..._store.gating import StoredGate
from ..._store.groups import names_of
from ..._store.scales import Linear, find_scale
from ..._store.versions import read_entry
from ..._utils import log
from ..._utils.layers import obs_of
from ..._utils.names import make_unique
from ...core.batches import Curves
from .._keywords import parameter_values
from .._scaling import time_step
from .shapes import Values

_MOST_FILES = 100  # each takes up to half a megabyte of a workspace
_FAR, _PIECES = 1e8, 12


class Axis(NamedTuple):
    """A scale of Gating-ML, "fasinh", "logicle" or "linear", and its parameters."""

    kind: str
    parameters: dict[str, float]


class Shape(NamedTuple):
    """A polygon, or with ``is_box`` the lower and upper bounds in one or two detectors."""

    name: str
    parent: int
    detectors: tuple[str, ...]
    corners: Values
    is_box: bool


class Strategy(NamedTuple):
    """All that gating one file takes."""

    file: str
    batch: str
    n_cells: int
    keywords: dict[str, str]
    spillover: pd.DataFrame | None
    axes: dict[str, Axis]
    shapes: list[Shape]
    time_gate: int | None  # its place among the shapes, since it suits no other file


def strategies(adata: AnnData, gates: list[StoredGate], clean_key: str) -> list[Strategy]:
    """Return each file's cleaning cuts, and the gates below them."""
    obs, records, cleaning = obs_of(adata), file_records(adata), read_entry(adata, clean_key)
    correction = read_entry(adata, "batches") if record.corrected(adata).any() else {}
    by_file = pd.DataFrame({"file": obs.get("file", obs.get("sample", "events.fcs"))}, obs.index).astype("category")
    by_file["batch"] = (
        names_of(obs[key])
        if (key := correction.get("params", {}).get("batch"))
        else [*correction.get("batches", ()), ""][0]
    )
    by_file["sample"] = obs.get(cleaning.get("params", {}).get("by", ""), "")
    # Of the samples in one file, the largest lends its cuts.
    files, sizes = (
        by_file.value_counts().reset_index().drop_duplicates("file").sort_values("file"),
        by_file["file"].value_counts(),
    )
    if len(files) > _MOST_FILES:
        log.info(f"The gates are written for {_MOST_FILES} of the {len(files)} files: the largest of each batch.")
        ranks = files.groupby("batch", observed=True)["count"].rank(method="first", ascending=False)
        files = files[ranks.rank(method="first") <= max(_MOST_FILES, (ranks <= 2).sum())]
    scales = {column: find_scale(adata, column) for column in {c for gate in gates for c in gate.columns}}
    axes, channels = _axes(adata, gates), channel_names(adata)[0]
    found = []
    for file, batch, sample, _ in files.astype(str).itertuples(index=False):
        entry = records.get(file, {"keywords": {}, "var_names": []})
        own = dict(
            zip(entry["var_names"], parameter_values(entry["keywords"], "n") if entry["keywords"] else (), strict=False)
        )
        detectors = [own.get(name, channel) for name, channel in zip(adata.var_names, channels, strict=True)]
        detector_of, factors = dict(zip(adata.var_names, detectors, strict=True)), _bead_factors(adata, file)
        shapes = _cuts(cleaning, sample, detector_of, dict(zip(adata.var_names, factors, strict=True)))
        if has_time_gate := bool(comb := _without_stretches(adata, cleaning, file, detectors, axes)):
            shapes = [*comb, *shapes]
        shapes = [shape._replace(parent=place - 1) for place, shape in enumerate(shapes)]
        n_cuts = len(shapes)
        for gate in gates:
            is_box = len(gate.corners) == 4 and all(len(np.unique(side.round(6))) == 2 for side in gate.corners.T)
            corners = np.array([gate.corners.min(axis=0), gate.corners.max(axis=0)]) if is_box else gate.corners
            corners = _before_correction(adata, correction, batch, gate.columns, corners, is_box)
            sides = [
                side if (scale := scales[c]) is None else scale.inverse(side)
                for c, side in zip(gate.columns, corners.T, strict=True)
            ]
            named = tuple(detectors[column] for column in gate.columns)
            shapes.append(
                Shape(
                    gate.name, gate.parent + n_cuts, named, np.column_stack(sides) / factors[list(gate.columns)], is_box
                )
            )
        # A population keeps its name before a cut does.
        names = make_unique([shape.name.replace("/", "_") for shape in shapes[n_cuts:] + shapes[:n_cuts]])
        shapes = [
            shape._replace(name=name)
            for shape, name in zip(shapes, names[len(gates) :] + names[: len(gates)], strict=True)
        ]
        own_axes = {
            detector: _fitted_to(axis, detector, entry["keywords"], shapes[:n_cuts])
            for detector, axis in zip(detectors, axes, strict=True)
        }
        spillover = _spillover(adata, entry, own | detector_of)
        found.append(
            Strategy(
                file,
                batch,
                int(sizes.rename(index=str)[file]),
                entry["keywords"],
                spillover,
                own_axes,
                shapes,
                0 if has_time_gate else None,
            )
        )
    return found


def _axes(adata: AnnData, gates: list[StoredGate]) -> list[Axis]:
    """Return for each channel the scale of ``X``, on which the sides of our polygons are straight."""
    recorded, axes = record.transform_parameters(adata), []
    values = np.nan_to_num(
        Linear(adata).values(range(adata.n_vars), np.arange(0, adata.n_obs, adata.n_obs // 50_000 + 1)),
        posinf=0,
        neginf=0,
    )
    for column, (low, high) in enumerate(zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True)):
        row = recorded.iloc[column]
        if (cofactor := row["arcsinh_cofactor"]) > 0:
            top = max(1.5 * high, 100 * cofactor)
            decades, below = np.arcsinh([top / cofactor, min(max(-1.5 * low, cofactor), top) / cofactor]) / np.log(10)
            axes.append(Axis("fasinh", {"T": top, "M": float(decades), "A": float(below)}))
        elif row["logicle_t"] > 0:
            axes.append(Axis("logicle", {name.upper(): float(row[f"logicle_{name}"]) for name in "twma"}))
        else:
            is_gated = any(column in gate.columns for gate in gates)
            axes.append(Axis("linear", {"minRange": min(low, 0) if is_gated else 0, "maxRange": max(high, 1e-6)}))
    return axes


def _fitted_to(axis: Axis, detector: str, keywords: dict[str, str], cuts: list[Shape]) -> Axis:
    """Let a linear axis also hold the events that were cleaned away. A clock's gain is its tick."""
    if axis.kind != "linear":
        return axis
    gain = time_step(keywords, "") if detector.lower() == "time" else 1
    ranges = (
        dict(zip(parameter_values(keywords, "n"), parameter_values(keywords, "r"), strict=True)) if keywords else {}
    )
    borders = [
        side for cut in cuts for name, side in zip(cut.detectors, cut.corners.T, strict=True) if name == detector
    ]
    top = max([axis.parameters["maxRange"], *(1.1 * each for side in borders for each in side if each < _FAR / 10)])
    declared = float(np.nan_to_num(pd.to_numeric(ranges.get(detector, "0"), errors="coerce"))) * gain
    return Axis(
        "linear", axis.parameters | {"maxRange": declared if top <= declared <= 3 * top else 1.5 * top, "gain": gain}
    )


def _cuts(cleaning: dict[str, Any], sample: str, detector_of: dict[str, str], factors: dict[str, float]) -> list[Shape]:
    if "outlines" not in cleaning:
        return []
    shapes, outlines = [], cleaning["outlines"]
    for name, rows in outlines[outlines["sample"].astype(str) == sample].groupby("cut", sort=False, observed=True):
        channels = [channel for channel in rows[["x_channel", "y_channel"]].iloc[0] if channel]
        if lacking := [channel for channel in channels if channel not in detector_of]:
            raise ValueError(
                f"The cleaning cuts need the channel {lacking[0]!r}. Keep it, or delete that entry of uns."
            )
        corners = rows[["x", "y"]].to_numpy()[:, : len(channels)] / [factors[channel] for channel in channels]
        shapes.append(
            Shape(f"No {name}", -1, tuple(detector_of[each] for each in channels), corners, len(channels) == 1)
        )
    return shapes


def _without_stretches(
    adata: AnnData, cleaning: dict[str, Any], file: str, detectors: list[str], axes: list[Axis]
) -> list[Shape]:
    """Return a comb over time, whose back lies below all events and whose gaps are the disturbed stretches."""
    kinds = channel_kinds(adata)
    if (
        "stretches" not in cleaning
        or "time" not in kinds
        or not len(own := cleaning["stretches"][cleaning["stretches"]["file"] == file])
    ):
        return []
    other = min(range(adata.n_vars), key=lambda column: (kinds[column] == "time", axes[column].kind != "linear"))
    corners = [(-_FAR, -2 * _FAR), (-_FAR, _FAR)]
    for first, last in own[["first", "last"]].to_numpy() + np.array([-1e-6, 1e-6]) * own["last"].max():
        corners += [(first, _FAR), (first, -_FAR), (last, -_FAR), (last, _FAR)]
    corners += [(_FAR * 100, _FAR), (_FAR * 100, -2 * _FAR)]
    return [
        Shape("Steady time", -1, (detectors[kinds.index("time")], detectors[other]), np.array(corners), is_box=False)
    ]


def _bead_factors(adata: AnnData, file: str) -> Values:
    """Return the middle of the drift within a file, which a gate cannot follow."""
    files = read_entry(adata, "beads").get("files")
    own = None if files is None else files.loc[files["file"] == file, ["lowest_factor", "highest_factor"]]
    return np.where(record.normalized(adata), 1 if own is None or own.empty else own.to_numpy().mean(), 1.0)


def _before_correction(
    adata: AnnData, correction: dict[str, Any], batch: str, columns: tuple[int, int], corners: Values, is_box: bool
) -> Values:
    """Take corners back to a batch's own values, where slanted sides bend."""
    if batch not in (batches := list(correction.get("batches", ()))):
        return corners
    curves = Curves(*(correction[name][batches.index(batch)] for name in Curves._fields))
    if not is_box:
        ends = zip(corners, np.roll(corners, -1, axis=0), strict=True)
        corners = np.concatenate(
            [np.linspace(a, b, 1 if np.isclose(a, b).any() else _PIECES, endpoint=False) for a, b in ends]
        )
    markers = list(correction["params"]["markers"])
    names = adata.var_names[list(columns)]
    return np.column_stack(
        [
            curves.restored(side, markers.index(name)) if name in markers else side
            for name, side in zip(names, corners.T, strict=True)
        ]
    )


def _spillover(adata: AnnData, entry: dict[str, Any], detector_of: dict[str, str]) -> pd.DataFrame | None:
    """Return the matrix that the file was compensated with, by detector."""
    if not record.compensated(adata).any() or NOT_COMPENSATED in entry:
        return None
    if (matrix := entry.get(APPLIED_SPILL, entry.get("spill", adata.uns.get("meta", {}).get("spill")))) is None:
        raise ValueError(
            "The matrix that the values were compensated with is not known. Read the files with ch.io.read_fcs."
        )
    names = [detector_of.get(name, name) for name in matrix.index]
    return pd.DataFrame(matrix.to_numpy(float) / np.diag(matrix).mean().round(), names, names)
