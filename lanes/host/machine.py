"""Finds the cores and the memory that a process may really use."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lanes.host.cgroup_tree import ROOT, ancestry, read
from lanes.model.machine import Limit, Machine

Reader = Callable[[Path, int], float | None]


def detect_machine(
    pid: int | str = "self", *, local_database: bool = False, backend: int | None = None, root: Path = ROOT
) -> Machine:
    """`backend` is the id of one of a local database's sessions, which shows the limits that it is under."""
    visible = backend is not None and read(root / f"proc/{backend}/comm").startswith("post")
    database = backend if visible else None

    def limits(controller: str, reader: Reader, kind: str) -> Iterator[tuple[Limit, bool]]:
        """Each with whether the system's and the database's share must come out of it."""
        groups, version = ancestry(controller, pid, root)
        # The top group is a container, which counts as the machine unless a local database is outside it.
        shared = [] if local_database else groups[-1:]
        if database:
            shared = ancestry(controller, database, root).groups
        for group in groups:
            if amount := reader(group, version):
                owner = "the container" if group == groups[-1] else group.name
                yield Limit(amount, f"the {kind} of {owner}"), group in shared

    online = _count(read(root / "sys/devices/system/cpu/online")) or os.cpu_count() or 1
    cpus = [(Limit(online), True), *limits("cpu", _quota, "CPU quota"), *limits("cpuset", _cpuset, "cpuset")]
    if allowed := _affinity(pid, root):
        together = database is not None and _affinity(database, root) == allowed
        cpus.append((Limit(_count(allowed), "the affinity mask"), together))
    (kilobytes,) = re.findall(r"MemTotal:\s*(\d+)", read(root / "proc/meminfo"))
    memory = [(Limit(int(kilobytes) * 1024), True), *limits("memory", _memory, "memory limit")]
    (shared_cpus, own_cpus), (shared_memory, own_memory) = _least(cpus), _least(memory)
    return Machine(shared_cpus, shared_memory, own_cpus, own_memory)


def _least(limits: list[tuple[Limit, bool]]) -> tuple[Limit, Limit | None]:
    shared = min((limit for limit, is_shared in limits if is_shared), key=lambda limit: limit.amount)
    least = min((limit for limit, _ in limits), key=lambda limit: limit.amount)
    return shared, least if least.amount < shared.amount else None


def _quota(group: Path, version: int) -> float | None:
    if version == 2:
        quota, _, period = read(group / "cpu.max").partition(" ")
    else:
        quota, period = read(group / "cpu.cfs_quota_us"), read(group / "cpu.cfs_period_us")
    return int(quota) / int(period) if quota.isdigit() else None


def _cpuset(group: Path, version: int) -> float | None:
    return _count(read(group / ("cpuset.cpus.effective" if version == 2 else "cpuset.effective_cpus")))


def _memory(group: Path, version: int) -> float | None:
    # Past memory.high nothing is killed, but everything crawls.
    names = ("memory.max", "memory.high") if version == 2 else ("memory.limit_in_bytes",)
    return min((int(text) for name in names if (text := read(group / name)).isdigit()), default=None)


def _affinity(pid: int | str, root: Path) -> str:
    return "".join(re.findall(r"Cpus_allowed_list:\s*(\S+)", read(root / f"proc/{pid}/status")))


def _count(cpu_list: str) -> int:
    """Of a list such as 0-3,8."""
    ranges = (part.split("-") for part in cpu_list.split(",") if part)
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in ranges)
