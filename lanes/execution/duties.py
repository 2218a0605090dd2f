"""Work beside the jobs, whose faults must not stop them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVarTuple

from anyio.abc import TaskGroup

from lanes.db.link import Link
from lanes.db.types import DirectConnection
from lanes.execution.failures import describe
from lanes.host.flag import Flag
from lanes.model.errors import DatabaseUnavailable, LanesError

Args = TypeVarTuple("Args")

_log = logging.getLogger("lanes.node")

_AGAIN_SECONDS = 1.0
_OUTAGE_SECONDS, _FAILED_SECONDS = 0.5, 5.0


class Duties:
    def __init__(self, group: TaskGroup) -> None:
        self._group = group

    def start(self, name: str, duty: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """It is started again whenever it raises."""

        async def keep_up() -> None:
            while True:
                with surviving(_log, name):
                    await duty(*args)
                    return
                await asyncio.sleep(_AGAIN_SECONDS)

        self._group.start_soon(keep_up, name=name)

    def repeat(
        self,
        name: str,
        link: Link,
        step: Callable[[DirectConnection, *Args], Awaitable[float]],
        *args: *Args,
        sooner: Flag | None = None,
    ) -> None:
        """`step` does a part of the work, and returns the seconds until it should be called again."""

        async def keep_up(due: Flag) -> None:
            while True:
                pause = _FAILED_SECONDS
                with surviving(_log, name):
                    try:
                        pause = await link.call(step, *args)
                    except DatabaseUnavailable:
                        pause = _OUTAGE_SECONDS
                await asyncio.sleep(0.005)  # a flood of notices must not make this a busy loop
                await due.wait(pause)

        self._group.start_soon(keep_up, sooner or Flag(), name=name)


@contextmanager
def surviving(log: logging.Logger, duty: str) -> Iterator[None]:
    """For one round of a loop. An outage is the heartbeat's to report."""
    try:
        yield
    except DatabaseUnavailable:
        pass
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = error if isinstance(error, LanesError) else describe(error)
        log.error("%s failed, and will be tried again: %s", duty, cause)
