"""The read-only pool behind `ctx.db`."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, NamedTuple

import asyncpg

from lanes.db import session
from lanes.db.errors import is_disk_fault, was_cancelled
from lanes.db.link import IDLE_SECONDS, RECONNECT_SECONDS, Database
from lanes.db.outages import outage_log
from lanes.db.types import Connection, DirectConnection, Pool
from lanes.model.errors import DatabaseUnavailable
from lanes.model.meter import Meter

log = logging.getLogger("lanes.database")

_READ_ONLY = "set default_transaction_read_only = on"
# How long a connection may stay out after its job has ended, for a task that the job left running.
_RECLAIM_SECONDS = 2.0


class _Loan(NamedTuple):
    borrower: Meter
    accounts: ExitStack


class Reads:
    """Opens nothing until a task asks. While the database is away, a task waits for it, off its own clock.

    `on_lend` is called in the task that asks for a connection, and gives the meter of its attempt.
    """

    def __init__(self, database: Database, on_lend: Callable[[], Meter | None]) -> None:
        self._database = database
        self._on_lend = on_lend
        # Each with the statements that make it fit for the next job.
        self._open: dict[DirectConnection, str] = {}
        self._loans: dict[int, _Loan] = {}
        self.pool: Pool = _WaitingPool(
            on_lend,
            min_size=0,
            max_size=database.config.database.read_sessions,
            max_queries=50_000,
            max_inactive_connection_lifetime=IDLE_SECONDS,
            connect=self._connect,
            setup=self._lend,
            reset=self._take_back,
            loop=None,
            connection_class=asyncpg.Connection,
            record_class=asyncpg.Record,
        )

    def cut(self) -> None:
        """In an outage, since a connection that loses packets would hang its job, or the next one."""
        for connection in list(self._open):
            connection.terminate()

    async def _connect(self, *_args: object, **_options: object) -> DirectConnection:
        try:
            return await self._database.open("reads", self._prepare)
        except DatabaseUnavailable as error:
            outage_log.note_failure(error)
            await asyncio.sleep(RECONNECT_SECONDS)  # here, so that the next in line does not try at once
            raise

    async def _prepare(self, connection: DirectConnection) -> None:
        await decode_json(connection)
        # A job's transactions keep the isolation level of its role.
        await connection.execute(f"reset all; {_READ_ONLY}")
        settings = await connection.fetch(session.statement_to_set(session.FOR_READS))
        changes = "".join(f"set {name} = '{value}';" for name, value, changed, _ in settings if changed)
        self._open[connection] = f"{connection.get_reset_query()} {changes} {_READ_ONLY}"
        pid = connection.get_server_pid()
        connection.add_termination_listener(lambda _: self._closed(connection, pid))

    async def _lend(self, connection: Connection) -> None:
        if borrower := self._on_lend():
            pid = connection.get_server_pid()
            loan = self._loans[pid] = _Loan(borrower, ExitStack())
            # The clock of a job that holds a connection runs, or jobs that each want a second would wait for ever.
            loan.accounts.enter_context(borrower.served())
            later = asyncio.get_running_loop().call_later
            loan.accounts.enter_context(
                borrower.at_end(lambda: later(_RECLAIM_SECONDS, self._reclaim, connection, pid, loan))
            )

    def _reclaim(self, connection: Connection, pid: int, loan: _Loan) -> None:
        if self._loans.get(pid) is loan:
            log.warning("The job ended with a ctx.db connection in hand. Use `async with ctx.db.acquire()`.")
            with suppress(asyncpg.InterfaceError):  # it has just closed
                connection.terminate()

    async def _take_back(self, connection: DirectConnection) -> None:
        await connection.execute(self._open[connection])
        if loan := self._loans.pop(connection.get_server_pid(), None):
            loan.accounts.close()

    def _closed(self, connection: DirectConnection, pid: int) -> None:
        self._open.pop(connection, None)
        if loan := self._loans.pop(pid, None):
            loan.borrower.met_outage = True
            loan.accounts.close()


class _WaitingPool(Pool):
    """Every query of asyncpg's pool goes through `acquire`, and that through `_acquire`."""

    def __init__(self, borrower: Callable[[], Meter | None], **options: Any) -> None:
        super().__init__(**options)
        self.borrower = borrower

    def acquire(self, *, timeout: float | None = None) -> Any:
        return _Acquisition(self, timeout)

    async def _acquire(self, timeout: float | None) -> Any:
        borrower = self.borrower()
        with borrower.queuing() if borrower else nullcontext():
            async with nullcontext() if timeout is None else asyncio.timeout(timeout):
                while True:
                    # Back in line, where it may get a connection that is open already.
                    with suppress(DatabaseUnavailable):
                        return await super()._acquire(None)  # type: ignore[misc]


class _Acquisition(asyncpg.pool.PoolAcquireContext):
    pool: _WaitingPool

    async def __aexit__(self, *raised: Any) -> None:
        error = raised[1]
        unwell = was_cancelled(error) or is_disk_fault(error) or isinstance(error, asyncpg.SerializationError)
        if unwell and (borrower := self.pool.borrower()):
            borrower.met_outage = True
        await super().__aexit__(*raised)


async def decode_json(connection: DirectConnection) -> None:
    for name in ("json", "jsonb"):
        await connection.set_type_codec(name, schema="pg_catalog", encoder=_to_json, decoder=json.loads)


def _to_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
