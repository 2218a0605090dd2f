"""Hears the database's notices, and notices when it no longer does."""

from collections.abc import Callable

from lanes.db import notices
from lanes.db.link import Database
from lanes.db.types import DirectConnection
from lanes.host.flag import Flag


class Listener:
    def __init__(self, database: Database, hear: Callable[[str], None]) -> None:
        self.link = database.probe(self._subscribe, "listener")
        self._hear, self._patience = hear, database.patience
        self._closed = Flag()

    async def serve(self) -> None:
        while True:
            await self.link.retry(notices.ping)
            await self._closed.wait(self._patience)

    async def _subscribe(self, connection: DirectConnection) -> None:
        connection.add_termination_listener(lambda _: self._closed.set())
        await notices.listen(connection, self._hear)
        for missed in (notices.RESCAN, notices.REVOKED, notices.DELAYED, notices.GRAPH):
            self._hear(missed)
