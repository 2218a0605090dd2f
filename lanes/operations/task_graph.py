"""A night's jobs, summed up as a graph of tasks."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Literal

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.job import STATES
from lanes.model.window import Window
from lanes.queue import blocked, nodes
from lanes.queue.waits import Waits, read_waits

_ORDER = ("done", "running", "waiting", "blocked", "failed", "uncertain", "cancelled", "missing")
_LATEST = f"""
    select night, ended_at from unnest('{{{",".join(STATES)}}}'::lanes.job_state[]) states (name), lateral (
        select night, ended_at from lanes.history where is_final and state = name order by ended_at desc limit 1
    ) h
    union all
    select max(night), max(run_at) filter (where night is null) from lanes.unfinished where run_at <= now()
"""
# Those that ended in the night, those of it that ended late, and the unfinished ones: of this night only, unless $4.
_MEMBERS = """
    select job_id as id, task, state::text from lanes.history
    where is_final and state in ('done', 'failed', 'cancelled', 'uncertain') and ended_at > $2
      and (ended_at <= $3 or night = $1)
    union all
    select id, task, case when claim is null then 'waiting' else 'running' end from lanes.unfinished
    where $4 or coalesce(night = $1, run_at > $2 and run_at <= $3)
"""
_COUNTS = f"""
    select task, state, count(*), count(*) filter (where is_stale),
           array_agg(id) filter (where state = 'waiting' and $5)
    from ({_MEMBERS}) m full join (select lanes.stale_jobs(), true) s (id, is_stale) using (id) group by 1, 2
"""
_TASK = "(select task from lanes.operations where id = {})"
_EDGES = f"""
    select coalesce(link.upstream, m.task), coalesce(link.downstream, m.task), link.kind, count(*)
    from ({_MEMBERS}) m, lateral (
        select {_TASK.format("f.id")}, null, 'after' from lanes.edges e, lanes.end_of(e.upstream, e.kind) f
        where downstream = m.id and kind <> 'rerun'
        union all
        select null, {_TASK.format("join_id")}, 'split' from lanes.splits s
        where job_id = m.id and generation = (select generation from lanes.operations where id = s.job_id)
        union all
        select null, {_TASK.format("c.id")}, 'returns' from lanes.children_of(m.id) c
        where c.id is distinct from (select join_id from lanes.splits where job_id = m.id)
        offset 0
    ) link (upstream, downstream, kind)
    where coalesce(link.upstream, link.downstream) is not null
      and exists (select from lanes.edges union all select from lanes.splits union all select from lanes.children)
    group by 1, 2, 3 order by 1, 2, 3
"""


@dataclass(frozen=True)
class TaskNode:
    """`jobs` counts the blocked apart from the other waiting ones. The `stale` are among the done or running."""

    task: str
    jobs: dict[str, int]
    stale: int

    @property
    def summary(self) -> str:
        counts = [f"{count:,} {state}" for state, count in self.jobs.items()]
        stale = f" ({self.stale:,} stale)" if self.stale else ""
        return ", ".join(counts) + stale if counts else "of another night"


@dataclass(frozen=True)
class TaskEdge:
    """Jobs downstream wait `after` those upstream, are what those `returns`, or are the joins of their `split`."""

    upstream: str
    downstream: str
    kind: Literal["after", "returns", "split"]
    count: int


@dataclass
class TaskGraph:
    night: date
    # Upstream first.
    tasks: list[TaskNode] = field(default_factory=list)
    edges: list[TaskEdge] = field(default_factory=list)


async def read_task_graph(connection: Connection, window: Window, night: date | None = None) -> TaskGraph:
    """With no night: every unfinished job, what blocks them, and the jobs of the latest night that has any."""
    async with one_moment(connection):
        await connection.execute("set local enable_bitmapscan = off; set local work_mem = '32MB'")
        graph = TaskGraph(night or await _latest_night(connection, window))
        since, deadline = window.deadline_of(graph.night - timedelta(days=1)), window.deadline_of(graph.night)
        scope = graph.night, since, deadline, night is None
        graph.edges = [TaskEdge(*row) for row in await connection.fetch(_EDGES, *scope)]
        waits = await read_waits(connection) if graph.edges else Waits()
        jobs, stale = defaultdict[str, Counter[str]](Counter), Counter[str]()
        stuck: list[int] = []
        for task, state, count, stale_count, ids in await connection.fetch(
            _COUNTS, *scope, bool(waits.blockers)
        ):
            if task is not None:
                stuck += filter(waits.blockers.__contains__, ids or ())
                held = sum(job in waits.blocked_jobs for job in ids or ())
                jobs[task].update({state: count - held, "blocked": held})
                stale[task] += stale_count
        for cause in await blocked.causes_of(connection, waits, stuck):
            # It may be missing, or have ended in an earlier night.
            jobs[cause.task][cause.state] = max(jobs[cause.task][cause.state], cause.jobs)
    for task in _upstream_first(set(jobs), graph.edges):
        counts = {state: jobs[task][state] for state in _ORDER if jobs[task][state]}
        graph.tasks.append(TaskNode(task, counts, stale[task]))
    return graph


async def _latest_night(connection: Connection, window: Window) -> date:
    tonight = window.night_of(await nodes.clock(connection))
    *ended, (named, due) = await connection.fetch(_LATEST)
    nights = [named, due and window.night_of(due), *(night or window.night_of(at) for night, at in ended)]
    return min(tonight, max(filter(None, nights), default=tonight))


def _upstream_first(tasks: set[str], edges: list[TaskEdge]) -> list[str]:
    """Tasks may form cycles where their jobs do not. Such a cycle is entered at the task that lacks least."""
    above = {task: set[str]() for task in tasks.union(*((edge.upstream, edge.downstream) for edge in edges))}
    for edge in edges:
        if edge.upstream != edge.downstream:
            above[edge.downstream].add(edge.upstream)
    order: list[str] = []
    while above:
        ready = sorted(task for task, lacks in above.items() if not lacks)
        ready = ready or [min(above, key=lambda task: (len(above[task]), task))]
        order += ready
        above = {task: lacks.difference(ready) for task, lacks in above.items() if task not in ready}
    return order
