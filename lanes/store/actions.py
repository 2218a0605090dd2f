"""What a person does to jobs: retry, cancel and forget."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lanes.model.errors import LanesError
from lanes.model.job import State
from lanes.store import calls
from lanes.store.selection import Selection
from lanes.store.transactions import despite_deadlocks
from lanes.store.types import Connection

BATCH = 1_000
# Finding jobs may read a whole index, so it is done for many batches at once.
_FOUND_AT_ONCE = 100_000

# A job that never started keeps the time that it was enqueued for.
_RETRY = """
    with retried as (
        update lanes.jobs
        set state = 'waiting', finished_at = null, error = null, failures = 0, suspect = false, overdue = 0,
            run_at = case when attempt = 0 then greatest(run_at, now()) else now() end,
            ready = not awaits and (attempt > 0 or run_at <= now()), blocked_by = ''
        where id = any($1::bigint[])
        returning task, ready
    )
    select lanes.announce(task, ready)::text from retried group by task, ready
"""

_REVOKE = """
    select lanes.settle(
        coalesce((select name from lanes.nodes n where n.id = node_id), ''),
        ids => array_agg(id), claims => array_agg(claim), generations => array_agg(generation),
        numbers => array_agg(attempt),
        states => array_agg(case when if_cut_off = 'uncertain' then 'uncertain' else 'cancelled' end),
        outcomes => array_agg('cancelled'::text), charges => array_agg(false),
        errors => array_agg('Cancelled while it was running.'::text),
        ages => array_agg(coalesce(extract(epoch from clock_timestamp() - claimed_at)::float8, 0)),
        delays => null, results => null, tracebacks => null, queued => null, elapsed => null, compute => null,
        wait => null, stalled => null, write => null, peaks => null, workers => null
    )
    from lanes.jobs where id = any($1::bigint[]) and claim is not null
    group by node_id
"""


@dataclass(frozen=True)
class Action:
    name: str
    states: tuple[State, ...]
    # Changes locked jobs, and returns a state for each: the new one, or the last one of a job that is gone.
    change: Callable[[Connection, list[int]], Awaitable[list[State]]]
    takes_pruned: bool = False

    def states_for(self, selection: Selection) -> Sequence[State]:
        for state in selection.states:
            if state not in self.states:
                raise LanesError(
                    f"lanes {self.name} does not act on {state} jobs. Use --state {' or '.join(self.states)}."
                )
        # An uncertain job may have had its effect, so no broad filter sweeps it up.
        return selection.states or [state for state in self.states if state != "uncertain" or selection.ids]


async def apply(connection: Connection, action: Action, selection: Selection) -> Counter[State]:
    """Acts on the jobs that exist now, one short transaction a batch."""
    condition, parameters = selection.condition(action.states_for(selection), pruned=action.takes_pruned)
    following = len(parameters) + 1
    find = f"""select array(select id from lanes.jobs where {condition} and id > ${following}
                            and id <= ${following + 1} order by id limit {_FOUND_AT_ONCE})"""
    # coalesce hides the condition from the partial indexes, which stale statistics would favour.
    lock = f"""select array(select id from lanes.jobs where id = any(${following}::bigint[])
                            and coalesce({condition}, false) order by id for update)"""
    changed: Counter[State] = Counter()
    after, last = 0, await connection.fetchval("select max(id) from lanes.jobs")
    while True:
        found: list[int] = await connection.fetchval(find, *parameters, after, last)
        for start in range(0, len(found), BATCH):
            batch = [*parameters, found[start : start + BATCH]]
            changed.update(await despite_deadlocks(partial(_change_batch, connection, action, lock, batch)))
        if len(found) < _FOUND_AT_ONCE:
            return changed
        after = found[-1]


async def _change_batch(
    connection: Connection, action: Action, lock: str, parameters: list[Any]
) -> list[State]:
    async with connection.transaction(isolation="read_committed"):
        await connection.execute("set local enable_seqscan = off; set local jit = off")
        ids = await connection.fetchval(lock, *parameters)
        if "waiting" in action.states and await connection.fetchval("select lanes.firm_up_jobs($1)", ids):
            # Those that were reserved are running now, which the selection may rule out.
            ids = await connection.fetchval(lock, *parameters[:-1], ids)
        return await action.change(connection, ids) if ids else []


async def _retry(connection: Connection, ids: list[int]) -> list[State]:
    await calls.waive(connection, ids)
    await connection.execute(_RETRY, ids)
    return ["waiting"] * len(ids)


async def _cancel(connection: Connection, ids: list[int]) -> list[State]:
    # Left set, `replaced` would make the job wait again.
    replaced = await connection.fetchval(
        """with cleared as (update lanes.jobs set replaced = false
                            where id = any($1::bigint[]) and replaced returning id)
           select array_agg(id) from cleared""",
        ids,
    )
    if await connection.fetch(_REVOKE, ids):
        await connection.execute("select pg_notify('lanes', 'revoked')")
    if replaced:
        # They hold new arguments, which a retry must not send under the old idempotency key.
        await connection.execute(
            "update lanes.jobs set generation = generation + 1, attempt = 0 where id = any($1::bigint[])",
            replaced,
        )
    await connection.execute(
        """update lanes.jobs set state = 'cancelled', finished_at = clock_timestamp()
           where id = any($1::bigint[]) and finished_at is null""",
        ids,
    )
    rows = await connection.fetch("select state::text from lanes.jobs where id = any($1::bigint[])", ids)
    return [row["state"] for row in rows]


async def _forget(connection: Connection, ids: list[int]) -> list[State]:
    ids = await connection.fetchval(
        """select array(select id from lanes.jobs j where id = any($1::bigint[]) and case
               when exists (select from lanes.parts where job_id = j.id)
                    or exists (select from lanes.splits where join_id = j.id)
               then not lanes.is_awaited(id) else true end)""",
        ids,
    )
    rows = await connection.fetch(
        """with history as (delete from lanes.attempts where job_id = any($1::bigint[])),
                calls as (delete from lanes.calls where job_id = any($1::bigint[])),
                parts as (delete from lanes.parts where join_id = any($1::bigint[])),
                joins as (delete from lanes.joins where job_id = any($1::bigint[])),
                splits as (delete from lanes.splits where job_id = any($1::bigint[])),
                shares as (delete from lanes.backfill_shares where job_id = any($1::bigint[]))
           delete from lanes.jobs where id = any($1::bigint[]) returning state::text""",
        ids,
    )
    return [row["state"] for row in rows]


RETRY = Action("retry", ("failed", "cancelled", "uncertain"), _retry)
CANCEL = Action("cancel", ("waiting", "running"), _cancel)
FORGET = Action("forget", ("done", "failed", "cancelled", "uncertain"), _forget, takes_pruned=True)
