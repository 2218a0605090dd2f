"""Finds the user's functions that change the session, whose settings would reach other jobs' writes."""

import re
import time
from collections.abc import Iterable

from lanes.db.types import Connection
from lanes.writes.catalog import FIRST_USER_OID, KEEP_SECONDS

# Functions that do so, those that call them, and the tables whose triggers do.
# Dollar quotes keep a backslash even where standard_conforming_strings is off.
_NAMES = rf"""
with recursive sources as materialized (
    select oid, proname, source, regexp_split_to_array(source, $re$\W+$re$) as words
    from pg_proc p, lower(coalesce(pg_get_function_sqlbody(oid), prosrc)) source
    where oid >= {FIRST_USER_OID} and pronamespace <> 'lanes'::regnamespace
      and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e')
), changers (oid, name) as (
    select oid, proname from sources
    where source ~ $re$set_config|advisory_lock|\mcreate\s+temp$re$
       or source ~ $re$(^|[;'$]|\m(begin|then|else|loop))(\s|--[^\n]*\n|/\*.*\*/)*(re)?set\s$re$
    union
    select reached.* from changers c, lateral (
        select oid, proname from sources where lower(c.name) = any(words)
        union all
        select r.oid, r.relname from pg_trigger t join pg_class r on r.oid in (tgrelid, pg_partition_root(tgrelid))
        where tgfoid = c.oid
    ) reached
)
select array(select distinct name::text from changers)
"""


class SessionChangers:
    """Goes by names, so it may take a write for one that changes the session, which only costs time."""

    def __init__(self) -> None:
        self._names: re.Pattern[str] | None = None
        self._kept_until = 0.0

    def forget(self) -> None:
        self._kept_until = 0.0

    async def are_named_in(self, connection: Connection, texts: Iterable[str]) -> bool:
        if time.monotonic() >= self._kept_until:
            names = "|".join(map(re.escape, await connection.fetchval(_NAMES)))
            self._names = re.compile(rf"(?<!\w)(?:{names})(?!\w)", re.IGNORECASE) if names else None
            self._kept_until = time.monotonic() + KEEP_SECONDS
        return self._names is not None and any(map(self._names.search, texts))
