import numpy as np
import pandas as pd
from anndata import AnnData

import cytohebb as ch
from cytohebb.workflow._findings import find


def attention(**options):
    return " ".join(finding.text for finding in find(ch.workflow.run("fcs", out="out", **options)).attention)


def test_like_samples_need_no_attention_but_for_the_missing_stain(write_sample):
    for n in range(5):
        write_sample(f"fcs/s{n}.fcs", [200, 120 + 10 * n, 60, 50, 20], btim=f"10:00:0{n}")
    assert attention().startswith("The run found no viability channel")
    assert attention(overwrite=True).count(". ") == 1


def test_an_odd_sample_and_a_failed_tube_are_named(write_sample):
    sizes = {f"s{n}": [200, 120 + 10 * n, 60, 50, 20] for n in range(5)}
    for n, (name, own) in enumerate((sizes | {"odd": [30, 20, 330, 50, 20], "failed": [9, 6, 3, 2, 20]}).items()):
        write_sample(f"fcs/{name}.fcs", own, btim=f"10:00:0{n}")
    text = attention()
    assert "Sample odd is unlike the rest: 63% of its cells" in text
    assert "CD19+" in text.partition("differs most")[2] or "B cells" in text.partition("differs most")[2]
    assert "are left in failed (20)" in text
    assert text.count("unlike the rest") == 1


def test_a_strong_response_is_a_difference_and_no_odd_sample(write_sample):
    for n in range(6):
        write_sample(f"fcs/s{n}.fcs", [200, 120, (300 if n > 2 else 20) + n, 50, 20], btim=f"10:00:0{n}")
    pd.DataFrame({"file": [f"s{n}" for n in range(6)], "condition": ["ctrl"] * 3 + ["ill"] * 3}).to_csv(
        "s.csv", index=False
    )
    findings = find(ch.workflow.run("fcs", out="out", samples="s.csv"))
    assert not any("unlike" in finding.text for finding in findings.attention)
    assert any("45% of the cells in ill, against 5.4% in ctrl" in finding.text for finding in findings.differences)


def test_a_cluster_with_nearly_everything_and_a_harsh_cleaning(write_sample):
    write_sample("fcs/a.fcs", [900, 0, 100, 0, 0])
    assert "Cluster 0 holds 90% of the cells" in attention()
    assert "Check its cuts" in attention(overwrite=True, cuts={"debris": 920})


def test_doubtful_compensation_points_at_its_two_markers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 6000
    signal = np.eye(4)[rng.integers(4, size=n), :3] * rng.lognormal(10, 0.4, (n, 3))
    signal[:, 0] += 0.08 * signal[:, 2]
    var = pd.DataFrame({"channel": ["FITC-A", "PE-A", "APC-A"]}, ["CD3", "CD4", "CD8"])
    events = AnnData((signal + rng.normal(0, 80, (n, 3))).astype("f4"), var=var.assign(marker=var.index))
    events.obs["sample"] = "a"
    ch.io.write_fcs(events, "fcs", obs=[])
    [doubt] = [each for each in find(ch.workflow.run("fcs", out="out")).attention if "compensation" in each.text]
    assert "CD8 into CD3 (under-compensated" in doubt.text
    assert doubt.markers == (2, 0)
