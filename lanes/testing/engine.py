"""Claims, calls and commits one job at a time, with the supervisor's own code for the last two."""

import bdb
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from lanes.client import producing
from lanes.client.pool import AsyncpgSession
from lanes.db import schema
from lanes.db.connect import connected
from lanes.db.link import Database
from lanes.db.read_pool import Reads, decode_json
from lanes.execution.calling import call_task, run_hook
from lanes.execution.failures import outcome_of
from lanes.host.tasks import background
from lanes.model.app import App
from lanes.model.context import Context
from lanes.model.errors import InvalidJob
from lanes.model.job import Conflict, Job, State
from lanes.model.outcome import Outcome
from lanes.partners.call_record import CallRecord
from lanes.policy.estimates import UNKNOWN
from lanes.policy.order import order_key
from lanes.queue import blocked, fence, ordering, resolving, tasks, upstream
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.finished_attempt import finish_attempt
from lanes.queue.waits import read_waits
from lanes.testing import queries
from lanes.testing.database import configured_for, empty_database
from lanes.testing.partner import FakePartner
from lanes.testing.services import SandboxServices
from lanes.writes.commit import Committer

# A job that snoozes or is held for ever must not hang the test.
MOST_ATTEMPTS = 50


@dataclass(frozen=True)
class JobView:
    """A job as the database has it. `exception` is what its last attempt raised."""

    id: int
    task: str
    key: str
    arguments: dict[str, Any]
    state: State
    result: Any
    error: str | None
    attempts: int
    exception: BaseException | None = field(repr=False)
    # What upstream keeps it from running until a person steps in.
    blocked: str | None = None
    # If it split, the join that stands for it.
    join: "JobView | None" = field(default=None, repr=False)


@dataclass
class Round:
    """One call of `run` or `drain`."""

    first: int | None
    others: bool
    retries: bool
    attempts: Counter[int] = field(default_factory=Counter)
    passed_over: set[int] = field(default_factory=set)


