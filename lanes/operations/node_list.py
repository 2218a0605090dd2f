"""The nodes of the cluster as a person sees them, and taking one out of service."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from lanes.db.conditions import JOBS_HELD
from lanes.db.types import Connection
from lanes.model.load import NodeLoad, read_load

# A drained node stays in the list while it is stopped, since it will come back drained.
_MEMBERS = f"""
    select name, split_part(host, '/', 1), pid, version, app_version, tags, tasks, started_at, heartbeat_at,
           coalesce(running, 0),
           case when stopped_at is not null then 'stopped' when heartbeat_at + lease < now() then 'silent'
                when not draining then 'live' when running > 0 then 'draining' else 'drained' end,
           draining, load::text
    from (select distinct on (name) * from lanes.nodes order by name, stopped_at is null desc, id desc) n
    left join {JOBS_HELD} on node_id = n.id
    where stopped_at is null or draining order by name
"""


@dataclass(frozen=True)
class Member:
    name: str
    host: str
    pid: int
    version: str
    app_version: str | None
    tags: list[str]
    tasks: list[str]
    started_at: datetime
    heartbeat_at: datetime
    running: int
    state: Literal["live", "draining", "drained", "silent", "stopped"]
    draining: bool
    load: NodeLoad | None


async def members(connection: Connection) -> list[Member]:
    return [Member(*row[:-1], row[-1] and read_load(row[-1])) for row in await connection.fetch(_MEMBERS)]  # type: ignore[call-arg]


async def set_draining(connection: Connection, name: str, draining: bool) -> bool:
    """False if no node has had that name."""
    changed = await connection.fetch(
        "update lanes.nodes set draining = $2 where name = $1 returning pg_notify('lanes', 'rescan')::text",
        name,
        draining,
    )
    return bool(changed)
