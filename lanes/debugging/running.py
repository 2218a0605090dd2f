"""Calls a stored job's task between its hooks, in the main thread."""

import asyncio
import bdb
from dataclasses import replace
from functools import cache

from lanes.config.file import Config
from lanes.debugging.calls import Consent
from lanes.debugging.services import DebugServices
from lanes.debugging.stored_job import StoredJob
from lanes.execution.calling import call_task, run_hook
from lanes.execution.failures import outcome_of
from lanes.model.app import App
from lanes.model.context import Context, Sink
from lanes.model.outcome import Outcome


def run_job(
    config: Config, app: App, job: StoredJob, sink: Sink, consent: Consent, from_start: bool
) -> tuple[Outcome, BaseException | None]:
    """Also returns what the task raised. Ctrl-C and quitting the debugger raise KeyboardInterrupt."""
    task, raised = app.find(job.task), list[BaseException]()

    def keep(_: Context, error: BaseException) -> None:
        # Ctrl-C cancels the main task. Any other CancelledError is the job's own fault.
        main = asyncio.current_task() if task.is_async else None
        is_ctrl_c = isinstance(error, asyncio.CancelledError) and main and main.cancelling()
        raised.append(KeyboardInterrupt() if is_ctrl_c else error)
        if _is_interruption(raised[0]):
            hooks.job_failure.clear()  # they may page someone

    hooks = replace(app.hooks, job_failure=[keep, *app.hooks.job_failure])

    @cache
    def start_worker() -> None:
        for hook in hooks.worker_start:
            run_hook(hook)

    async def call(services: DebugServices | None) -> Outcome:
        context = job.context(task, services, from_start)
        context._sink = sink
        return await call_task(task, hooks, context, job.args)

    async def call_async() -> Outcome:
        services = DebugServices(config, job, consent, start_worker)
        try:
            await services.open()
            return await call(services)
        finally:
            await services.close()

    def call_plain() -> Outcome:
        try:
            start_worker()
        except Exception as error:
            raised.append(error)
            return outcome_of(error)
        try:
            call(None).send(None)
        except StopIteration as returned:
            outcome: Outcome = returned.value
            return outcome
        raise AssertionError("A plain task cannot suspend.")

    outcome = asyncio.run(call_async()) if task.is_async else call_plain()
    if raised and _is_interruption(raised[0]):
        raise KeyboardInterrupt
    return outcome, raised[0] if raised else None


def _is_interruption(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_interruption, error.exceptions))
    return isinstance(error, bdb.BdbQuit | KeyboardInterrupt)
