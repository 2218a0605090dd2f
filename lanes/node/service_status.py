"""What a node does only under systemd: waits for its database, feeds the watchdog, keeps a status line."""

import asyncio
import logging
from collections import Counter

from lanes.db.connect import (
    READ_ONLY,
    STANDBY,
    close_connection,
    is_read_only,
    is_standby,
    open_connection,
)
from lanes.db.link import Database
from lanes.db.types import DirectConnection
from lanes.execution.executor import Executor
from lanes.host.systemd import Notifier
from lanes.model.errors import DatabaseUnavailable
from lanes.node.heartbeat import Heartbeat

log = logging.getLogger("lanes.node")

_STATUS_SECONDS = 2.0
_RETRY_SECONDS = 1.0


async def wait_for_database(notifier: Notifier, database: Database) -> DirectConnection:
    """A service may come up before its database. Someone at a terminal is told at once instead."""
    said = ""
    while True:
        try:
            connection = await open_connection(database.url, "start", cache_statements=False)
            if not (unfit := STANDBY if is_standby(connection) else is_read_only(connection) and READ_ONLY):
                return connection
            await close_connection(connection)
            raise DatabaseUnavailable(unfit)
        except DatabaseUnavailable as error:
            if not notifier.listening:
                raise
            if str(error) != said:
                said = str(error)
                log.warning("Waiting for the database. %s", said)
                notifier.send(STATUS=f"Waiting for the database. {said}")
        await asyncio.sleep(_RETRY_SECONDS)


async def inform_systemd(
    notifier: Notifier, executor: Executor, states: Counter[str], heartbeat: Heartbeat
) -> None:
    """It runs on the event loop on purpose: when the loop is stuck, the pings stop."""
    pause = min(_STATUS_SECONDS, (notifier.watchdog_seconds or 60) / 4)
    notifier.send(READY=1, STATUS=_status(executor, states))
    while notifier.listening:
        await asyncio.sleep(pause)
        away = "" if heartbeat.in_contact_for else "Out of contact with the database. "
        notifier.send(WATCHDOG=1, STATUS=away + _status(executor, states))


def _status(executor: Executor, states: Counter[str]) -> str:
    running = ", ".join(f"{lane.name} {lane.demand().running}" for lane in executor.lanes)
    doing = "Stopping" if executor.node.stopping else "Running"
    return f"{doing}: {running}. Since the start: {states['done']:,} done, {states['failed']:,} failed."
