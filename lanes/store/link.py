"""A supervisor's connections, which reopen themselves and never hang on a dead network."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime
from time import monotonic
from typing import Concatenate, ParamSpec, TypeVar

from lanes.model.config import Config
from lanes.model.errors import DatabaseUnavailable, LanesError
from lanes.store.connect import close_connection, open_connection
from lanes.store.location import database_url
from lanes.store.types import DirectConnection

P = ParamSpec("P")
T = TypeVar("T")
Setup = Callable[[DirectConnection], Awaitable[object]]

log = logging.getLogger("lanes.database")

RECONNECT_SECONDS = 0.25
# A queue's statistics are always stale, so sessions that run only our statements are held to the indexes.
INDEX_PLANS = (
    "set enable_seqscan = off; set enable_bitmapscan = off; set enable_hashjoin = off;"
    "set enable_mergejoin = off; set jit = off; set plan_cache_mode = force_generic_plan"
)


class ConnectionDropped(DatabaseUnavailable):
    """The connection broke during a call, whose work may or may not have committed."""


class Database:
    """Makes links, and cuts those whose server has gone silent."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.url = database_url(config)
        self.patience = min(max(config.node.lease / 3, 2.0), 10.0)
        self._links: list[Link] = []

    def link(self, role: str, setup: Setup | None = None, *, brief: bool = False) -> "Link":
        """A `brief` link's calls are cut off after `patience`. The others may run while the server works."""
        link = Link(self, role, setup, self.patience if brief else None)
        self._links.append(link)
        return link

    async def open(self, role: str) -> DirectConnection:
        try:
            return await open_connection(self.url, role, timeout=self.patience)
        except DatabaseUnavailable:
            if not self.config.database.embedded:
                raise
        try:
            self.url = await asyncio.to_thread(database_url, self.config)  # starts it again
        except LanesError as error:
            raise DatabaseUnavailable(str(error)) from None
        return await open_connection(self.url, role, timeout=self.patience)

    async def watch(self) -> None:
        """A fixed timeout would end honest long writes, so ask the server whether it is still at work."""
        probe = self.link("probe", brief=True)
        while True:
            await asyncio.sleep(self.patience / 2)
            for link in self._links:
                since = link.busy_since
                if since is None or monotonic() - since < self.patience or link.backend is None:
                    continue
                try:
                    silent = await probe.call(_end_if_silent, *link.backend, self.patience)
                except DatabaseUnavailable:
                    silent = link.doubted_since == since
                    link.doubted_since = since
                if silent and link.busy_since == since:
                    log.warning("The %s connection has gone silent, and is being reopened.", link.role)
                    link.cut()

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links))


class Link:
    """One connection, opened on demand and used by one call at a time."""

    def __init__(self, database: Database, role: str, setup: Setup | None, limit: float | None) -> None:
        self.role = role
        self.backend: tuple[int, datetime] | None = None
        self.busy_since: float | None = None
        self.doubted_since: float | None = None
        self._database = database
        self._setup = setup
        self._limit = limit
        self._connection: DirectConnection | None = None
        self._turn = asyncio.Lock()

    async def call(
        self,
        work: Callable[Concatenate[DirectConnection, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Raises DatabaseUnavailable if the fault is the connection's. After other errors it rolls back."""
        async with self._turn:
            if self._connection is None or self._connection.is_closed():
                self._connection = await self._database.open(self.role)
                try:
                    await self._guard(self._prepare(self._connection), self._database.patience)
                except Exception as error:
                    self.cut()
                    raise DatabaseUnavailable(str(error)) from None
            return await self._guard(work(self._connection, *args, **kwargs), self._limit)

    async def insist(
        self,
        work: Callable[Concatenate[DirectConnection, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Repeats `work`, which must be safe to repeat, until the database is there."""
        while True:
            try:
                return await self.call(work, *args, **kwargs)
            except DatabaseUnavailable:
                await asyncio.sleep(RECONNECT_SECONDS)

    def cut(self) -> None:
        if self._connection is not None:
            self._connection.terminate()

    async def close(self) -> None:
        if self._connection is not None:
            await close_connection(self._connection)

    async def _guard(self, work: Awaitable[T], limit: float | None) -> T:
        connection = self._connection
        assert connection is not None
        timer = asyncio.get_running_loop().call_later(limit, connection.terminate) if limit else None
        self.busy_since = monotonic()
        try:
            try:
                return await work
            except Exception as error:
                if not await _recovers(connection):
                    connection.terminate()
                    raise ConnectionDropped(f"The database connection broke: {error}") from None
                raise
        except asyncio.CancelledError:
            connection.terminate()  # asyncpg would wait, with no limit, for the server to confirm
            raise
        finally:
            self.busy_since = None
            if timer:
                timer.cancel()

    async def _prepare(self, connection: DirectConnection) -> None:
        # A frozen node must not hold row locks past its lease, and the role's defaults are not ours.
        abandoned = round(1000 * max(self._database.config.node.lease, 5))
        await connection.execute(
            f"set idle_in_transaction_session_timeout = {abandoned}; set statement_timeout = 0;"
            "set default_transaction_isolation = 'read committed'"
        )
        ((pid, started, is_standby),) = await connection.fetch(
            "select pid, backend_start, pg_is_in_recovery() from pg_stat_activity where pid = pg_backend_pid()"
        )
        if is_standby:
            raise DatabaseUnavailable("The database is a read-only standby.")
        self.backend = pid, started
        await (self._setup(connection) if self._setup else connection.execute(INDEX_PLANS))


async def _recovers(connection: DirectConnection) -> bool:
    try:
        await connection.execute("rollback" if connection.is_in_transaction() else "select")
    except Exception:
        return False
    return True


async def _end_if_silent(connection: DirectConnection, pid: int, started: datetime, patience: float) -> bool:
    """True if the session is gone or only waits for us. It is then ended, to free its locks."""
    at_work = await connection.fetchval(
        """
        select case when state = 'disabled' or (state = 'active' and wait_event_type is distinct from 'Client')
                         or greatest(state_change, query_start) > now() - make_interval(secs => $3) then true
                    else pg_terminate_backend(pid) is null end
        from pg_stat_activity where pid = $1 and backend_start is not distinct from $2
        """,
        pid,
        started,
        patience,
    )
    return not at_work
