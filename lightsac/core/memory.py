"""How much memory this process can still take, on its machine, in its container, in its SLURM job and by ulimit."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available() -> int:
    limits = [*_left_in_cgroups(), *_left_in_slurm_job(), *_left_by_ulimit()]
    return max(min([psutil.virtual_memory().available, *limits]), 0)


def _left_in_cgroups() -> Iterator[int]:
    """A limit on any group above this process binds it. Cached files do not count, as the system drops them."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit, used = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        for level in (Path(group), *Path(group).parents):
            folder = CGROUPS / controllers / level.relative_to("/")
            with suppress(OSError, ValueError, KeyError):  # no such file, or "max"
                usage = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()) - int(usage[used])


def _left_by_ulimit() -> Iterator[int]:
    """`ulimit -v` and `ulimit -d` count what is reserved, touched or not."""
    if sys.platform != "linux":
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        limit = process.rlimit(kind)[0]
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken


def _left_in_slurm_job() -> Iterator[int]:
    """Some clusters enforce a job's memory by polling, with no cgroup."""
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}", 0)) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_cpu * cpus:
        yield (megabytes << 20) - psutil.Process().memory_info().rss
