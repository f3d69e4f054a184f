import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


def acquisition(seed, n=20_000):
    """Simulated steady flow data with twelve independent markers, in which nothing makes a shift easier to see."""
    rng = np.random.default_rng(seed)
    values = np.column_stack([np.cumsum(rng.exponential(1e-3, n)), rng.normal(1_000, 100, (n, 12))])
    names = ["Time", *(f"CD{number}" for number in range(1, 13))]
    return anndata.AnnData(values.astype(np.float32), var=pd.DataFrame(index=names))


def flagged(adata, **cuts):
    return (ch.pp.clean(adata, cuts=cuts, copy=True).obs["clean_reason"] == "time").to_numpy()


@pytest.mark.parametrize("place", [0, 0.4, 1])
@pytest.mark.parametrize("share", [0.02, 0.08, 0.2])
def test_a_shift_of_half_a_standard_deviation_goes(share, place):
    adata = acquisition(int(100 * (share + place)))
    inside = np.roll(np.arange(20_000) < share * 20_000, int(place * (1 - share) * 20_000))
    adata.X[inside, 2:5] += 50
    flags = flagged(adata)
    assert flags[inside].mean() > 0.9
    assert flags[~inside].mean() < 0.01
    assert not flagged(adata, time=False).any()
    assert not flagged(adata, time=1.0).any()


@pytest.mark.parametrize("factor", [0.2, 5])
@pytest.mark.parametrize("tick", [1e-5, 0.05])
def test_a_jump_in_rate_goes(factor, tick):
    adata, inside = acquisition(0), np.abs(np.arange(20_000) - 9_000) < 1_000
    adata.X[:, 0] = np.cumsum(np.diff(adata.X[:, 0], prepend=0) * factor**inside) // tick * tick
    flags = flagged(adata)
    assert flags[inside].mean() > 0.85
    assert flags[~inside].mean() < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_a_steady_or_slowly_drifting_file_loses_nothing(seed):
    adata = acquisition(seed, [600, 5_000, 60_000][seed % 3])
    adata.X[:, 1:4] += (seed > 2) * 120 * np.linspace(0, 1, adata.n_obs)[:, None] ** 2
    assert flagged(adata).mean() < 0.02


@pytest.mark.parametrize("problem", ["shuffled", "concatenated", "no usable time"])
def test_files_without_one_course_of_time_are_left_alone(problem):
    adata = acquisition(0)
    adata.X[-2_000:, 1:5] += 300
    if problem == "shuffled":
        adata = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
    else:
        adata.X[:, 0] = adata.X[:, 0] % 18 if problem == "concatenated" else 0
    ch.pp.clean(adata)
    assert adata.obs["clean"].all()
    assert list(adata.uns["clean"]["files"]["left_alone"]) == [problem]


def test_the_order_of_rows_does_not_matter_and_the_course_is_drawn(tmp_path):
    adata = acquisition(0)
    adata.X[5_000:7_000, 1:4] -= 100
    adata.obs["file"], adata.obs["event"] = "a.fcs", np.arange(adata.n_obs)
    order = np.random.default_rng(0).permutation(adata.n_obs)
    np.testing.assert_array_equal(flagged(adata[order]), flagged(adata)[order])
    ch.pp.clean(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    (panel,) = ch.pl.clean(anndata.read_h5ad(tmp_path / "a.h5ad")).axes
    assert panel.get_title() == f"Time: {(~adata.obs['clean']).sum():,} events"
    assert panel.patches[0].get_data().values.mean() == pytest.approx(0.1, abs=0.02)


def test_the_unsettled_start_of_a_real_file_goes(data_dir):
    flags = flagged(ch.io.read_fcs(data_dir / "raw/peacoqc/111.fcs"))
    assert flags[:600].all()
    assert not flags[1_200:].any()
