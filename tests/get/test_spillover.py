import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


@pytest.mark.parametrize("slope", [-0.05, 0, 0.08])
def test_a_planted_error_is_named_and_coexpression_is_not(slope):
    rng, n = np.random.default_rng(0), 20_000
    on = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]])[rng.choice(4, n, p=[0.5, 0.2, 0.2, 0.1])]
    signal = on * rng.lognormal([9.5, 7.5, 10, 9], 0.4, (n, 4)) * rng.lognormal(0, 0.15, (n, 1))
    signal[:, 3] += slope * signal[:, 2]
    values = (signal + rng.normal(0, 80, (n, 4))).astype(np.float32)
    adata = anndata.AnnData(values, var=pd.DataFrame(index=["CD3", "CD4", "CD8", "CD19"]))
    ch.pp.arcsinh(adata, cofactor=150)
    table = ch.get.spillover(adata)
    expected = [["CD8", "CD19", "over-compensated" if slope < 0 else "under-compensated"]] if slope else []
    assert table[["source", "target", "verdict"]].to_numpy().tolist() == expected
    assert table["slope"].sum() == pytest.approx(slope, abs=0.01)


def test_a_real_file_has_spillover_until_it_is_compensated(data_dir):
    adata = ch.io.read_fcs(data_dir / "gates/flowjo")
    assert list(ch.get.spillover(adata)["verdict"]).count("under-compensated") > 5
    ch.pp.compensate(adata)
    assert ch.get.spillover(adata).empty


def test_losing_a_marker_is_no_overcompensation(data_dir):
    """The brightest CD8 cells lack CD26, which most others have. CCR4 really falls below zero as CD45RA rises."""
    ch.pp.clean(adata := ch.io.read_fcs(data_dir / "studies/aurora_tcells"))
    ch.pp.compensate(adata)
    assert ch.get.spillover(adata)[["source", "target"]].to_numpy().tolist() == [["CD45RA", "CCR4"]]
