"""Telling mass from flow cytometry."""

from typing import Literal

from anndata import AnnData

from .._common.channels import channel_names, names_metal


def technology(adata: AnnData) -> Literal["mass", "flow"]:
    """Tell whether the data come from a mass cytometer or a flow cytometer.

    They are "mass" if the instrument is a CyTOF, if they have an event length, or if a third of the channels are named
    after metals.

    Parameters
    ----------
    adata
        Events by channels.

    Examples
    --------
    >>> import cytohebb as ch
    >>> ch.get.technology(ch.datasets.marrow_simulated(100))
    'mass'
    """
    metals = sum(
        names_metal(channel) or names_metal(marker) for channel, marker in zip(*channel_names(adata), strict=True)
    )
    is_cytof = "cytof" in str(adata.uns.get("meta", {}).get("cyt", "")).lower()
    return "mass" if is_cytof or "length" in set(adata.var.get("kind", ())) or 3 * metals >= adata.n_vars else "flow"
