"""Applying a FlowJo workspace or a Gating-ML document with FlowKit."""

from collections import Counter
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._store.files import file_records, rows_by
from .._store.ranges import values_as_read
from .._utils import log
from ._export import Export, restore_events, write_export
from ._keywords import naming
from ._paths import base_name

GatePath = tuple[str, ...]


def apply_gating(adata: AnnData, path: Path, template: str | None) -> dict[GatePath, NDArray[np.bool_]]:
    """Return the cells in each gate, which is known by the names from the top of its hierarchy down to it."""
    try:
        import flowkit
    except ImportError as error:
        raise ImportError(
            'FlowJo workspaces and Gating-ML files need FlowKit. Install it with: pip install "cytohebb[gates]"'
        ) from error
    import flowio

    # FlowKit's own errors share a base class, but what it does not find in a document surfaces as any of the others.
    faults = (flowkit.exceptions.FlowKitException, LookupError, ValueError, AttributeError, NotImplementedError)
    as_read = values_as_read(adata)
    records = file_records(adata)
    with naming(path):
        try:
            root = ElementTree.parse(path).getroot()
        except ElementTree.ParseError as error:
            raise ValueError(f"it is not the XML of a FlowJo 10 workspace or of Gating-ML 2.0 ({error}).") from None
        is_workspace = root.tag == "Workspace"
        if template is not None and not is_workspace:
            raise ValueError("template= names a sample of a FlowJo workspace, and this is none. Leave it out.")
        try:
            parsed = flowkit.parse_wsp(str(path))["samples"] if is_workspace else flowkit.parse_gating_xml(str(path))
        except faults as error:
            raise ValueError(f"FlowKit cannot parse it as a FlowJo 10 workspace or Gating-ML 2.0: {error!r}") from error

    rows_of = rows_by(adata, "file")
    names = dict.fromkeys(rows_of, "events")
    if is_workspace:
        # An object from readfcs has the keywords of its one file in uns["meta"].
        foreign = {} if records or len(rows_of) > 1 else adata.uns.get("meta", {})
        keywords_of = {file: records[file]["keywords"] if file in records else foreign for file in rows_of}
        names = _match_samples(keywords_of, root, parsed, template)
    membership: dict[GatePath, NDArray[np.bool_]] = {}
    for file, rows in log.progress(rows_of.items(), "Gating", unit="file"):
        strategy = parsed[names[file]]["gating_strategy"] if is_workspace else parsed
        if not strategy.get_gate_ids():
            log.warning(f"{path.name} has no gates for {file or 'these cells'}.")
            continue
        events = flowio.FlowData(_in_memory(restore_events(adata, as_read, rows, records.get(file))))
        sample = flowkit.Sample(events, sample_id=names[file], use_flowjo_labels=is_workspace)
        try:
            results = strategy.gate_sample(sample)
        except faults as error:
            raise ValueError(
                f"Cannot apply the gates of {path.name} to {file or 'adata'}: {error}. "
                "They need all the channels that they and their compensation use."
            ) from error
        for name, (_, *parents) in zip(results.report["gate_name"], results.report["gate_path"], strict=True):
            inside = membership.setdefault((*parents, name), np.zeros(adata.n_obs, dtype=bool))
            inside[rows] = results.get_gate_membership(name, ("root", *parents))
    return membership


def _in_memory(export: Export) -> BytesIO:
    """Hand FlowKit a file, because it takes an array one number at a time and without the spillover matrix."""
    stream = BytesIO()
    write_export(stream, export)
    return stream


def _match_samples(
    keywords_of: dict[str, dict[str, Any]],
    root: ElementTree.Element,
    samples: dict[str, dict[str, Any]],
    template: str | None,
) -> dict[str, str]:
    """Find each file's sample in the workspace: by its name, its path, or the name that it was acquired under."""
    if template is not None and template not in samples:
        raise KeyError(f"The workspace has no sample {template!r}. Choose among {list(samples)}.")
    # FlowKit keeps only the last of the samples that share a name.
    uses = Counter(node.get("name") for node in root.iter("SampleNode"))
    matched = {}
    for file, keywords in keywords_of.items():
        tests: list[tuple[str, Callable[[str], str]]] = [
            (base_name(file), lambda name: base_name(unquote(samples[name]["sample_uri"] or ""))),
            (base_name(file), str),
            (keywords.get("fil", "").strip(), lambda name: samples[name]["keywords"].get("$FIL", name)),
        ]
        fits = ([name for name in samples if wanted and known_as(name) == wanted] for wanted, known_as in tests)
        found = [template] if template is not None else next(filter(None, fits), [])
        if len(found) != 1 or uses[found[0]] > 1:
            raise ValueError(
                f"{file or 'adata'} fits {'several' if found else 'none'} of the workspace's samples {list(samples)}. "
                "Name the samples after their files in FlowJo, or apply one sample's gates to all with template=."
            )
        matched[file] = found[0]
    return matched
