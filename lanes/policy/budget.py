"""How large each lane is, within what the machine has left for jobs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lanes.config.file import Config, LaneConfig
from lanes.model.errors import ConfigError
from lanes.model.machine import Machine
from lanes.model.units import format_bytes
from lanes.policy.capacity import DatabasePeak, Line, Room, cores_for_jobs, memory_for_jobs

DEFAULT_SLOTS = 8
# About what a worker takes before it has run anything.
BARE_WORKER_BYTES = 30_000_000
# However little its jobs compute, a process lane gets at most 8 workers a core.
_LEAST_SHARE = 1 / 8


class Profile(NamedTuple):
    """What has been measured of a lane's jobs. None is not known yet."""

    # Cores that one running job keeps busy.
    compute_share: float | None = None
    peak_memory: int | None = None


@dataclass(frozen=True)
class LaneBudget:
    """An async lane's workers are its slots."""

    config: LaneConfig
    workers: int
    max_workers: int
    # What each worker holds, without and with its database session.
    memory: int
    cost: int
    share: float
    threads: int = 1


@dataclass(frozen=True)
class Budget:
    cpu: Room
    memory: Room
    lanes: Mapping[str, LaneBudget]

    @property
    def cores(self) -> float:
        return self.cpu.amount

    @property
    def room(self) -> int:
        """The bytes that the lanes share."""
        return int(self.memory.amount)

    @property
    def largest_job(self) -> int:
        """What one job can have when it runs alone."""
        return self.room - self.memory.per_worker

    @property
    def spare(self) -> int:
        return self.room - sum(lane.workers * lane.cost for lane in self.lanes.values())

    @property
    def memory_bytes(self) -> int:
        """The reserve, the database's peak and every lane at its own size."""
        taken = sum(line.amount for line in self.memory.lines[1:] if line.label != "kept free")
        return int(taken) + self.room - self.spare

    @property
    def limited_by(self) -> Literal["cpu", "memory"]:
        """Memory, if it forbids some process lane one more worker."""
        pools = [lane for lane in self.lanes.values() if lane.config.kind == "process"]
        return "memory" if any(lane.cost > self.spare for lane in pools) else "cpu"

    @property
    def memory_lines(self) -> list[Line]:
        lines = list(self.memory.lines)
        workers = sum(lane.workers for lane in self.lanes.values() if lane.config.kind == "process")
        if session := self.memory.per_worker:
            lines.append(Line("workers' sessions", workers * session, f"{workers} × {format_bytes(session)}"))
        for name, lane in self.lanes.items():
            if lane.memory:
                note = f"{lane.workers} × {format_bytes(lane.memory)}"
                note += "" if lane.config.memory else ", not a limit"
                lines.append(Line(f"lane {name}", lane.workers * lane.memory, note))
        return lines


def make_budget(
    config: Config, machine: Machine, database: DatabasePeak, profiles: Mapping[str, Profile]
) -> Budget:
    """Raises ConfigError if the sizes that the config sets cannot fit. Measurements never cause that."""
    least = sum(lane.workers or 1 for lane in config.lanes.values() if lane.kind == "process")
    cpu = cores_for_jobs(machine, config.node)
    memory = memory_for_jobs(machine, config.node, database, least)
    lanes = {name: _least(lane, profiles.get(name, Profile()), memory) for name, lane in config.lanes.items()}
    budget = Budget(cpu, memory, lanes)
    if budget.spare < 0:
        raise ConfigError(f"{config.path.name}: {_why_not(budget)}")
    _count_measured_memory(budget, lanes, profiles)
    _derive_sizes(budget, lanes)
    workers = sum(lane.workers for lane in lanes.values() if lane.config.kind == "process")
    for name, lane in lanes.items():
        cores = budget.cores / max(workers, lane.max_workers)
        cores = min(cores, (lane.config.max_cpus or math.inf) / lane.max_workers)
        lanes[name] = replace(lane, threads=max(1, int(cores)))
    return budget


