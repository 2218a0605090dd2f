"""Counts the CPU time of async jobs, which all share one thread, step by step."""

import asyncio
import operator
import signal
import types
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from time import monotonic, thread_time
from typing import Any, TypeVar

from lanes.host import forks
from lanes.host.usage import FRESH_SECONDS, INSTANT_SECONDS
from lanes.model.context import Context
from lanes.model.meter import Meter

T = TypeVar("T")

current_account: ContextVar[tuple[Context, Meter] | None] = ContextVar("current_account", default=None)


def note_borrower() -> Meter | None:
    account = current_account.get()
    return account[1] if account else None


class _Stepping:
    def __init__(self) -> None:
        # Read from another thread, to name the job that blocks the loop.
        self.job: Context | None = None
        self.cpu_seconds = self.cpu_read_at = 0.0


stepping = _Stepping()


@types.coroutine
def metered(
    coroutine: Coroutine[Any, Any, T],
    context: Context,
    meter: Meter,
    call: Callable[..., Any] = operator.call,
) -> Generator[Any, Any, T]:
    """The steps of the job itself go through `call`, which gives it context variables of its own."""
    thrown: BaseException | None = None
    depth = forks.depth
    while True:
        stepping.job, started = context, monotonic()
        if started - stepping.cpu_read_at > FRESH_SECONDS:
            stepping.cpu_seconds, stepping.cpu_read_at = thread_time(), started
        before = stepping.cpu_seconds
        try:
            awaited = call(coroutine.send, None) if thrown is None else call(coroutine.throw, thrown)
        except StopIteration as finished:
            if meter.endings and call is not operator.call:
                for ending in meter.endings:
                    call(ending)
            result: T = finished.value
            return result
        except (SystemExit, KeyboardInterrupt) as error:  # asyncio would let these end the node
            if forks.depth != depth:
                forks.end_copy(error)
            raise RuntimeError(f"a task that the job started raised {error!r}") from error
        finally:
            if forks.depth != depth:
                forks.end_copy()
            stepping.job, thrown = None, None
            took = monotonic() - started
            meter.compute += took if took < INSTANT_SECONDS else min(took, thread_time() - before)
        meter.suspended = True
        signal.alarm(0)  # it would go off in whatever code runs next
        try:
            yield awaited
        except BaseException as error:
            if isinstance(error, GeneratorExit):
                raise
            thrown = error


def meter_child_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Tasks that a job starts, as `gather` does, count toward that job."""

    def make_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        if (account := current_account.get()) is None:
            return asyncio.Task(coroutine, loop=loop, **options)
        task = asyncio.Task(_as_coroutine(coroutine, *account), loop=loop, **options)
        task.add_done_callback(lambda _: coroutine.close())  # if it was cancelled before its first step
        return task

    loop.set_task_factory(make_task)


async def _as_coroutine(coroutine: Coroutine[Any, Any, T], context: Context, meter: Meter) -> T:
    return await metered(coroutine, context, meter)
