"""A producer, a node and a person in one, each of whose steps is a statement or two on one connection."""

import asyncio
import json

import asyncpg

from lanes.model.window import Window
from lanes.operations import actions
from lanes.operations.selection import Selection
from lanes.queue import ordering

# Each finds the jobs or counts that break a rule of the store.
FAULTS = {
    "not exactly one of unfinished, final and pruned": """
        select id from lanes.operations o
        where (select count(*) from lanes.unfinished where id = o.id) + num_nonnulls(pruned)
              + (select count(*) from lanes.history where job_id = o.id and is_final) <> 1""",
    "left behind by a pruned or forgotten job": """
        select id from lanes.unfinished union select job_id from lanes.history
        except select id from lanes.operations where args is not null""",
    "miscounted": """
        select sum(jobs)::bigint from (select task, state, jobs from lanes.finished_counts
                                       union all select task, state, -1 from lanes.history where is_final) parts
        group by task, state having sum(jobs) <> 0""",
    "not as its operation says": """
        select id from lanes.unfinished u join lanes.operations o using (id)
        where path is null and (u.generation + replaced::int, u.priority, u.backfill, u.yields,
                                case when pinned then u.node end)
              is distinct from (o.generation, o.priority, o.backfill, o.yields, o.node)""",
    "half claimed": """
        select id from lanes.unfinished
        where (claim is null) <> (node_id is null) or claim is null and (replaced or if_cut_off is not null)""",
    "in the line before its time": """
        select id from lanes.unfinished where waits_for = 'place' and run_at > clock_timestamp()""",
}
_FAULTS = " union all ".join(f"select '{name}', * from ({query}) found" for name, query in FAULTS.items())
_OUTCOMES = {"done": "done", "failed": "fail", "uncertain": "crash", "waiting": "error"}


class Session:
    def __init__(self, connection, node):
        self.sql = connection
        self.node = node

    @classmethod
    async def open(cls, url):
        connection = await asyncpg.connect(url, server_settings={"jit": "off"})
        node = await connection.fetchval(
            """insert into lanes.nodes (name, host, pid, version, tasks, lease)
               values (gen_random_uuid(), 'host', 1, '', '{}', '1h') returning id"""
        )
        return cls(connection, node)

    async def enqueue(self, key="k", version=1, task="work", **fields):
        job = json.dumps([{"task": task, "key": key, "args": {"version": version}, **fields}])
        return await self.sql.fetchrow("select * from lanes.enqueue_jobs($1::text::jsonb, true)", job)

    async def claim(self, task="work", most=1):
        """Up to `most` from each of the task's streams."""
        return await self.sql.fetch(
            """select c.* from (select distinct stream from lanes.unfinished where task = $2) streams,
                    lanes.claim($1, 'lane', array[$2], array[stream], array[$3::int8], '{-inf}', '{0}',
                                array[-$3::int8], array[$4::int]) c""",
            *(self.node, task, -(2**62), most),
        )

    async def end(self, job, state="done", delay=None):
        """Says whether the fence let it. A job that is done has its arguments as its result."""
        return not await self.sql.fetchval(
            """select lanes.end_attempts('node', null, array[$1::int8], array[$2::int8], array[$3::lanes.job_state],
                                         array[$4], array[$3 <> 'done'], array[$5::float8], array[$6])""",
            *(
                job["id"],
                job["claim"],
                state,
                _OUTCOMES[state],
                delay,
                job["args"] if state == "done" else None,
            ),
        )

    async def wait_for(self, key, *upstream):
        """Enqueues a job of the task `dependent`, and returns its id."""
        return await self.sql.fetchval(
            "select id from lanes.enqueue('dependent', $1, after => $2)", key, upstream
        )

    async def link(self):
        """A node's round of work on graphs."""
        return await ordering.pass_on_changes(self.sql, self.node, Window(), lambda _task, _size: 1.0)

    async def may_start(self, job):
        return bool(
            await self.sql.fetch(
                "select from lanes.read_upstream($1, $2, '{f}', 1)", [job["id"]], [job["claim"]]
            )
        )

    async def take_back(self, other):
        return await self.sql.fetchval("select lanes.take_back($1, 'It died.')", other.node)

    async def act(self, name, *ids):
        return await actions.apply(self.sql, getattr(actions, name.upper()), Selection(ids=ids))

    async def job(self, job_id):
        """Its state, generation and attempt."""
        row = await self.sql.fetchrow(
            "select state, generation, attempt from lanes.jobs where id = $1", job_id
        )
        return row and tuple(row)

    async def faults(self):
        return [tuple(row) for row in await self.sql.fetch(_FAULTS)]

    async def started(self, step, session):
        """Starts another session's step, and returns its task once that has ended or waits for a lock."""
        task, pid = asyncio.ensure_future(step), session.sql.get_server_pid()
        while not task.done() and not await self.sql.fetchval("select pg_blocking_pids($1)", pid):
            await asyncio.wait([task], timeout=0.002)
        return task
