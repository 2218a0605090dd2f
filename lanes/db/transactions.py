"""Ways to run a transaction."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import asyncpg

from lanes.db.types import Connection

T = TypeVar("T")

# Behind a pooler a serializable default stands, and producers of the same keys then keep undoing each other.
_RETRIES = 30


@asynccontextmanager
async def one_moment(connection: Connection) -> AsyncIterator[None]:
    """Makes several statements see the same state of the database."""
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute("set local jit = off")
        yield


async def despite_deadlocks(transaction: Callable[[], Awaitable[T]]) -> T:
    """Runs it again if the server rolled it back to let another one through."""
    for tries in range(_RETRIES):
        with suppress(asyncpg.DeadlockDetectedError, asyncpg.SerializationError):
            return await transaction()
        await asyncio.sleep(random.uniform(0, 0.005 * tries))
    return await transaction()