def _least(lane: LaneConfig, profile: Profile, memory: Room) -> LaneBudget:
    if lane.kind == "async":
        slots, each = lane.slots or 1, lane.memory or 0
        return LaneBudget(lane, slots, slots, each, each, profile.compute_share or 0.0)
    workers, each = lane.workers or 1, lane.memory or BARE_WORKER_BYTES
    share = 1.0 if profile.compute_share is None else max(profile.compute_share, _LEAST_SHARE)
    return LaneBudget(lane, workers, lane.max_workers or workers, each, each + memory.per_worker, share)


def _count_measured_memory(
    budget: Budget, lanes: dict[str, LaneBudget], profiles: Mapping[str, Profile]
) -> None:
    """Up to an even part of what is spare. A job that needs more asks for it when it starts."""
    unset = {name: lane for name, lane in lanes.items() if lane.memory and not lane.config.memory}
    part = budget.spare // max(1, sum(lane.workers for lane in unset.values()))
    for name, lane in unset.items():
        more = min(max(0, (profiles.get(name, Profile()).peak_memory or 0) - lane.memory), part)
        lanes[name] = replace(lane, memory=lane.memory + more, cost=lane.cost + more)


def _derive_sizes(budget: Budget, lanes: dict[str, LaneBudget]) -> None:
    derived = {name: lane for name, lane in lanes.items() if not (lane.config.workers or lane.config.slots)}
    pools = [name for name, lane in derived.items() if lane.config.kind == "process"]
    taken = sum(lane.workers * lane.share for name, lane in lanes.items() if name not in pools)
    wanted = dict.fromkeys(derived, DEFAULT_SLOTS)
    for name in pools:
        lane = lanes[name]
        most = lane.config.max_workers or _workers_for(budget.cores, lane)
        wanted[name] = min(_workers_for((budget.cores - taken) / len(pools), lane), most)
        lanes[name] = replace(lane, max_workers=most)
    # One worker each in turn, so that short memory is shared out.
    while growing := [n for n in derived if lanes[n].workers < wanted[n] and lanes[n].cost <= budget.spare]:
        name = min(growing, key=lambda name: lanes[name].workers / wanted[name])
        lanes[name] = replace(lanes[name], workers=lanes[name].workers + 1)
    floors = sum(lane.cost for lane in lanes.values())
    for name, lane in lanes.items():
        fitting = 1 + (budget.room - floors) // lane.cost if lane.cost else lane.max_workers
        lanes[name] = replace(lane, max_workers=max(lane.workers, min(lane.max_workers, fitting)))


def _workers_for(cores: float, lane: LaneBudget) -> int:
    return max(1, int(min(cores, lane.config.max_cpus or cores) / lane.share + 0.5))


def _why_not(budget: Budget) -> str:
    lanes = dict(budget.lanes)
    name, largest = max(lanes.items(), key=lambda item: item[1].workers * item[1].cost)
    left = max(0, budget.spare + largest.workers * largest.memory)
    available, *taken = budget.memory.lines
    parts = ", ".join(f"{line.label} {format_bytes(line.amount)}" for line in taken)
    problem = (
        f"[lanes.{name}] needs {largest.workers} × {format_bytes(largest.memory)}, but {format_bytes(left)} "
        f"is left of {format_bytes(available.amount)} after the rest ({parts}, and the other lanes)."
    )
    smaller = replace(budget, lanes=lanes)
    while smaller.spare < 0 and (shrinkable := [n for n in lanes if lanes[n].workers > 1 and lanes[n].cost]):
        name = max(shrinkable, key=lambda name: lanes[name].workers * lanes[name].cost)
        lanes[name] = replace(lanes[name], workers=lanes[name].workers - 1)
    if smaller.spare < 0:
        return (
            f"{problem} Even one worker a lane is {format_bytes(-smaller.spare)} too much. "
            "Lower memory, [node] reserve_memory, the [database] sessions or PostgreSQL's work_mem."
        )
    sizes = [
        f"{'slots' if lane.config.kind == 'async' else 'workers'} = {lane.workers} in [lanes.{name}]"
        for name, lane in lanes.items()
        if lane != budget.lanes[name]
    ]
    return f"{problem} Set {' and '.join(sizes)}, or lower memory."
