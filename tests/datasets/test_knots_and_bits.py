import re
from itertools import combinations

import numpy as np
import pytest

import cytohebb as ch


def test_each_two_curves_are_linked():
    adata = ch.datasets.knots(6000)
    loops = []
    for curve in adata.obs["gate"].cat.categories:
        points = adata.X[adata.obs["gate"] == curve, :3]
        loops.append(points[np.argsort(np.arctan2(points[:, 1], points[:, 0]))].reshape(100, -1, 3).mean(axis=1))
    assert len(loops) == 3
    for first, second in combinations(loops, 2):
        steps = [(np.roll(loop, -1, axis=0) - np.roll(loop, 1, axis=0)) / 2 for loop in (first, second)]
        gaps = first[:, None] - second
        gauss = (gaps * np.cross(steps[0][:, None], steps[1])).sum(axis=2) / np.linalg.norm(gaps, axis=2) ** 3
        assert abs(gauss.sum()) / (4 * np.pi) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("n_dims", "lengths"), [(5, [3, 3, 3]), (36, [8, 10, 12, 14, 16])])
@pytest.mark.parametrize("seed", range(4))
def test_a_label_fixes_its_run_and_no_other_bit(n_dims, lengths, seed):
    adata = ch.datasets.bit_patterns(n_dims=n_dims, random_state=seed)
    patterns = adata.obs["gate"].cat.categories
    assert [len(re.fullmatch(r"\.*([01]+)\.*", pattern)[1]) for pattern in patterns] == lengths
    for pattern in patterns:
        means = adata.X[adata.obs["gate"] == pattern].mean(axis=0)
        assert "".join({0: "0", 1: "1"}.get(mean, ".") for mean in means) == pattern


@pytest.mark.parametrize("generate", [ch.datasets.knots, ch.datasets.bit_patterns])
def test_seed_noise_and_tiny_sizes(generate):
    adata = generate(200, noise=0.1)
    assert adata.obs["gate"].isna().sum() == 20
    np.testing.assert_array_equal(adata.X, generate(200, noise=0.1).X)
    assert not np.array_equal(adata.X, generate(200, noise=0.1, random_state=1).X)
    assert (np.abs(generate(1).X - adata.X.mean(axis=0)) < np.ptp(adata.X, axis=0)).all()


def test_other_widths_are_refused():
    with pytest.raises(ValueError, match="n_dims=8"):
        ch.datasets.bit_patterns(n_dims=8)
