"""Hears the database's notices, and notices when it no longer does."""

import asyncio
import contextlib
from collections.abc import Callable

from lanes.db import notices
from lanes.db.link import Database
from lanes.db.types import DirectConnection


async def keep_listening(database: Database, hear: Callable[[str], None]) -> None:
    closed = asyncio.Event()

    async def subscribe(connection: DirectConnection) -> None:
        connection.add_termination_listener(lambda _: closed.set())
        await notices.listen(connection, hear)
        for missed in (notices.RESCAN, notices.REVOKED, notices.DELAYED):
            hear(missed)

    link = database.link("listener", subscribe, brief=True)
    while True:
        closed.clear()
        await link.retry(notices.ping)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(closed.wait(), database.patience)
