"""Empties finished jobs once they have been kept long enough. Their keys stay."""

from lanes.store.conditions import HOLDS_JOBS
from lanes.store.types import Connection

_SHORTEST_NODE_KEEP_SECONDS = 86_400

# The order is that of the index on finished jobs, so that a batch reads no more than it takes.
_PRUNE_JOBS = """
    with pruned as (
        update lanes.jobs
        set args = null, args_hash = lanes.pruned_hash(task, args), result = null, error = null,
            is_join = false, awaits = false
        where id = any(array(
            select id from lanes.jobs j
            where state = $3::text::lanes.job_state and args is not null
              and finished_at < now() - make_interval(secs => $1)
              -- A part is kept for as long as its join, and a join for as long as the job that split.
              and not exists (select from lanes.parts where job_id = j.id offset 0)
              and not exists (select from lanes.splits s join lanes.jobs parent on parent.id = s.job_id
                              where s.join_id = j.id and parent.args is not null
                                and parent.generation = s.generation offset 0)
            order by finished_at limit $2
            for update skip locked
        ))
        returning id
    ), history as (
        delete from lanes.attempts where job_id = any(array(select id from pruned))
    ), calls as (
        delete from lanes.calls where job_id = any(array(select id from pruned))
    ), parts as (
        delete from lanes.parts where join_id = any(array(select id from pruned))
    ), joins as (
        delete from lanes.joins where job_id = any(array(select id from pruned))
    ), shares as (
        delete from lanes.backfill_shares where job_id = any(array(select id from pruned))
    )
    select count(*) from pruned
"""

_DROP_NODES = f"""
    delete from lanes.nodes where id = any(array(
        select id from lanes.nodes n
        where stopped_at < now() - make_interval(secs => $1) and not {HOLDS_JOBS}
        limit $2 for update skip locked
    ))
"""


async def prune(connection: Connection, keep_seconds: float, batch: int = 1000) -> int:
    """Prunes up to `batch` done and cancelled jobs, and returns how many. Nodes may call it at once."""
    pruned = 0
    async with connection.transaction():
        await connection.execute(
            "set local enable_seqscan = off; set local enable_sort = off; set local jit = off"
        )
        for state in ("cancelled", "done"):
            pruned += await connection.fetchval(_PRUNE_JOBS, keep_seconds, batch - pruned, state)
        if pruned < batch:
            await connection.execute(_DROP_NODES, max(keep_seconds, _SHORTEST_NODE_KEEP_SECONDS), batch)
    return pruned
