"""asyncpg's classes are generic only in its stubs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

if TYPE_CHECKING:
    DirectConnection: TypeAlias = asyncpg.Connection[asyncpg.Record]
    Connection: TypeAlias = DirectConnection | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection = DirectConnection = asyncpg.Connection
    Pool = asyncpg.Pool

# Runs a statement on a connection of any driver. Its parameters are $1, $2 and so on, each used once and in order.
Fetch: TypeAlias = Callable[..., Awaitable[Sequence[Any]]]
