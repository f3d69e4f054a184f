"""Simulated shapes and structureless blobs, for judging RHLC."""

from collections.abc import Iterator

import numpy as np

import cytohebb as ch

Case = tuple[np.ndarray, np.ndarray]


def shapes(seed: int) -> Iterator[tuple[str, Case]]:
    """Yield the name, points and labels ("" for noise) of one draw of each family."""
    rng = np.random.default_rng(seed)

    def scene(parts: list[np.ndarray], noise: float = 0) -> Case:
        points = np.vstack(parts)
        background = rng.uniform(points.min(axis=0), points.max(axis=0), (int(noise * len(points)), 2))
        labels = np.repeat([*map(str, range(len(parts))), ""], [*map(len, parts), len(background)])
        return np.vstack([points, background]), labels

    def polar(
        radii: np.ndarray, turns: tuple[float, float] = (0, 1), centre: tuple[float, float] = (0, 0)
    ) -> np.ndarray:
        angles = 2 * np.pi * rng.uniform(*turns, len(radii))
        return np.c_[radii * np.cos(angles), radii * np.sin(angles)] + centre

    def disc(n: int, radius: float, centre: tuple[float, float] = (0, 0)) -> np.ndarray:
        return polar(radius * np.sqrt(rng.random(n)), centre=centre)

    def band(height: float, width: float) -> np.ndarray:
        x = rng.uniform(0, 10, 1500)
        return np.c_[x, height + 0.6 * np.sin(x) + width * rng.random(1500)]

    def spiral(phase: float) -> np.ndarray:
        t = 3 * np.pi * np.sqrt(rng.uniform(0.05, 1, 2000))
        return np.c_[t * np.cos(t + phase), t * np.sin(t + phase)] + rng.normal(0, 0.25, (2000, 2))

    def in_noise(parts: list[np.ndarray], n_more: int, sd: float) -> Case:
        points, labels = scene(parts)
        return rng.normal(np.pad(points, ((0, 0), (0, n_more))), sd), labels

    for name, adata in (
        ("rings", ch.datasets.rings(random_state=seed)),
        ("8-D shapes", ch.datasets.shapes(n_dims=8, random_state=seed)),
    ):
        yield name, (adata.X, adata.obs["gate"].to_numpy())
    yield "thin bands", scene([band(height, 0.15) for height in (0, 0.8, 1.6)], 0.03)
    yield "wires", scene([band(height, 0.01) for height in (0, 1, 2)])
    yield "nested arcs", scene([polar(rng.normal(radius, 0.04, 1200), (0, 0.6)) for radius in (1, 1.5, 2, 2.5)], 0.03)
    yield "spirals, 10% noise", scene([spiral(0), spiral(np.pi)], 0.1)
    yield (
        "30-fold density",
        scene([disc(6000, 1), disc(200, 1, (2.4, 0)), polar(rng.uniform(3.75, 4.25, 900), centre=(1, 0))], 0.01),
    )
    yield "30-fold size", scene([polar(rng.uniform(1.6, 2.4, 6000)), disc(200, 0.33), disc(200, 0.33, (3.1, 0))], 0.05)
    yield "rings in 10-D noise", in_noise([polar(np.full(2000, 1)), polar(np.full(4000, 2.1))], 8, 0.17)
    yield (
        "moons in 22-D noise",
        in_noise([polar(np.full(1500, 2), (0, 0.5)), polar(np.full(1500, 2), (0.5, 1), (2, 0.9))], 20, 0.17),
    )


def blobs(seed: int, shape: tuple[int, int]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield single populations."""
    rng = np.random.default_rng(seed)
    yield "Gaussian", rng.normal(size=shape)
    yield "cube", rng.random(shape)
    yield "log-normal", rng.lognormal(0, 0.75, shape)
    yield "counts", np.arcsinh(rng.negative_binomial(1, 0.25, shape) / 5)
    yield "scaled counts", np.arcsinh(rng.poisson(1.5, shape) * rng.uniform(1, 1.15, (shape[0], 1)) / 5)
    yield "saturated", rng.normal(size=shape).clip(max=1.8)
