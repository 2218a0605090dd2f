"""The read-only pool behind `ctx.db`."""

import asyncio
import json
from typing import Any

import asyncpg

from lanes.model.errors import DatabaseUnavailable
from lanes.store.link import RECONNECT_SECONDS, Database
from lanes.store.types import DirectConnection, Pool


async def read_pool(database: Database) -> Pool:
    """Opens nothing until a task asks. While the database is away, a task waits for it."""

    async def connect(*_args: Any, **_options: Any) -> DirectConnection:
        while True:
            try:
                return await database.open("reads")
            except DatabaseUnavailable:
                await asyncio.sleep(RECONNECT_SECONDS)

    return await asyncpg.create_pool(
        min_size=0,
        max_size=database.config.database.read_sessions,
        connect=connect,
        init=_prepare,
        reset=_reset,
    )


async def _prepare(connection: DirectConnection) -> None:
    for name in ("json", "jsonb"):
        await connection.set_type_codec(name, schema="pg_catalog", encoder=_to_json, decoder=json.loads)
    await connection.execute("set default_transaction_read_only = on")


async def _reset(connection: DirectConnection) -> None:
    await connection.execute(f"{connection.get_reset_query()}\nset default_transaction_read_only = on")


def _to_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
