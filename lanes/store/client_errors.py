"""How the database fails a producer or a command."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import asyncpg

from lanes.model.redaction import redact

T = TypeVar("T")

DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
DATABASE_ERRORS = (OSError, *DRIVER_ERRORS)
_DEADLOCK_RETRIES = 5


def cause_of(error: BaseException) -> str:
    return redact(str(error).partition("\n")[0].rstrip(".")) or type(error).__name__


async def despite_deadlocks(transaction: Callable[[], Awaitable[T]]) -> T:
    """Runs it again if the server rolled it back to let another one through."""
    for _ in range(_DEADLOCK_RETRIES):
        with suppress(asyncpg.DeadlockDetectedError, asyncpg.SerializationError):
            return await transaction()
    return await transaction()
