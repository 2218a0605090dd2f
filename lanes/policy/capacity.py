"""What a machine has, and what is left of it for jobs."""

from dataclasses import dataclass
from typing import NamedTuple

from lanes.config.file import NodeConfig
from lanes.model.machine import Limit, Machine
from lanes.model.units import format_bytes

KEPT_FREE = 0.05
# A sort and a hash in one query, each of which may take the whole of work_mem.
OPERATIONS = 2
# Where a limit covers this service alone, the supervisor is all of the reserve that lies inside it.
SUPERVISOR_BYTES = 100_000_000
_LEAST_CORES = 0.5


@dataclass(frozen=True)
class DatabasePeak:
    """What a database on the same machine may take. The default is one that runs elsewhere."""

    sessions: int = 0
    # For one operation, with hash_mem_multiplier counted in.
    work_mem: int = 0
    operations: int = OPERATIONS
    # Whether each worker adds a session to `sessions`.
    per_worker: bool = False
    shared_buffers: int = 0

    @property
    def session_bytes(self) -> int:
        return self.operations * self.work_mem


class Line(NamedTuple):
    """A row of the budget. All but the first are taken off."""

    label: str
    amount: float
    note: str = ""


class Room(NamedTuple):
    """What is left for the lanes, with the lines that lead to it."""

    amount: float
    lines: tuple[Line, ...]
    # What the database's session for one worker takes of `amount`.
    per_worker: int = 0

    @property
    def available(self) -> float:
        """Before anything is taken off."""
        return self.lines[0].amount


def cores_for_jobs(machine: Machine, node: NodeConfig) -> Room:
    shared = _at_most(machine.cpus, node.cpus, "[node] cpus")
    total = shared.amount
    asked = min(total / 4, 2) if node.reserve_cpus is None else node.reserve_cpus
    # A reserve cannot take all: a job that has less than a core is slow, but it runs.
    reserve = min(asked, max(0, total - _LEAST_CORES))
    note = "the default" if node.reserve_cpus is None else "reserve_cpus" + ", cut to fit" * (reserve < asked)
    if (own := machine.own_cpus) and own.amount < total - reserve:
        return Room(
            own.amount, (Line("available", own.amount, f"{own.source}, which leaves the reserve out"),)
        )
    return Room(total - reserve, (Line("available", total, shared.source), Line("reserve", reserve, note)))


def memory_for_jobs(machine: Machine, node: NodeConfig, database: DatabasePeak, workers: int) -> Room:
    """`workers` serves only to tell which of two limits is the tighter."""
    whole = _at_most(machine.memory, node.memory, "[node] memory")
    total = int(whole.amount)
    if node.reserve_memory is None:
        reserve = min(max(total // 10, 200_000_000), 2_000_000_000) + database.shared_buffers
        reserved = Line("reserve", min(reserve, total * 3 // 10), "the default")
    else:
        reserved = Line("reserve", node.reserve_memory, "reserve_memory")
    lines = [Line("available", total, whole.source), _kept_free(total), reserved]
    if database.sessions:
        sums = f"{database.sessions} sessions × {database.operations} × {format_bytes(database.work_mem)}"
        lines.append(Line("database", database.sessions * database.session_bytes, f"{sums} of work_mem"))
    shared = _room(lines, database.session_bytes * database.per_worker)
    if not (limit := machine.own_memory):
        return shared
    available = Line("available", limit.amount, f"{limit.source}, which leaves the database out")
    supervisor = Line("reserve", SUPERVISOR_BYTES, "the supervisor")
    own = _room([available, _kept_free(limit.amount), supervisor], 0)
    return own if own.amount < shared.amount - workers * shared.per_worker else shared


def _at_most(limit: Limit, setting: float | None, key: str) -> Limit:
    return Limit(setting, key) if setting and setting < limit.amount else limit


def _kept_free(total: float) -> Line:
    return Line("kept free", round(total * KEPT_FREE), f"{KEPT_FREE:.0%}")


def _room(lines: list[Line], per_worker: int) -> Room:
    return Room(lines[0].amount - sum(line.amount for line in lines[1:]), tuple(lines), per_worker)
