"""One backfill command: load the jobs, then follow them, and run them if nobody else does."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from lanes.backfill import records
from lanes.backfill.outside_jobs import Outside, first_outside
from lanes.backfill.records import Backfill
from lanes.backfill.request import Request, Watcher
from lanes.db.link import Database
from lanes.db.transactions import despite_deadlocks
from lanes.db.types import DirectConnection
from lanes.host.flag import Flag
from lanes.host.tasks import background, start_for_result
from lanes.model.app import App
from lanes.model.errors import DatabaseUnavailable, LanesError
from lanes.model.mode import Mode
from lanes.model.units import counted
from lanes.node import backfill_handover
from lanes.node.drain import Summary
from lanes.node.supervisor import Supervisor
from lanes.operations import actions
from lanes.operations.selection import Selection
from lanes.operations.stale import count_stale
from lanes.queue import backfills
from lanes.queue.work_left import Leftover, leftovers

_CONFLICTS_SHOWN = 5
_LOOK_SECONDS = 0.2


@dataclass
class Ending:
    backfill: Backfill
    jobs: Counter[str] = field(default_factory=Counter)
    left: list[Leftover] = field(default_factory=list)
    # What its jobs were left waiting for.
    outside: Outside | None = None
    interrupted: bool = False
    # How many of its jobs were forgotten while this command followed them.
    forgotten: int = 0
    # In the whole queue. A backfill outdates jobs by replacing, and by filling a gap that they ran without.
    stale: int = 0


class Session:
    """Make it inside the event loop that runs it."""

    def __init__(self, request: Request, app: App, watcher: Watcher) -> None:
        self._request = request
        self._app = app
        self._watcher = watcher
        self._database = Database(request.config)
        self._link = self._database.link("backfill")
        self._stopping = False
        self._wake = Flag()
        self._said = ""
        self._own: tuple[Supervisor, asyncio.Future[Summary]] | None = None
        self._yielding = False
        self._most_jobs = 0
        self._named_outside: set[int] = set()

    def stop(self) -> None:
        """As for a node: the first call gives this command's running jobs the grace period."""
        self._stopping = True
        self._wake.set()
        if self._own:
            self._own[0].stop()

    async def run(self, follow: bool) -> Ending:
        async with background() as self._tasks:
            self._tasks.start_soon(self._database.watch)
            try:
                self._ending = Ending(await self._link.call(self._begin))
                await self._load()
                if follow:
                    await self._follow()
            finally:
                if self._own:
                    if not self._stopping:
                        self._own[0].stop()
                    await self._own[1]
        with suppress(DatabaseUnavailable):
            await self._link.call(self._count)
            if follow and not self._stopping:
                if self._ending.left:
                    self._ending.outside = await self._link.call(first_outside, self._ending.backfill.id)
                await self._count_forgotten()
            self._ending.stale = await self._link.call(count_stale)
        self._ending.interrupted = self._stopping
        return self._ending

    async def close(self, reported: bool) -> None:
        """Until its end has been reported, the same command goes on with this backfill."""
        if reported:
            await self._link.call(records.mark_reported, self._ending.backfill.id)
        await self._database.close()

    async def _begin(self, connection: DirectConnection) -> Backfill:
        backfill, earlier = await records.begin(connection, self._request)
        count = counted(len(self._request.rows), "row")
        self._say(f"{'Going on with' if earlier else 'Starting'} backfill {backfill.id}: {count}.")
        if earlier and earlier.cancelled:
            await actions.apply(
                connection, actions.RETRY, Selection(backfill=backfill.id, states=["cancelled"])
            )
        return backfill

    async def _load(self) -> None:
        backfill, end, shown, restored = self._ending.backfill, 0, 0, 0
        for jobs in self._request.batches(backfill.id, backfill.night, backfill.rerun_id):
            if loaded := jobs[: max(0, backfill.loaded - end)]:
                restored += await despite_deadlocks(
                    partial(self._link.call, records.restore, backfill.id, loaded)
                )
            if (end := end + len(jobs)) >= backfill.loaded and restored:
                self._say(f"Enqueued {counted(restored, 'forgotten job')} again.")
                restored = 0
            if self._stopping:
                return
            if end <= backfill.loaded:
                continue
            report = await despite_deadlocks(partial(self._link.call, records.load, backfill, jobs, end))
            if report is None or self._stopping:
                return
            for known in report.examples:
                if known.outcome == "conflict" and (shown := shown + 1) <= _CONFLICTS_SHOWN:
                    self._say(f"Conflict: {known.describe_conflict()}")
            self._watcher.progress("enqueued", end, backfill.total)

    async def _follow(self) -> None:
        while not self._stopping:
            began = monotonic()
            try:
                if await self._link.call(self._look):
                    return
            except DatabaseUnavailable as error:
                if self._own and self._own[1].done():
                    self._own = None
                self._say(f"Waiting for the database. {error}")
            # Counting a million jobs takes a while, and must stay a small part of the database's work.
            await self._wake.wait(min(max(_LOOK_SECONDS, 10 * (monotonic() - began)), 5))
        if self._own:
            self._say("Stopping when the running jobs have finished. A second Ctrl-C ends them now.")

    async def _count(self, connection: DirectConnection) -> set[str]:
        ending = self._ending
        ending.backfill = await records.read(connection, ending.backfill.id)
        ending.jobs, tasks = await records.count_jobs(connection, ending.backfill.id)
        backfill = ending.backfill
        self._most_jobs = max(self._most_jobs, ending.jobs.total(), backfill.new + backfill.replaced)
        return tasks

    async def _count_forgotten(self) -> None:
        ending, backfill = self._ending, self._ending.backfill
        if backfill.cancelled or ending.jobs.total() >= self._most_jobs:
            return
        for jobs in self._request.batches(backfill.id, backfill.night, backfill.rerun_id):
            ending.forgotten += len(await self._link.call(records.forgotten, jobs))

    async def _look(self, connection: DirectConnection) -> bool:
        """True when nothing is left that can be run."""
        before = self._ending.jobs
        unfinished = await self._count(connection)
        backfill, jobs = self._ending.backfill, self._ending.jobs
        total = jobs.total()
        self._watcher.progress("finished", total - jobs["waiting"] - jobs["running"], total, jobs["failed"])
        if not unfinished or backfill.cancelled:
            return True
        if self._own and self._own[1].done() and (summary := await self._collect(connection)).drained:
            self._ending.left = summary.left
            return True
        if not self._own:
            tasks = self._app.tasks
            left = await leftovers(
                connection, list(tasks), [task.lane for task in tasks.values()], backfill.id
            )
            if not any(leftover.reason in ("due", "running", "elsewhere") for leftover in left):
                self._ending.left = left
                return True
        if jobs == before and not jobs["running"]:
            await self._name_outside(connection)
        needed = unfinished & self._app.tasks.keys()
        servers = [
            server
            for server in await backfill_handover.live_servers(connection)
            if needed.intersection(server.tasks)
        ]
        if servers and needed <= {task for server in servers for task in server.tasks}:
            self._say(f"Following the jobs on {', '.join(server.name for server in servers)}.")
            self._step_down()
        elif self._own or await self._start_own(connection):
            await backfills.take_over(connection, backfill.id)
        return False

    async def _name_outside(self, connection: DirectConnection) -> None:
        outside = await first_outside(connection, self._ending.backfill.id)
        if outside and outside.id not in self._named_outside:
            self._named_outside.add(outside.id)
            self._watcher.say(outside.describe())

    async def _start_own(self, connection: DirectConnection) -> bool:
        name, backfill = backfill_handover.backfill_node_name(), self._ending.backfill.id
        if await backfill_handover.is_running_here(connection, name):
            self._say("Waiting for another backfill, which is running jobs on this machine.")
            return False
        await backfills.set_runner(connection, backfill, name)
        if self._stopping:
            return False
        self._say("No live node can run these jobs, so this command runs them.")
        supervisor = Supervisor(self._request.config, self._app, Mode(drain=True, backfill=backfill), name)
        self._own, self._yielding = (supervisor, start_for_result(self._tasks, supervisor.run)), False
        self._own[1].add_done_callback(lambda _: self._wake.set())
        return True

    async def _collect(self, connection: DirectConnection) -> Summary:
        assert self._own
        (supervisor, finished), self._own = self._own, None
        try:
            return finished.result()
        except LanesError:
            if await backfill_handover.is_running_here(connection, supervisor.name):
                return Summary()  # another backfill started at the same moment, and won
            raise

    def _step_down(self) -> None:
        if self._own and not self._yielding:
            self._yielding, supervisor = True, self._own[0]
            supervisor.stop()
            # Cut off, an at-most-once job would end as uncertain, so it keeps the whole grace period.
            if not any(task.rules.at_most_once for task in self._app.tasks.values()):
                asyncio.get_running_loop().call_later(backfill_handover.HANDOVER_SECONDS, supervisor.stop)

    def _say(self, text: str) -> None:
        if text != self._said:
            self._said = text
            self._watcher.say(text)
