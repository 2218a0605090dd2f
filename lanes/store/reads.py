"""The read-only pool behind `ctx.db`."""

import asyncio
import json
from collections.abc import Callable

import asyncpg

from lanes.model.errors import DatabaseUnavailable
from lanes.store.link import RECONNECT_SECONDS, Database
from lanes.store.types import Connection, DirectConnection, Pool


class Reads:
    """Opens nothing until a task asks. While the database is away, a task waits for it.

    `on_lend` is called in the task that takes a connection. What it returns is called if that
    connection breaks before it is given back.
    """

    def __init__(self, database: Database, on_lend: Callable[[], Callable[[], None] | None]) -> None:
        self._database = database
        self._on_lend = on_lend
        self._open: set[DirectConnection] = set()
        self._borrowers: dict[int, Callable[[], None] | None] = {}
        self.pool: Pool = asyncpg.create_pool(
            min_size=0,
            max_size=database.config.database.read_sessions,
            connect=self._connect,
            setup=self._lend,
            reset=self._take_back,
        )

    async def start(self) -> None:
        await self.pool

    def cut(self) -> None:
        """After an outage, since a connection that lost packets in it would hang its next job."""
        for connection in list(self._open):
            connection.terminate()

    async def _connect(self, *_args: object, **_options: object) -> DirectConnection:
        while True:
            try:
                connection = await self._database.open("reads")
                break
            except DatabaseUnavailable:
                await asyncio.sleep(RECONNECT_SECONDS)
        pid = connection.get_server_pid()
        connection.add_termination_listener(lambda _: self._closed(connection, pid))
        self._open.add(connection)
        await decode_json(connection)
        await connection.execute("set default_transaction_read_only = on")
        return connection

    async def _lend(self, connection: Connection) -> None:
        self._borrowers[connection.get_server_pid()] = self._on_lend()

    async def _take_back(self, connection: DirectConnection) -> None:
        await connection.execute(f"{connection.get_reset_query()}\nset default_transaction_read_only = on")
        self._borrowers.pop(connection.get_server_pid(), None)

    def _closed(self, connection: DirectConnection, pid: int) -> None:
        self._open.discard(connection)
        if tell_borrower := self._borrowers.pop(pid, None):
            tell_borrower()


async def decode_json(connection: DirectConnection) -> None:
    for name in ("json", "jsonb"):
        await connection.set_type_codec(name, schema="pg_catalog", encoder=_to_json, decoder=json.loads)


def _to_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
