"""Makes the schema, or brings it up to date, whole or not at all.

A new database is made from schema.sql, and an old one goes through the numbered migrations. Either then gets the
functions anew, so a change to one of those needs a new number too. The scripts in a migration's `ahead` folder
commit beforehand. They must leave the old schema working as it did, and may run many times.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import asyncpg

from lanes.db.conditions import IS_LIVE
from lanes.db.types import Connection
from lanes.model.errors import DatabaseUnavailable, SchemaMismatch

OLDEST_POSTGRESQL = 14
# The last version that changed anything that producers use.
OLDEST_PRODUCER = 3
_FOLDER = Path(__file__).parent
_MIGRATION_LOCK = 0x6C616E6573
MISSING = "The database has no lanes schema. Run `lanes migrate`."


@cache
def migrations() -> dict[int, Path]:
    return {int(folder.name[:4]): folder for folder in sorted((_FOLDER / "migrations").iterdir())}


async def installed_version(connection: Connection) -> int:
    if not await connection.fetchval("select to_regclass('lanes.migrations')"):
        return 0
    return int(await connection.fetchval("select coalesce(max(version), 0) from lanes.migrations"))


async def require_current(connection: Connection) -> int:
    check_version(installed := await installed_version(connection))
    return installed


def check_version(installed: int, oldest_producer: int | None = None) -> None:
    """A producer gives `oldest_producer`, and accepts a newer schema that still serves it."""
    latest = max(migrations())
    if (oldest_producer or installed) > latest:
        _refuse_newer(installed, latest)
    if not installed:
        raise SchemaMismatch(MISSING)
    if installed < latest:
        raise SchemaMismatch(
            f"The lanes schema is at version {installed}, and this lanes needs {latest}. Run `lanes migrate`."
        )


async def migrate(connection: Connection) -> list[int]:
    """Applies what is missing, and returns those versions."""
    await _require_fit_server(connection)
    try:
        async with _turn(connection) as (installed, missing):
            for version in missing if installed else ():
                await _run(connection, migrations()[version].glob("ahead/*.sql"))
        async with _turn(connection) as (installed, missing):
            if missing:
                await (_upgrade(connection, missing) if installed else _create(connection))
                await _run(connection, (_FOLDER / "functions").glob("*.sql"))
                await connection.execute(
                    "insert into lanes.migrations (version, oldest_producer) select unnest($1::int[]), $2",
                    *(missing, OLDEST_PRODUCER),
                )
            return missing
    except asyncpg.LockNotAvailableError:
        raise DatabaseUnavailable(
            "The lanes tables are locked, perhaps by a backup. Nothing was changed. Migrate when it has ended."
        ) from None
    except asyncpg.DependentObjectsStillExistError as error:
        raise SchemaMismatch(
            f"Cannot migrate, because something of yours depends on a table that is replaced: {error.detail}. "
            "Nothing was changed. Drop it, migrate, and make it again."
        ) from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise DatabaseUnavailable(
            f"Cannot migrate: {error}. Grant this user CREATE on the database, or let it own the lanes schema."
        ) from None


@asynccontextmanager
async def _turn(connection: Connection) -> AsyncIterator[tuple[int, list[int]]]:
    """A transaction that no other migration overlaps. Gives the installed version, and those that are missing."""
    async with connection.transaction(isolation="read_committed"):
        await connection.execute("select pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
        installed = await installed_version(connection)
        _refuse_newer(installed, max(migrations()))
        # DDL that waits behind a backup would make every job wait behind it.
        await connection.execute("set local lock_timeout = '3s'; set local check_function_bodies = off")
        yield installed, [version for version in migrations() if version > installed]


async def _create(connection: Connection) -> None:
    # IF NOT EXISTS would need the right to create schemas even where an administrator made this one.
    if not await connection.fetchval("select to_regnamespace('lanes')"):
        await connection.execute("create schema lanes")
    await _run(connection, [_FOLDER / "schema.sql"])


async def _upgrade(connection: Connection, versions: list[int]) -> None:
    await _require_no_live_node(connection)
    for version in versions:
        await _run(connection, migrations()[version].glob("*.sql"))


async def _run(connection: Connection, scripts: Iterable[Path]) -> None:
    for script in sorted(scripts):
        await connection.execute(script.read_text(encoding="utf-8"))


async def _require_no_live_node(connection: Connection) -> None:
    """A node checks the schema only when it starts."""
    if names := await connection.fetchval(
        f"select string_agg(name, ', ' order by name) from lanes.nodes where {IS_LIVE}"
    ):
        raise SchemaMismatch(
            f"The schema cannot be upgraded under running nodes: {names}. Nothing was changed. "
            "Stop them, or wait out the lease of any that was killed, and migrate again."
        )


async def _require_fit_server(connection: Connection) -> None:
    if (major := connection.get_server_version().major) < OLDEST_POSTGRESQL:
        raise DatabaseUnavailable(f"This is PostgreSQL {major}. lanes needs {OLDEST_POSTGRESQL} or later.")
    if (encoding := await connection.fetchval("show server_encoding")) != "UTF8":
        raise DatabaseUnavailable(
            f"The database's encoding is {encoding}, which cannot hold every key and error text. "
            "Use one that was created with ENCODING 'UTF8'."
        )


def _refuse_newer(installed: int, latest: int) -> None:
    if installed > latest:
        raise SchemaMismatch(
            f"The lanes schema is at version {installed}, and this lanes knows only {latest}. Upgrade lanes."
        )