class Engine:
    def __init__(self, app: App, window: Mapping[str, str]) -> None:
        self._app = app
        self._window_keys = window
        self._resources = AsyncExitStack()
        self._fakes: dict[str, FakePartner] = {}
        self._raised: dict[int, BaseException] = {}
        self._worker_started = False

    async def open(self) -> None:
        async with AsyncExitStack() as resources:
            self.url = await resources.enter_async_context(empty_database())
            config = resources.enter_context(configured_for(self.url, self._window_keys))
            self._window = config.window
            self.connection = await resources.enter_async_context(connected(self.url, "sandbox"))
            await schema.migrate(self.connection)
            await decode_json(self.connection)
            await tasks.publish(self.connection, self._app)
            self._writes = await resources.enter_async_context(connected(self.url, "sandbox"))
            self._committer = Committer("sandbox", None, config.window)
            await self._committer.prepare(self._writes)
            database = Database(config)
            resources.push_async_callback(database.close)
            self._calls = CallRecord(database.link("calls"))
            self._reads = await Reads(database, on_lend=lambda: None).pool
            resources.callback(self._reads.terminate)
            self._resources.push_async_exit(resources.pop_all())

    async def close(self) -> None:
        await self._resources.aclose()

    def partner(self, name: str) -> FakePartner:
        if name not in self._fakes:
            self._fakes[name] = self._resources.enter_context(FakePartner())
        return self._fakes[name]

    async def enqueue(self, job: Job) -> int:
        if not isinstance(job, Job):
            raise InvalidJob(
                f"A sandbox runs a job, not a {type(job).__name__}. Make one with task.job(...)."
            )
        self._app.find(job.task)
        (answer,) = await producing.insert(
            AsyncpgSession(self.connection), [job], self._window, datetime.now(UTC), None
        )
        if answer.outcome == "conflict":
            raise Conflict(answer)
        return answer.id

    async def jobs(self, job_id: int | None = None) -> list[JobView]:
        rows = await queries.read_jobs(self.connection, job_id)
        waits, causes = await read_waits(self.connection), {}
        for held in waits.blocked_jobs.keys() & {row["id"] for row in rows}:
            found = await blocked.causes_of(self.connection, waits, [held])
            causes[held] = " ".join(f"It is blocked by {cause.what}." for cause in found)
        for row in rows:
            row["join"] = row["join"] and (await self.jobs(row["join"]))[0]
        return [
            JobView(**row, exception=self._raised.get(row["id"]), blocked=causes.get(row["id"]))
            for row in rows
        ]

    async def claim(self, turn: Round) -> ClaimedJob | None:
        while await resolving.resolve(self.connection, self._app.tasks, self._window):
            pass
        while await ordering.pass_on_changes(self.connection, 0, self._window, lambda _task, _size: UNKNOWN):
            pass
        if row := await queries.claim_next(self.connection, turn.first, turn.others, turn.passed_over):
            job_id, now = row["id"], monotonic()
            self._raised.pop(job_id, None)
            turn.attempts[job_id] += 1
            if not turn.retries or turn.attempts[job_id] >= MOST_ATTEMPTS:
                turn.passed_over.add(job_id)
            stored = ("id", "claim", "key", "generation", "attempt", "failures", "size", "rerun_id", "args")
            job = ClaimedJob(
                **{name: row[name] for name in stored},
                has_upstream=row["has_upstream"],
                after_known=row["after_known"],
                task=self._app.find(row["task"]),
                night=row["night"] or self._window.night_of(datetime.fromtimestamp(row["run_at"], UTC)),
                suspect=False,
                order=order_key(0, 0, None, job_id),
                cost=None,
                due_at=now,
                claimed_at=now,
            )
            if not await upstream.check(self.connection, [job], self._app.hooks):
                return job
            await fence.give_back(self.connection, [(job.id, job.claim)])
            return await self.claim(turn)
        return None

    def call_plain(self, job: ClaimedJob) -> Outcome:
        """Call it where no event loop runs, as in a worker."""
        self._start_worker()
        try:
            self._call(job, job.context()).send(None)
        except StopIteration as returned:
            outcome: Outcome = returned.value
            return outcome
        raise AssertionError("A plain task cannot suspend.")

    async def call_async(self, job: ClaimedJob) -> Outcome:
        services = SandboxServices(self.partner, self._calls, self._reads, self._start_worker)
        try:
            async with background() as tasks:
                tasks.start_soon(self._calls.serve)
                return await self._call(job, job.context(services))
        finally:
            await services.close()

    async def commit(self, job: ClaimedJob, outcome: Outcome) -> None:
        attempt = finish_attempt(job, outcome, True, job.claimed_at)
        if outcome.give_up_at is not None and attempt.next_state.state == "waiting":
            # A time of day goes by no real clock, or a test would depend on when it runs.
            is_past = (
                isinstance(outcome.give_up_at, float) and outcome.give_up_at <= datetime.now(UTC).timestamp()
            )
            if is_past or job.attempt >= MOST_ATTEMPTS:
                attempt.give_up(self._window)
        try:
            await self._committer.commit(self._writes, [attempt])
        except Exception as error:
            await self._writes.execute("rollback")
            self._raised[job.id] = error
            attempt.refuse_writes(outcome_of(error))
            await self._committer.commit(self._writes, [attempt])

    async def _call(self, job: ClaimedJob, context: Context) -> Outcome:
        def keep(_: Context, error: BaseException) -> None:
            self._raised[job.id] = error

        hooks = replace(self._app.hooks, job_failure=[keep, *self._app.hooks.job_failure])
        outcome = await call_task(job.task, hooks, context, job.args)
        if (raised := self._raised.get(job.id)) is not None and _ends_the_test(raised):
            raise raised
        return outcome

    def _start_worker(self) -> None:
        if not self._worker_started:
            self._worker_started = True
            for hook in self._app.hooks.worker_start:
                run_hook(hook)


def _ends_the_test(error: BaseException) -> bool:
    """Ctrl-C, quitting the debugger, or the test runner's own failure or timeout."""
    return isinstance(error, bdb.BdbQuit) or not isinstance(error, Exception | SystemExit)
