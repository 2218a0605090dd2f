"""Tasks that run beside a block of code, and never outlive it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """Its tasks are cancelled at the block's end. A single error comes out as it was raised, and not in a group."""
    try:
        async with anyio.create_task_group() as group:
            yield group
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        error, *others = errors.exceptions
        if others:
            raise
        raise error from error.__cause__


def start_for_result(group: TaskGroup, work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
    """What `work` raises goes to the future, and leaves the group alone."""
    result: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    async def run() -> None:
        try:
            result.set_result(await work())
        except Exception as error:
            result.set_exception(error)

    group.start_soon(run)
    return result
