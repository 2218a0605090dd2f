"""Opens and closes connections."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from lanes.model.config import Config
from lanes.model.errors import DatabaseUnavailable
from lanes.model.redaction import keep_url_secret, redact
from lanes.store import schema
from lanes.store.errors import DATABASE_ERRORS
from lanes.store.location import UNREADABLE_URL, database_url
from lanes.store.types import Connection, DirectConnection

CONNECT_SECONDS = 10
_OF_TLS = re.compile("`ssl|root certificate")


async def open_connection(
    url: str, role: str, *, timeout: float = CONNECT_SECONDS, cache_statements: bool = True
) -> DirectConnection:
    """`role` shows in pg_stat_activity. A connection that may pass a pooler must cache no statements."""
    keep_url_secret(url)
    try:
        return await asyncpg.connect(
            url,
            timeout=timeout,
            statement_cache_size=100 if cache_statements else 0,
            server_settings={"application_name": f"lanes {role}"},
        )
    except (ValueError, *DATABASE_ERRORS) as error:
        # The parser's own message may quote a part of the password. A refused certificate is a ValueError too.
        if isinstance(error, ValueError) and not (isinstance(error, OSError) or _OF_TLS.match(str(error))):
            raise DatabaseUnavailable(UNREADABLE_URL) from None
        cause = str(error).partition("\n")[0].rstrip(".") or f"no answer in {timeout:g} s"
        raise DatabaseUnavailable(
            f"Cannot connect to {describe_url(url)}: {redact(cause)}. "
            "Check that PostgreSQL is running, and [database] url or LANES_DATABASE_URL."
        ) from None


@asynccontextmanager
async def connected(url: str, role: str, *, cache_statements: bool = True) -> AsyncIterator[DirectConnection]:
    connection = await open_connection(url, role, cache_statements=cache_statements)
    try:
        yield connection
    finally:
        await close_connection(connection)


@asynccontextmanager
async def command_connection(config: Config, *, check_schema: bool = True) -> AsyncIterator[DirectConnection]:
    """One connection for the length of a command."""
    url = await asyncio.to_thread(database_url, config)
    async with connected(url, "command", cache_statements=False) as connection:
        if check_schema:
            await schema.require_current(connection)
        yield connection


async def is_direct(connection: Connection) -> bool:
    """A pooler greets its clients with a process id that it has made up."""
    return bool(await connection.fetchval("select pg_backend_pid()") == connection.get_server_pid())


async def close_connection(connection: DirectConnection) -> None:
    """Says goodbye if the server is listening, and never waits long for it."""
    try:
        await asyncio.wait_for(connection.close(), 1)
    except Exception:
        pass
    finally:
        connection.terminate()


def describe_url(url: str) -> str:
    """The URL without its password."""
    return redact(re.sub(r"(://[^/:@]*):.*@", r"\1@", url))
