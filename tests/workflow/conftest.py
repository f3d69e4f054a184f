import flowio
import numpy as np
import pandas as pd
import pytest

CHANNELS = (
    ["Er170Di", "Nd145Di", "Nd142Di", "Gd160Di", "Ir191Di", "manual"],
    ["CD3", "CD4", "CD19", "CD14", "DNA1", "label"],
)
# CD4 T cells, other T cells, B cells, monocytes and debris
LEVELS = np.array(
    [[300, 300, 2, 2, 900], [300, 2, 2, 2, 900], [2, 2, 300, 2, 900], [2, 2, 2, 300, 900], [2, 2, 2, 2, 5]]
)


@pytest.fixture(autouse=True)
def _no_test_here_draws(without_pictures):
    pass


@pytest.fixture
def write_sample(tmp_path, monkeypatch):
    """Write a simulated file with so many events of each kind. The channel "label" numbers the kinds from 1."""
    monkeypatch.chdir(tmp_path)

    def write(name, sizes, *, gains=1, markers=CHANNELS[1], **keywords):
        rng, kinds = np.random.default_rng(list(name.encode())), np.repeat(np.arange(5), sizes)
        values = rng.lognormal(np.log(LEVELS[kinds] * gains), [0.3, 0.3, 0.3, 0.3, 0.05])
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("wb") as file:
            flowio.create_fcs(file, np.c_[values, kinds + 1].ravel(), CHANNELS[0], markers, keywords)

    return write


@pytest.fixture
def sizes(write_sample):
    """Four samples in fcs/ and sheet.csv, whose keywords name a patient. The last lacks monocytes."""
    table = pd.DataFrame([[200, 120, 40 + 20 * n, 50 * (n < 3), 20] for n in range(4)], [f"s{n}" for n in range(4)])
    for n, (sample, row) in enumerate(table.iterrows()):
        write_sample(f"fcs/{sample}.fcs", row, btim=f"10:00:0{n}", op="ID-7731", fil=f"ID-7731-{n}.fcs", ward="ID-7731")
    pd.DataFrame({"file": table.index, "condition": ["well", "well", "ill", "ill"], "age": 40}).to_csv(
        "sheet.csv", index=False
    )
    return table


@pytest.fixture(params=["all cells", "sketch", "sketch in parts"])
def flow(request, monkeypatch):
    if request.param == "sketch in parts":
        monkeypatch.setattr("cytohebb.workflow._study._EVENTS_PER_PART", 500)
    return {} if request.param == "all cells" else {"sketch_cells": 300}
