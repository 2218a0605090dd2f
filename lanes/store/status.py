"""The queue at one moment: counts, nodes and pauses."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from lanes.model.job import STATES, State
from lanes.store import joins, pauses, schedules
from lanes.store.forecasts import StoredForecast
from lanes.store.joins import Blocked
from lanes.store.reports import snapshot, task_lanes
from lanes.store.types import Connection

# Each part matches one partial index, so pruned jobs cost nothing however many there are.
_COUNTS = """
    select task, 'waiting' as state, count(*), 0 as delayed, null::timestamptz as next_due
    from lanes.jobs where state = 'waiting' and ready group by task
    union all
    select task, 'waiting', count(*), count(*) filter (where run_at > now()),
           min(run_at) filter (where run_at > now())
    from lanes.jobs where state = 'waiting' and not ready group by task
    union all
    select task, 'running', count(*), 0, null from lanes.jobs where state = 'running' group by task
    union all
    select task, state::text, count(*), 0, null
    from lanes.jobs where finished_at is not null and args is not null group by task, state
"""

_LIVE_NODES = """
    select name, host, pid, version, started_at, heartbeat_at, tasks,
           (select count(*) from lanes.jobs j where j.state = 'running' and j.node_id = n.id) as running
    from lanes.nodes n where stopped_at is null and heartbeat_at + lease > now() order by name
"""


@dataclass
class Counts:
    """`delayed` is the part of the waiting jobs whose time has not come."""

    jobs: dict[State, int] = field(default_factory=lambda: dict.fromkeys(STATES, 0))
    delayed: int = 0


@dataclass
class LaneStatus(Counts):
    paused: bool = False


@dataclass
class TaskStatus(LaneStatus):
    lane: str | None = None


@dataclass(frozen=True)
class LiveNode:
    name: str
    host: str
    pid: int
    version: str
    started_at: datetime
    heartbeat_at: datetime
    tasks: list[str]
    running: int


@dataclass
class Status(Counts):
    next_due: datetime | None = None
    # Tonight's latest, and when the window opens if jobs are held until then.
    forecast: StoredForecast | None = None
    held_until: datetime | None = None
    lanes: dict[str, LaneStatus] = field(default_factory=dict)
    tasks: dict[str, TaskStatus] = field(default_factory=dict)
    nodes: list[LiveNode] = field(default_factory=list)
    pauses: list[dict[str, str]] = field(default_factory=list)
    # Waiting jobs of each task that no live node can run.
    unknown_tasks: dict[str, int] = field(default_factory=dict)
    # The waiting jobs that are joins, and those of them that a part holds up for good.
    joins: int = 0
    blocked: list[Blocked] = field(default_factory=list)
    held_ticks: dict[str, datetime] = field(default_factory=dict)


async def read_status(connection: Connection, configured_lanes: Iterable[str] = ()) -> Status:
    async with snapshot(connection):
        await connection.execute("set local enable_seqscan = off")
        counts = await connection.fetch(_COUNTS)
        nodes = [LiveNode(*row) for row in await connection.fetch(_LIVE_NODES)]
        lane_of = await task_lanes(connection)
        paused = await pauses.paused(connection)
        waiting_joins, blocked = await joins.count_waiting(connection), await joins.blocked(connection)
        held_ticks = await schedules.held_ticks(connection)

    status = Status(nodes=nodes, pauses=[target._asdict() for target in paused])
    status.joins, status.blocked, status.held_ticks = waiting_joins, blocked, held_ticks
    status.next_due = min((row["next_due"] for row in counts if row["next_due"]), default=None)
    for lane in (*configured_lanes, *sorted(lane_of.values())):
        status.lanes[lane] = LaneStatus(paused=("lane", lane) in paused)
    for task in sorted({*lane_of, *(row["task"] for row in counts)}):
        held = ("task", task) in paused or ("lane", lane_of.get(task)) in paused
        status.tasks[task] = TaskStatus(lane=lane_of.get(task), paused=held)
    for task, state, count, delayed, _ in counts:
        totals: list[Counts] = [status, status.tasks[task]]
        if task in lane_of:
            totals.append(status.lanes[lane_of[task]])
        for total in totals:
            total.jobs[state] += count
            total.delayed += delayed
    known = {task for node in nodes for task in node.tasks}
    status.unknown_tasks = {
        name: task.jobs["waiting"]
        for name, task in status.tasks.items()
        if task.jobs["waiting"] and name not in known
    }
    return status
