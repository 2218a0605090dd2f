"""What the driver raises when the database fails, and how to say it."""

import asyncpg

from lanes.model.errors import DatabaseUnavailable
from lanes.model.redaction import redact

DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
DATABASE_ERRORS = (OSError, *DRIVER_ERRORS)


class ConnectionDropped(DatabaseUnavailable):
    """The connection broke during a call, whose work may or may not have committed."""


class ServerRefused(DatabaseUnavailable):
    """The server answers, so the network is sound, but it will not serve us now."""


class StatementStopped(ServerRefused):
    """It was cancelled, or met a read-only session. If that keeps happening, it is the statement's own doing."""


class CannotWrite(ServerRefused):
    """The disk, or the queue's own tables, refused a write. That is never the statement's doing."""


def cause_of(error: BaseException) -> str:
    return redact(str(error).partition("\n")[0].rstrip(".")) or type(error).__name__


def sqlstate_of(error: BaseException | None) -> str:
    return getattr(error, "sqlstate", None) or ""


def is_disk_fault(error: BaseException | None) -> bool:
    return isinstance(error, asyncpg.DiskFullError | asyncpg.PostgresIOError)


def was_cancelled(error: BaseException | None) -> bool:
    """By someone else, as with pg_cancel_backend. A timeout has the same code."""
    return isinstance(error, asyncpg.QueryCanceledError) and "statement timeout" not in str(error)
