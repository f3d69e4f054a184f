"""The memory that this process may use."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_ROOT = Path("/")


def memory_limit() -> int:
    """Return the least of the machine's memory and the limits of a container, a batch job and ``ulimit -v``."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    # Slurm gives megabytes, and 0 for all of a node.
    per_node, per_cpu, n_cpus = (
        os.environ.get(f"SLURM_{name}", "") for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if per_node.isdecimal():
        limits.append(int(per_node) << 20)
    elif per_cpu.isdecimal() and n_cpus.isdecimal():
        limits.append(int(per_cpu) * int(n_cpus) << 20)
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits() -> list[int]:
    """Read this control group and those above it, since a container sees its own as the top."""
    limits = []
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (own := Path(path.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                    limits.append(int((_ROOT / "sys/fs/cgroup" / controllers / group / name).read_text()))
    return limits
