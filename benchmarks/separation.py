"""Print the valleys between the manual gates of a set that keeps its ungated cells.

python benchmarks/separation.py mouse_marrow.npz
"""

import sys
from pathlib import Path

from anndata import AnnData
from common import load, show

import cytohebb as ch

if __name__ == "__main__":
    values, gates = load(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
    ch.tl.separation(adata := AnnData(values, obs={"gate": gates}), "gate")
    pairs = adata.uns["separation"]["pairs"]
    show("Touching pairs", pairs.sort_values("depth"))
    show("Verdicts", pairs["verdict"].value_counts())
