"""Work beside the jobs, whose faults must not stop them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from lanes.model.errors import DatabaseUnavailable, LanesError
from lanes.runtime.failures import describe


@contextmanager
def surviving(log: logging.Logger, chore: str) -> Iterator[None]:
    """For one round of a loop. An outage is the heartbeat's to report."""
    try:
        yield
    except DatabaseUnavailable:
        pass
    except Exception as error:
        cause = error if isinstance(error, LanesError) else describe(error)
        log.error("%s failed, and will be tried again: %s", chore, cause)
