"""Whatever happens to jobs, reserving them comes to the same as marking each as running."""

import json
import random
from collections import Counter
from datetime import UTC, date, datetime
from time import monotonic

import asyncpg
import pytest

import lanes
from lanes.model.config import NodeConfig
from lanes.model.errors import InvalidResult
from lanes.model.outcome import Outcome
from lanes.model.packing import pack
from lanes.model.window import Window
from lanes.policy.order import Stream
from lanes.runtime.run import Run
from lanes.runtime.verdicts import conclude
from lanes.store import actions, claims, deferring, joins, nodes
from lanes.store.commit import Committer
from lanes.store.selection import Selection
from lanes.store.status import read_status
from tests.support.postgres import temporary_database

STREAM, NIGHT, STEPS = Stream("add", False), date(2031, 1, 1), 400
_STORED = """
    select id, key, args::text, state::text, generation, attempt, failures, suspect, replaced, awaits, error,
           lanes.final_job(id), array(select (generation, number, outcome)::text from lanes.attempts
                                      where job_id = id order by claim),
           array(select generation from effects where job = id order by 1)
    from lanes.jobs order by id
"""
app = lanes.App()


@app.task(lane="external", key="{n}", backoff=lanes.Backoff("0s"))
async def add(n: int, version: int = 0): ...


class Story:
    """A seeded series of events in one database. Each returns what its actor saw."""

    def __init__(self, db, seed, reserving):
        self.db, self.chance, self.reserving = db, random.Random(seed), reserving
        self.runs, self.nodes, self.keys, self.reserved = [], {}, 0, 0

    async def tell(self):
        await self.db.execute("create table effects (job bigint, generation int)")
        for name in "ab":
            self.nodes[name] = await nodes.join(self.db, name, "host", NodeConfig(), app, "v1")
        weights = {self.enqueue: 4, self.take: 6, self.commit: 5, self.act: 6, self.replace: 2}
        weights |= dict.fromkeys((self.die, self.linger, self.defer, self.look), 1)
        seen = []
        for event in self.chance.choices(list(weights), list(weights.values()), k=STEPS):
            seen.append((event.__name__, await event()))
        await self.linger()
        return seen + [tuple(row) for row in await self.db.fetch(_STORED)]

    def recent_key(self):
        return self.chance.randint(max(0, self.keys - 8), self.keys)

    async def enqueue(self):
        jobs = [
            {"task": "add", "key": str(n), "args": {"n": n, "version": 0}}
            for n in range(self.keys, self.keys + 3)
        ]
        self.keys += 3
        await self.db.execute("select from lanes.enqueue_batch($1::text::jsonb)", json.dumps(jobs))

    async def take(self):
        node, most = self.nodes[self.chance.choice("ab")], self.chance.randint(1, 6)
        rows = await claims.reserve(self.db, node, STREAM, most, claims.FRONT, None) if self.reserving else []
        self.reserved += len(rows)
        rows += await claims.claim(self.db, node, {STREAM: most - len(rows)}, {STREAM: claims.FRONT})
        for row in sorted(rows, key=lambda row: row["id"]):
            counts = row.get("generation", 1), row.get("attempt", 1), row.get("failures", 0)
            given = row["id"], row["claim"], add, row["key"], "", *counts, None, False, 0, NIGHT
            now, reserved = monotonic(), "attempt" not in dict(row)
            self.runs.append(
                Run(*given, (0, 0, 0, 0), 0.001, now, now, print, reserved=reserved, started_at=now)
            )
        return sorted(row["id"] for row in rows)

    async def commit(self):
        batch = [run for run in self.runs if self.chance.random() < 0.5]
        self.runs = [run for run in self.runs if run not in batch]
        for run in batch:
            write = lanes.Sql("insert into effects values ($1, $2)", run.id, run.generation)
            split = lanes.Split([add.job(self.recent_key())], then=add.job(self.recent_key()))
            ends = [Outcome("done", *pack(write)), Outcome("done"), Outcome("done", *pack(split))]
            ends += [Outcome("error", error="no"), Outcome("unstarted"), Outcome("interrupted")]
            conclude(run, *self.chance.choices(ends, [8, 2, 0.5, 1, 2, 1]))
        try:
            refused = await Committer("a", Window()).commit(self.db, batch)
        except InvalidResult as error:
            await self.db.execute("rollback")
            self.runs += batch
            return str(error).partition("(")[0]
        await joins.release(self.db)
        return sorted(map(batch.index, refused))

    async def act(self):
        action = self.chance.choice([actions.CANCEL, actions.RETRY, actions.RETRY, actions.FORGET])
        states = ["waiting"] if action is actions.CANCEL and self.chance.random() < 0.3 else []
        return await actions.apply(self.db, action, Selection(key=str(self.recent_key()), states=states))

    async def replace(self):
        key = self.recent_key()
        args = json.dumps({"n": key, "version": self.chance.randrange(2)})
        await self.db.execute("select lanes.enqueue('add', $1, $2, replace => true)", str(key), args)

    async def die(self):
        """Its runs stay, as those of a frozen node do."""
        name = self.chance.choice("ab")
        taken = await nodes.retire(self.db, self.nodes[name], "Gone.")
        self.nodes[name] = await nodes.join(self.db, name, "host", NodeConfig(), app, "v1")
        return taken

    async def linger(self):
        for node in self.nodes.values():
            await claims.firm_up_old(self.db, node, 0)

    async def defer(self):
        return await deferring.defer(self.db, "add", 1, NIGHT, datetime(2999, 1, 1, tzinfo=UTC))

    async def look(self):
        return Counter((await read_status(self.db)).jobs)


@pytest.mark.parametrize("seed", [1, 2])
async def test_the_same_events_have_the_same_outcome(db, shared_server_url, migrated_template, seed):
    with temporary_database(shared_server_url, migrated_template) as url:
        reserving = Story(await asyncpg.connect(url), seed, reserving=True)
        assert await reserving.tell() == await Story(db, seed, reserving=False).tell()
        assert reserving.reserved > 50
        await reserving.db.close()
