"""Numbered migrations. Each is a folder of SQL files, applied in one transaction."""

from functools import cache
from pathlib import Path

import asyncpg

from lanes.model.errors import DatabaseUnavailable, SchemaMismatch
from lanes.store.conditions import IS_LIVE
from lanes.store.types import Connection

OLDEST_POSTGRESQL = 14
_MIGRATION_LOCK = 0x6C616E6573
MISSING = "The database has no lanes schema. Run `lanes migrate`."


@cache
def migrations() -> dict[int, Path]:
    return {
        int(folder.name[:4]): folder for folder in sorted(Path(__file__).with_name("migrations").iterdir())
    }


async def installed_version(connection: Connection) -> int:
    if not await connection.fetchval("select to_regclass('lanes.migrations')"):
        return 0
    return int(await connection.fetchval("select coalesce(max(version), 0) from lanes.migrations"))


async def require_current(connection: Connection) -> int:
    check_version(installed := await installed_version(connection))
    return installed


def check_version(installed: int) -> None:
    latest = max(migrations())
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
    known = migrations()
    try:
        async with connection.transaction(isolation="read_committed"):
            await connection.execute("select pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            installed = await installed_version(connection)
            _refuse_newer(installed, max(known))
            # DDL that waits behind a backup would make every job wait behind it.
            await connection.execute("set local lock_timeout = '3s'")
            missing = [version for version in known if version > installed]
            if not installed:
                await _create_ledger(connection)
            elif missing:
                await _require_no_live_node(connection)
            for version in missing:
                for script in sorted(known[version].glob("*.sql")):
                    await connection.execute(script.read_text(encoding="utf-8"))
                await connection.execute("insert into lanes.migrations (version) values ($1)", version)
            return missing
    except asyncpg.LockNotAvailableError:
        raise DatabaseUnavailable(
            "The lanes tables are locked, perhaps by a backup. Nothing was changed. Migrate when it has ended."
        ) from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise DatabaseUnavailable(
            f"Cannot migrate: {error}. Grant this user CREATE on the database, or let it own the lanes schema."
        ) from None


async def _create_ledger(connection: Connection) -> None:
    # IF NOT EXISTS would need the right to create schemas even where an administrator made this one.
    if not await connection.fetchval("select to_regnamespace('lanes')"):
        await connection.execute("create schema lanes")
    await connection.execute(
        "create table if not exists lanes.migrations"
        " (version integer primary key, applied_at timestamptz not null default now())"
    )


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
