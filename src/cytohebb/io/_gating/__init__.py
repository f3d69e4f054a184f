"""Applying a FlowJo workspace or a Gating-ML document."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from anndata import AnnData

from ..._store.files import file_records, rows_by
from ..._store.ranges import values_as_read
from ..._utils import log
from .._export import restore_events
from .._keywords import naming
from .flowjo import Workspace
from .gatingml import gate_by_document
from .shapes import Events, GatePath, Membership


def apply_gating(adata: AnnData, path: Path, template: str | None) -> tuple[Membership, dict[GatePath, str]]:
    """Return the cells in each gate, known by the names from the top down to it, and how any departs from FlowJo's."""
    as_read, records, rows_of = values_as_read(adata), file_records(adata), rows_by(adata, "file")
    with naming(path):
        root = _parse(path)
        if root.tag not in ("Workspace", "Gating-ML"):
            raise ValueError("it is neither a FlowJo 10 workspace nor Gating-ML 2.0. Save it as one of those.")
        if template is not None and root.tag != "Workspace":
            raise ValueError("template= names a sample of a FlowJo workspace, and this is none. Leave it out.")
    workspace = Workspace(root) if root.tag == "Workspace" else None
    # An object from readfcs has the keywords of its one file in uns["meta"], and its values as they were stored.
    foreign = {} if records or len(rows_of) > 1 else {"fil": adata.uns.get("meta", {}).get("fil", "")}
    membership, departures = Membership(), dict[GatePath, str]()
    for file, rows in log.progress(rows_of.items(), "Gating", unit="file"):
        record = records.get(file)
        keywords = foreign if record is None else record["keywords"]
        events = Events(restore_events(adata, as_read, rows, record), keywords)
        sample = workspace and workspace.sample(file, keywords.get("fil", ""), template)
        try:
            found = sample.gate(events) if sample else gate_by_document(root, events)
            if sample and template is None and (record is None or record["n_events"] == len(rows)):
                departures |= {
                    gate: f"in {file or 'adata'} {how}" for gate, how in sample.departures(events, found).items()
                }
        except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
            cause = str(error) if type(error) is ValueError else f"the document is damaged ({error!r}). Save it again."
            raise ValueError(f"Cannot apply the gates of {path.name} to {file or 'adata'}: {cause}") from error
        if not found:
            log.warning(f"{path.name} has no gates for {file or 'these cells'}.")
        for gate, inside in found.items():
            membership.setdefault(gate, np.zeros(adata.n_obs, dtype=bool))[rows] = inside
    return membership, departures


def _parse(path: Path) -> ElementTree.Element:
    """Read XML without its namespaces, which differ between versions."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not the XML of a FlowJo 10 workspace or of Gating-ML 2.0 ({error}).") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    return root
