import numpy as np
import pytest
from anndata import AnnData

from cytohebb._panel.channels import select_channels
from cytohebb._panel.kinds import describe_channels


def panel(*markers):
    return AnnData(np.ones((1, len(markers))), var=describe_channels([f"P{n}" for n in range(len(markers))], markers))


@pytest.mark.parametrize("name", ["115-CD45", "In115Di_CD45", "89Y_CD45", "CD45(In115)Di", "cd-45", "CD45 PE-Cy7"])
def test_a_marker_is_found_by_its_antigen(name):
    assert list(select_channels(panel("139-CD45RA", "CD45 RO", "CD4", name), "CD45")) == [3]


def test_unclear_names_list_the_candidates():
    adata = panel("110-CD3", "110_114-CD3", "CD45RA")
    assert list(select_channels(adata, "CD3")) == [1]  # the sum of the isotopes is the one that counts
    with pytest.raises(ValueError, match=r"191Ir_DNA.*193Ir_DNA"):
        select_channels(panel("191Ir_DNA", "193Ir_DNA"), "DNA")
    with pytest.raises(KeyError, match=r"Did you mean one of \['CD45RA'\]"):
        select_channels(adata, "CD45")
    with pytest.raises(ValueError, match="2 times"):
        select_channels(adata, ["CD45RA", "P2"])


def test_only_technical_channels_are_left_out():
    technical = [
        "Time",
        "Event_length",
        "EventNum",
        "SSC-B-A",
        "191Ir_DNA1",
        "LIVE/DEAD",
        "140Ce_Beads",
        "BC3",
        "label",
    ]
    markers = ["FJComp-PE-A", "TIM-3", "DNAM-1", "DNA-PK", "BCL2", "SSEA-4", "PI3K", "CD114", "Cd138", "195Pt_CD45"]
    adata = panel(*technical, *markers)
    assert list(adata.var_names[select_channels(adata, None)]) == markers
    assert describe_channels(["DAPI-A", "Ir191Di"], ["CD4", ""])["is_marker"].tolist() == [True, False]


def test_a_bare_object_uses_every_column():
    adata = AnnData(np.ones((1, 2)))
    adata.var_names = ["Time", "CD3"]
    assert list(select_channels(adata, None)) == [0, 1]
