"""Time and memory of ``read_fcs`` on simulated files, against ``numpy.fromfile`` and flowio.

Run ``python benchmarks/read_fcs.py`` on an idle Linux or macOS machine. Each read runs in a fresh process, with the
file in the page cache, and the fastest of the repeats counts.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import flowio
import numpy as np

import cytohebb as ch

DATA_START = 16384


def write_file(path: Path, megabytes: float, n_channels: int, dtype: str) -> None:
    """Write random events. Integers have a range of 1024, so that they must be masked, as on real instruments."""
    stored = np.dtype(dtype)
    n_events = int(megabytes * 1e6) // (n_channels * stored.itemsize)
    end = DATA_START + n_events * n_channels * stored.itemsize - 1
    keywords = {
        "$BEGINDATA": DATA_START,
        "$ENDDATA": end,
        "$BYTEORD": "4,3,2,1" if dtype[0] == ">" else "1,2,3,4",
        "$DATATYPE": "F" if stored.kind == "f" else "I",
        "$MODE": "L",
        "$NEXTDATA": 0,
        "$PAR": n_channels,
        "$TOT": n_events,
    }
    for n in range(1, n_channels + 1):
        keywords |= {f"$P{n}N": f"FL{n}", f"$P{n}B": 8 * stored.itemsize, f"$P{n}E": "0,0", f"$P{n}R": 1024}
    text = "/" + "".join(f"{key}/{value}/" for key, value in keywords.items())
    data_range = (DATA_START, end) if end < 10**8 else (0, 0)
    header = "FCS3.1    " + "".join(f"{offset:8}" for offset in (58, 57 + len(text), *data_range, 0, 0))
    rng = np.random.default_rng(0)
    with path.open("wb") as stream:
        stream.write((header + text).ljust(DATA_START).encode())
        for first in range(0, n_events, 10_000):
            rng.integers(0, 1024, (min(10_000, n_events - first), n_channels)).astype(stored).tofile(stream)


def peak_bytes() -> int:
    """Return the most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def read_once(reader: str, path: Path) -> tuple[float, int, int, int]:
    """Return the seconds, the rise in peak memory, and the bytes of the matrix and of the whole result."""
    before, start = peak_bytes(), time.perf_counter()
    if reader == "cytohebb":
        adata = ch.io.read_fcs(path)
        matrix = adata.X
    elif reader == "flowio":
        matrix = flowio.FlowData(path).as_array()
    else:
        matrix = np.fromfile(path, np.float32, offset=DATA_START)
    seconds, rise = time.perf_counter() - start, peak_bytes() - before
    annotations = 0
    if reader == "cytohebb":
        names = sum(map(sys.getsizeof, adata.obs_names)) + 8 * adata.n_obs
        annotations = names + adata.obs.memory_usage(index=False).sum()
    return seconds, rise, matrix.nbytes, matrix.nbytes + annotations


def best_of(repeats: int, reader: str, path: Path) -> tuple[float, int, int, int]:
    """Return the fastest of several reads."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return min(pool.apply(read_once, (reader, path)) for _ in range(repeats))


def main() -> None:
    """Print one line for each kind of file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float-megabytes", type=float, default=1000)
    parser.add_argument("--integer-megabytes", type=float, default=100)
    parser.add_argument("--channels", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = [
        ("float32, little-endian", "<f4", options.float_megabytes, "fromfile"),
        ("float32, big-endian", ">f4", options.float_megabytes, "fromfile"),
        ("16-bit integers", ">u2", options.integer_megabytes, "flowio"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "simulated.fcs"
        for title, dtype, megabytes, peer in cases:
            write_file(path, megabytes, options.channels, dtype)
            seconds, rise, matrix, result = best_of(options.repeats, "cytohebb", path)
            peer_seconds = best_of(options.repeats, peer, path)[0]
            print(
                f"{title}, {megabytes:g} MB: {seconds:.2f} s, {seconds / peer_seconds:.2f}x {peer} "
                f"({peer_seconds:.2f} s); peak memory {rise / result:.2f}x the AnnData, {rise / matrix:.2f}x its X"
            )


if __name__ == "__main__":
    main()
