"""Renews the node's lease from a thread of its own, so that a busy event loop cannot lose it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from lanes.db.errors import ServerRefused, cause_of
from lanes.db.link import RECONNECT_SECONDS, Database
from lanes.db.outages import outage_log
from lanes.db.types import DirectConnection
from lanes.execution.node import Node
from lanes.model.errors import DatabaseUnavailable
from lanes.model.load import NodeLoad
from lanes.queue import nodes

log = logging.getLogger("lanes.node")

# Jobs that hold a lock or a permit run for this share of a lease without contact. The rest is for them to end in.
_SURE_SHARE = 2 / 3


class Heartbeat:
    """The callbacks run on the supervisor's loop.

    `on_contact_changed` is given True for each beat that gets no answer, and False when contact is back.
    """

    def __init__(
        self,
        node: Node,
        read_load: Callable[[], NodeLoad],
        on_contact_changed: Callable[[bool], None],
        on_replaced: Callable[[], None],
    ) -> None:
        self._database = Database(node.config)
        self._node = node
        self._read_load = read_load
        self._load = NodeLoad(0, 0, 0, 0, {})
        self._lease = node.config.node.lease
        self._interval = min(self._lease / 6, 5.0)
        self._on_contact_changed = on_contact_changed
        self._on_replaced = on_replaced
        self._supervisor_loop = asyncio.get_running_loop()
        self._stopped = threading.Event()
        self._beating = threading.Lock()
        self._last_beat = self._contact_since = monotonic()
        self._away = False

    @property
    def in_contact_for(self) -> float:
        """Seconds of unbroken contact with the database. A freeze of this process breaks it too."""
        if self._away or monotonic() - self._last_beat > self._lease / 2:
            return 0.0
        return self._last_beat - self._contact_since

    def start(self) -> None:
        threading.Thread(target=lambda: asyncio.run(self._serve()), name="heartbeat", daemon=True).start()

    def stop(self) -> None:
        """Waits briefly for a beat in flight, which would otherwise mark a retired node as live."""
        self._stopped.set()
        self._beating.acquire(timeout=0.5)

    async def _serve(self) -> None:
        link = self._database.link("heartbeat", _skip_flush, brief=True)
        while self._beating.acquire() and not self._stopped.is_set():
            with suppress(Exception):  # out of descriptors, say. The lease matters more than a fresh figure.
                self._load = self._read_load()
            try:
                sent = monotonic()
                self._heard(await link.call(nodes.beat, self._node.id, self._load), sent)
            except Exception as error:
                self._missed(error)
            finally:
                self._beating.release()
            self._stopped.wait(min(RECONNECT_SECONDS, self._interval) if self._away else self._interval)
        await link.close()

    def _missed(self, error: Exception) -> None:
        self._away = True
        if not isinstance(error, DatabaseUnavailable):
            outage_log.note_failure(ServerRefused(f"The node cannot renew its lease: {cause_of(error)}."))
        elif not isinstance(error, ServerRefused):
            self._supervisor_loop.call_soon_threadsafe(self._on_contact_changed, True)

    def _heard(self, lapsed: bool | None, sent: float) -> None:
        now = monotonic()
        if lapsed is None:
            self._stopped.set()
            self._supervisor_loop.call_soon_threadsafe(self._on_replaced)
            return
        self._node.lease_sure_until = sent + _SURE_SHARE * self._lease
        if lapsed or self._away or now - self._last_beat > self._lease / 2:
            if lapsed:
                log.warning("The lease had run out, and another node took this one's jobs back.")
            self._contact_since = now
            self._supervisor_loop.call_soon_threadsafe(self._on_contact_changed, False)
        self._last_beat, self._away = now, False


async def _skip_flush(connection: DirectConnection) -> None:
    """A beat that a crash loses does no harm, and one that waits for a busy disk might."""
    await connection.execute("set synchronous_commit = off")
