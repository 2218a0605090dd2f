"""A caller's DB-API connection: psycopg 2, psycopg 3, or a wrapper such as Django's."""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Protocol

from lanes.model.errors import LanesError


class DbApiConnection(Protocol):
    def cursor(self) -> Any: ...


class DbApiSession:
    def __init__(self, connection: DbApiConnection) -> None:
        if not hasattr(connection, "cursor") or inspect.iscoroutinefunction(
            getattr(connection, "close", None)
        ):
            raise LanesError(
                "conn must be a blocking DB-API connection, such as psycopg's or django.db.connection, not a "
                f"{type(connection).__module__}.{type(connection).__name__}. For asyncpg, use lanes.connect()."
            )
        self._connection: Any = connection

    async def fetch(self, statement: str, *parameters: object) -> Sequence[Sequence[Any]]:
        """Blocks, in the caller's thread, which is the only one that Django allows."""
        with closing(self._plain_cursor()) as cursor:
            cursor.execute(re.sub(r"\$\d+", "%s", statement), parameters)
            return [tuple(row.values() if isinstance(row, Mapping) else row) for row in cursor.fetchall()]

    def _plain_cursor(self) -> Any:
        """Passes over the row and cursor factories that the caller chose for its own queries."""
        if (psycopg := sys.modules.get("psycopg")) and isinstance(self._connection, psycopg.Connection):
            return psycopg.Cursor(self._connection, row_factory=psycopg.rows.tuple_row)
        if (psycopg2 := sys.modules.get("psycopg2.extensions")) and isinstance(
            self._connection, psycopg2.connection
        ):
            return self._connection.cursor(cursor_factory=psycopg2.cursor)
        return self._connection.cursor()
