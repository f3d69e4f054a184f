"""Telling mass from flow cytometry."""

from typing import Literal

from anndata import AnnData

from .._panel.technology import is_mass_cytometry


def technology(adata: AnnData) -> Literal["mass", "flow"]:
    """Tell whether the data come from a mass cytometer or a flow cytometer.

    They are "mass" if the instrument is a CyTOF, if they have an event length, or if a third of the channels are named
    after metals. They are "flow" if they have scatter, a spillover matrix or a fluorescence detector. Where the names
    say nothing, values far below zero or above 30,000 show flow.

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
    return "mass" if is_mass_cytometry(adata) else "flow"
