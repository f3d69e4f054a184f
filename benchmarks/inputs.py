"""Build gated sets from their public sources, for speed.py and for the part "gates" of accuracy.py.

    python benchmarks/inputs.py DATA [marrow] [levine13] [levine32] [samusik]

Each becomes DATA/gated/NAME.npz. Downloads are kept in cytohebb's cache, where copies can also be put by hand.
"""

from pathlib import Path
from urllib.parse import quote

import numpy as np
from anndata import AnnData
from common import run_parts

import cytohebb as ch
from cytohebb._panel.channels import select_channels
from cytohebb.datasets._public_download import RemoteFile, fetch

# Bendall et al. 2011, Science 332:687: one file for each of their gates
MARROW = "https://raw.githubusercontent.com/asampat3090/229-project/c457d70682b5bc2b914dbdb83bdf7211ccfc2888/"
MARROW_GATES = (
    "CD11b- Monocyte,CD11bhi Monocyte,CD11bmid Monocyte,CMP,GMP,HSC,Immature B,MEP,MPP,Mature CD38lo B,"
    "Mature CD38mid B,Mature CD4+ T,Mature CD8+ T,NK,Naive CD4+ T,Naive CD8+ T,Plasma cell,Plasmacytoid DC,"
    "Pre-B I,Pre-B II"
)
MARROW_MARKERS = "CD45,CD45RA,CD19,CD11b,CD4,CD8,CD34,CD20,CD33,CD123,CD38,CD90,CD3"


def save(data: Path, name: str, counts: AnnData, gates: np.ndarray) -> None:
    """Transform, shuffle and write a set. Ungated cells have the gate ""."""
    (data / "gated").mkdir(parents=True, exist_ok=True)
    order, markers = np.random.default_rng(0).permutation(counts.n_obs), counts.var_names.to_numpy(str)
    np.savez(data / "gated" / name, X=np.arcsinh(counts.X / 5)[order], labels=gates[order], markers=markers)
    print(f"{name}: {counts.n_obs:,} cells, {counts.n_vars} markers")


def marrow(data: Path) -> None:
    """Build the marrow, without the events that are in two gates."""
    gates = MARROW_GATES.split(",")
    files = [fetch(RemoteFile(MARROW + quote(f"Marrow1_01_Basal1_Marrow1_Basal1_{gate}.fcs"))) for gate in gates]
    events = ch.io.read_fcs(files)
    events = events[~events.to_df().duplicated(keep=False).to_numpy()]
    columns = select_channels(events, MARROW_MARKERS.split(","))
    gate_of = dict(zip((file.name for file in files), gates, strict=True))
    save(data, "marrow", events[:, columns], events.obs["file"].map(gate_of).to_numpy(str))


def from_datasets(name: str, data: Path) -> None:
    """Build one of the sets that ``ch.datasets`` downloads."""
    events = getattr(ch.datasets, name)()
    save(data, name, events[:, events.var["is_marker"]], events.obs["gate"].astype(object).fillna("").to_numpy(str))


def levine13(data: Path) -> None:
    """Build the marrow of Levine et al. 2015 with 13 markers."""
    from_datasets("levine13", data)


def levine32(data: Path) -> None:
    """Build that with 32."""
    from_datasets("levine32", data)


def samusik(data: Path) -> None:
    """Build the mouse marrow of Samusik et al. 2016."""
    from_datasets("samusik", data)


if __name__ == "__main__":
    run_parts(__doc__, marrow, levine13, levine32, samusik)
