"""Commits a yielding job's steps in a sandbox, each before the job goes on."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

import msgspec

from lanes.execution.journal import Journal
from lanes.model.outcome import Outcome
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.finished_attempt import FinishedAttempt, write_error

# Runs a coroutine on the sandbox's event loop, for a plain task, which cannot await it.
Wait: TypeAlias = Callable[[Coroutine[Any, Any, None]], None]


class SandboxSteps:
    """One attempt's sink, and its journal's writer. `commit` returns why the database refused, if it did."""

    sessions = 1

    def __init__(
        self,
        job: ClaimedJob,
        commit: Callable[[FinishedAttempt], Awaitable[Outcome | None]],
        cut_off_at: object,
    ) -> None:
        self.wait: Wait | None = None
        self.is_cut_off = False
        self._commit, self._cut_off_at = commit, cut_off_at
        self._journal = Journal(job, self, self._stop, lambda: None, commit_seconds=0)
        self._recorded: list[Outcome] = []
        self._submitted: list[FinishedAttempt] = []
        self._has_fault = False

    def record(self, step: Outcome) -> None:
        if step.writes or step.result:
            self._recorded.append(step)

    async def keep_pace(self) -> None:
        if self.wait:
            self.wait(self._catch_up())
        else:
            await self._catch_up()

    def should_stop(self) -> bool:
        return self._has_fault or self.is_cut_off

    def submit(self, attempts: list[FinishedAttempt]) -> None:
        self._submitted += attempts

    async def end(self, attempt: FinishedAttempt) -> None:
        """Makes the attempt ready for its own commit."""
        ready = asyncio.Event()
        self._journal.end(attempt, lambda _: ready.set())
        await self._commit_submitted()
        await ready.wait()

    def _stop(self, _fault: Outcome) -> None:
        self._has_fault = True

    async def _catch_up(self) -> None:
        while self._recorded:
            self._journal.record(step := self._recorded.pop(0))
            await self._commit_submitted()
            if step.result and self._cut_off_at is not None and not self._has_fault:
                self.is_cut_off = msgspec.json.decode(step.result) == self._cut_off_at

    async def _commit_submitted(self) -> None:
        while self._submitted:
            fault = await self._commit(step := self._submitted.pop(0))
            assert step.settled
            step.settled(fault and write_error(fault))
