"""Runs jobs again in a new generation, with all that is downstream, and says beforehand what that will be."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanes.config.file import Config
from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.job import STATES
from lanes.operations.action_report import find_skipped
from lanes.operations.actions import Action
from lanes.operations.selection import Selection
from lanes.operations.stale import count_stale
from lanes.planning.preview import JobsForecast, forecast_jobs
from lanes.queue import reruns
from lanes.queue.reruns import Reached, SparedAs

_RERUN = Action("rerun", STATES)
_DETAILS = """
    select o.id, o.key,
           exists (select from lanes.calls where job_id = o.id offset 0) or o.task in (
               select name from lanes.tasks where partner is not null
               union all
               select task from lanes.habits where kind = 'requests') as calls_partner
    from unnest($1::bigint[]) given (id), lateral (select * from lanes.operations where id = given.id offset 0) o
"""


class TaskPreview(NamedTuple):
    task: str
    jobs: int
    # Of those, how many will call a partner.
    partner_jobs: int


class Spared(NamedTuple):
    id: int
    task: str
    key: str
    reason: SparedAs


@dataclass(frozen=True)
class Preview:
    named: Sequence[int]
    only: bool
    # The named jobs, and all that is downstream.
    reached: Mapping[int, Reached]
    tasks: Sequence[TaskPreview]
    # They will not run. Those that are downstream become stale.
    spared: Sequence[Spared]
    # Why each job that was named by id is left out.
    skipped: Mapping[int, str]

    @property
    def jobs(self) -> int:
        return sum(task.jobs for task in self.tasks)

    @property
    def partner_jobs(self) -> int:
        return sum(task.partner_jobs for task in self.tasks)


class RerunReport(NamedTuple):
    jobs: int
    # In the whole queue, apart from what this rerun will mend.
    stale: int


async def preview(connection: Connection, selection: Selection, only: bool = False) -> Preview:
    """Changes nothing."""
    async with one_moment(connection):
        skipped = await find_skipped(connection, _RERUN, selection)
        named, passed_over = await _choose(connection, selection)
        closure = await reruns.read_closure(connection, named, only)
        details = {row["id"]: row for row in await connection.fetch(_DETAILS, [*closure, *passed_over])}
    running = {job_id: job for job_id, job in closure.items() if not job.spared_as}
    jobs = Counter(job.task for job in running.values())
    calling = Counter(job.task for job_id, job in running.items() if details[job_id]["calls_partner"])
    spared = passed_over | {
        job_id: (job.task, job.spared_as) for job_id, job in closure.items() if job.spared_as
    }
    return Preview(
        named,
        only,
        closure,
        [TaskPreview(task, jobs[task], calling[task]) for task in sorted(jobs)],
        [
            Spared(job_id, task, details[job_id]["key"], why)
            for job_id, (task, why) in sorted(spared.items())
            if job_id not in running and job_id not in skipped
        ],
        skipped,
    )


async def forecast(connection: Connection, config: Config, shown: Preview) -> JobsForecast:
    """How long it would take, on nodes that have nothing else to do."""
    jobs = {job_id: job for job_id, job in shown.reached.items() if not job.spared_as}
    edges = [(other, job_id) for job_id, job in jobs.items() for other in {*job.dependents, *job.children}]
    return await forecast_jobs(connection, config, jobs.keys(), edges)


async def rerun(connection: Connection, shown: Preview) -> RerunReport:
    """All or nothing. It takes the jobs that were named in the preview, and what is downstream of them now."""
    closure = await reruns.start(connection, shown.named, shown.only, shown.reached)
    running = [job_id for job_id, job in closure.items() if not job.spared_as]
    return RerunReport(len(running), await count_stale(connection, apart_from=running))


async def _choose(
    connection: Connection, selection: Selection
) -> tuple[list[int], dict[int, tuple[str, SparedAs]]]:
    """The jobs to start from, and those that match but may have had an effect which no broad filter should repeat."""
    condition, parameters = selection.condition(selection.states or STATES, pruned=True)
    rows = await connection.fetch(
        f"""select j.id, s.task, s.state = 'uncertain', s.spared_as
            from (select id from lanes.jobs where {condition}) j, lanes.rerun_standing(j.id) s""",
        *parameters,
    )
    named: list[int] = []
    passed_over: dict[int, tuple[str, SparedAs]] = {}
    for job_id, task, is_uncertain, spared_as in rows:
        if is_uncertain:
            is_meant = bool(selection.ids or selection.states)
        else:
            is_meant = not spared_as or bool(selection.ids or selection.tasks)
        if is_meant and spared_as != "pruned":
            named.append(job_id)
        else:
            passed_over[job_id] = task, "uncertain" if is_uncertain else spared_as
    return named, passed_over
