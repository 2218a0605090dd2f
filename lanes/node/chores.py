"""Work beside the jobs, whose faults must not stop them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVarTuple

from lanes.execution.failures import describe
from lanes.model.errors import DatabaseUnavailable, LanesError

Args = TypeVarTuple("Args")

_AGAIN_SECONDS = 1.0


@contextmanager
def surviving(log: logging.Logger, chore: str) -> Iterator[None]:
    """For one round of a loop. An outage is the heartbeat's to report."""
    try:
        yield
    except DatabaseUnavailable:
        pass
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = error if isinstance(error, LanesError) else describe(error)
        log.error("%s failed, and will be tried again: %s", chore, cause)


async def keep_up(name: str, duty: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
    """Starts a duty again whenever it raises."""
    while True:
        with surviving(logging.getLogger("lanes.node"), name):
            await duty(*args)
            return
        await asyncio.sleep(_AGAIN_SECONDS)
