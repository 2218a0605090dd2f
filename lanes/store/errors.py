"""What the driver raises when the database fails, and how to say it."""

import asyncpg

from lanes.model.redaction import redact

DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
DATABASE_ERRORS = (OSError, *DRIVER_ERRORS)


def cause_of(error: BaseException) -> str:
    return redact(str(error).partition("\n")[0].rstrip(".")) or type(error).__name__
