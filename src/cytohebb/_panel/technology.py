"""Telling mass from flow cytometry."""

from anndata import AnnData

from .channels import channel_kinds, channel_names, is_from_cytometer
from .rules import FLOW_DETECTOR, names_metal


def is_mass_cytometry(adata: AnnData) -> bool:
    """Tell whether the instrument is a CyTOF, there is an event length, or a third of the channels are metals."""
    metals = sum(names_metal(channel) or names_metal(name) for channel, name in zip(*channel_names(adata), strict=True))
    is_cytof = "cytof" in str(adata.uns.get("meta", {}).get("cyt", "")).lower()
    return is_cytof or "length" in channel_kinds(adata) or 3 * metals >= adata.n_vars


def is_fluorescence(adata: AnnData) -> bool:
    """Tell whether the channels show a flow cytometer. A bare matrix of named antigens shows nothing."""
    if not is_from_cytometer(adata) or is_mass_cytometry(adata):
        return False
    return "scatter" in channel_kinds(adata) or any(map(FLOW_DETECTOR.search, channel_names(adata)[0]))
