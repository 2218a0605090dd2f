"""Brings attempts' logs to the database, on sessions that the node has anyway."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from lanes.db.errors import cause_of
from lanes.db.link import Link
from lanes.db.types import DirectConnection
from lanes.host.attempt_log import AttemptKey, AttemptLog, Backlog, Changes
from lanes.host.logs import node_log
from lanes.model.errors import DatabaseUnavailable
from lanes.queue.finished_attempt import FinishedAttempt
from lanes.queue.logs import save_logs

log = logging.getLogger("lanes.node")

_PAUSE_SECONDS = 0.5
_BATCH_BYTES = 2 * 10**6


class LogSaver:
    def __init__(self, keep: int) -> None:
        self._backlog = Backlog(keep)
        # Rows reach the database in the order in which they were written.
        self._turn = asyncio.Lock()
        self._last_refusal: str | None = None

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """Meanwhile, what jobs write in this process is kept."""
        node_log.backlog = self._backlog
        try:
            yield
        finally:
            node_log.backlog = None

    async def serve(self, link: Link) -> None:
        """For the attempts that are still running."""
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(DatabaseUnavailable):
                await self._save(link, list(self._backlog.logs))

    async def save_before_commit(self, link: Link, attempts: Iterable[FinishedAttempt]) -> None:
        """So whoever sees that an attempt has ended can read all of its log."""
        if unsaved := self._backlog.logs:
            keys = [(each.job.id, each.job.generation, each.job.attempt) for each in attempts]
            await self._save(link, [key for key in keys if key in unsaved])

    async def _save(self, link: Link, keys: list[AttemptKey]) -> None:
        """Raises only DatabaseUnavailable. Rows that the database refuses are given up, and hold no job back."""
        while keys:
            batch: dict[AttemptLog, Changes] = {}
            try:
                await link.call(self._save_some, keys, batch)
            except DatabaseUnavailable:
                raise
            except Exception as error:
                for each, changes in batch.items():
                    each.mark_saved(changes)
                if (cause := cause_of(error)) != self._last_refusal:
                    self._last_refusal = cause
                    log.error("Jobs' logs are not being kept, since the database refuses them: %s.", cause)

    async def _save_some(
        self, connection: DirectConnection, keys: list[AttemptKey], batch: dict[AttemptLog, Changes]
    ) -> None:
        """Moves a statement's worth from `keys` to `batch`."""
        async with self._turn:
            weight = 0
            while keys and weight < _BATCH_BYTES:
                if each := self._backlog.logs.get(keys.pop()):
                    batch[each] = each.changes()
                    weight += sum(row.weight for row in batch[each].rows)
            if batch:
                await save_logs(connection, list(batch.values()))
                self._last_refusal = None
            for each, changes in batch.items():
                each.mark_saved(changes)
