"""The dashboard's sessions, its view of this moment, and its search."""

from dataclasses import dataclass
from datetime import datetime

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.gauges import TotalKey
from lanes.model.window import Window
from lanes.operations import gauges
from lanes.operations.job_details import Row, queued_tasks
from lanes.planning.queries import forecasts
from lanes.queue import nodes

MOST_FOUND = 50
# No index finds a part of a key, so only this many of the newest jobs are read for one.
SEARCHED_IN_FULL = 100_000

_FOUND = "id, task, left(key, 300) as key, state::text, attempt, finished_at, left(error, 200) as error"
_BY_PREFIX = f"""
    select found.* from unnest($2::text[]) tasks (name), lateral (
        select {_FOUND} from lanes.jobs j
        where task = name collate "C" and j.key >= $1 and j.key < $1 || chr(1114111)
        order by j.key limit {MOST_FOUND + 1}
    ) found
    order by key <> $1, key, id limit {MOST_FOUND + 1}
"""
_BY_PART = f"""
    select {_FOUND} from lanes.jobs j
    where id > (select max(id) from lanes.operations) - {SEARCHED_IN_FULL} and strpos(j.key, $1) > 1
    order by id desc limit {MOST_FOUND + 1}
"""


@dataclass(frozen=True)
class Pulse:
    """What is quick to read however many jobs there are."""

    now: datetime
    nodes: list[gauges.GaugedNode]
    forecast: forecasts.StoredForecast | None
    totals: dict[TotalKey, float]
    # The id of the node that started last, if none is live.
    deserted_by: int | None

    @property
    def partners_down(self) -> list[str]:
        partners = (item for node in self.nodes if node.gauges for item in node.gauges.partners.items())
        return sorted({name for name, partner in partners if partner.breaker == "open"})


async def make_read_only(connection: Connection, timeout_seconds: int) -> None:
    await connection.execute(
        f"set default_transaction_read_only = on; set statement_timeout = '{timeout_seconds:d}s';"
        "set jit = off; set max_parallel_workers_per_gather = 0; set plan_cache_mode = force_custom_plan"
    )


async def read_pulse(connection: Connection, window: Window) -> Pulse:
    async with one_moment(connection):
        now = await nodes.clock(connection)
        forecast = await forecasts.latest(connection, window.night_of(now))
        live = await gauges.live_nodes(connection)
        deserted_by = None if live else await connection.fetchval("select max(id) from lanes.nodes")
        return Pulse(now, live, forecast, await gauges.totals(connection), deserted_by)


async def search(connection: Connection, text: str) -> list[Row]:
    """The job with that id, keys that start with the text, then keys that hold it. One too many if there are more."""
    async with one_moment(connection):
        await connection.execute("set local enable_seqscan = off; set local enable_bitmapscan = off")
        rows = await connection.fetch(_BY_PREFIX, text, await queued_tasks(connection))
        if text.isascii() and text.isdigit() and len(text) < 19:
            exact = sum(row["key"] == text for row in rows)
            rows[exact:exact] = await connection.fetch(
                f"select {_FOUND} from lanes.jobs where id = $1", int(text)
            )
        if len(rows) <= MOST_FOUND:
            rows += await connection.fetch(_BY_PART, text)
    return list({row["id"]: dict(row) for row in rows}.values())[: MOST_FOUND + 1]


async def latest_ended(connection: Connection, state: str) -> list[Row]:
    rows = await connection.fetch(
        f"""select j.* from lanes.history, lateral (select {_FOUND} from lanes.jobs where id = job_id offset 0) j
            where is_final and history.state = $1::text::lanes.job_state
            order by ended_at desc limit {MOST_FOUND + 1}""",
        state,
    )
    return [dict(row) for row in rows]
