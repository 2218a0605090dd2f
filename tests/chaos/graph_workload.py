"""Enqueues graphs in every way that there is, and replaces, reruns, cancels and retries their jobs as they run."""

import itertools
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import asyncpg
import psycopg
from psycopg.types.json import Jsonb

import lanes
from lanes.model.errors import DatabaseUnavailable
from lanes.operations import actions, rerun
from lanes.operations.selection import Selection
from tests.chaos.graph_shapes import Shaper, walk
from tests.chaos.tasks import CELL_TASKS, graph_jobs, latest_of, named_upstream, task_of

_OUTAGES = (DatabaseUnavailable, OSError, psycopg.Error, asyncpg.PostgresError, asyncpg.InterfaceError)
_OUTAGE_SECONDS = 90
_MOST_READY = 100
# So many graphs in a row may have edges between them, which bounds what one failure or rerun reaches.
_FAMILY = 3
_ENQUEUE = """
    select outcome from lanes.enqueue(
        %s, %s, %s, priority => %s, allow_failed => %s, at_latest => %s,
        after => case when %s then array(
            select lanes.ref(split_part(name, ' ', 1), name) from unnest(%s::text[]) name) end)
"""
_NAMED = "from lanes.jobs where task = any(%s) and key = any(%s)"


class GraphWorkload:
    def __init__(self, cluster, seed, last_call):
        self.count, self.steps = 0, {}
        # Jobs in a cycle, those that wait for one, and those that were cancelled or named before they existed.
        self.in_cycles, self.behind_cycles, self.were_stuck = set(), set(), set()
        # For each job: a generation and an attempt, and its upstream jobs' generations when it had come that far.
        self.floors = defaultdict(list)
        self.meddled, self.refused = Counter(), []
        # Only these are meddled with, so that what went wrong in older graphs stays to be found.
        self.recent = []
        self._cluster, self._seed, self._last_call = cluster, seed, last_call
        self._queue = cluster.enter_context(lanes.connect_sync(cluster.folder / "lanes.toml"))
        self._withheld = []

    def feed(self):
        ways = [
            *(
                self._as_one_graph,
                self._as_stream,
                self._one_by_one,
                self._last_first,
                self._from_two_producers,
            ),
            *(self._in_open_transaction, self._as_follow_ups, self._from_sql, self._without_its_first),
        ]
        ready = (
            "select count(*) from lanes.unfinished where task = any(%s) and waits_for in ('place', 'lock')"
        )
        earlier = []
        while not self._last_call.wait(0.2):
            if self._cluster.value(ready, [list(CELL_TASKS)]) > _MOST_READY:
                continue
            chance = random.Random(f"graph {self._seed} {self.count}")
            shaper, turn = Shaper(self.count, chance), self.count % (len(ways) + 1)
            earlier = earlier if self.count % _FAMILY else []
            if turn == len(ways):
                self._close_cycle(*shaper.cycle(), chance)
            else:
                planned = ways[turn] == self._as_follow_ups
                steps = [shaper.planner(earlier)] if planned else shaper.graph(earlier)
                self.steps |= (new := {step["name"]: step for step in walk(steps)})
                self._despite_outages(ways[turn], steps, chance)
                self.recent = [*self.recent, *new][-40:]
                earlier = steps[0]["follow_ups"] or steps
            self.count += 1

    def meddle(self):
        chance = random.Random(f"meddling {self._seed}")
        while not self._last_call.wait(chance.uniform(0, 0.5)):
            if names := chance.sample(self.recent, min(len(self.recent), 8)):
                with suppress(*_OUTAGES):
                    match what := chance.choice(
                        ["replace", "rerun", "rerun --only", "cancel", "retry", "retry"]
                    ):
                        case "replace":
                            self.replace(names[0])
                        case "rerun" | "rerun --only":
                            self._rerun(names[: chance.randint(1, 2)], only=what != "rerun")
                        case "cancel":
                            self.were_stuck.add(names[0])
                            self._act(actions.CANCEL, names[:1])
                        case "retry":
                            self._act(actions.RETRY, names)
                    self.meddled[what] += 1

    def replace(self, name):
        self._cluster.execute(
            f"select lanes.enqueue(task, key, args, priority => priority, replace => true) {_NAMED}",
            [list(CELL_TASKS), [name]],
        )
        self.note_floors(self.recent)

    def note_floors(self, names):
        """Whatever is claimed from now on must wait for the generations that have been asked for by now."""
        rows = self._cluster.execute(
            f"select key, generation, attempt, replaced {_NAMED}", [list(CELL_TASKS), list(names)]
        )
        asked = {job.key: job.generation + job.replaced for job in rows}
        for job in rows:
            upstream = itertools.chain(*self.steps[job.key]["upstream"])
            if floor := {name: asked[name] for name in upstream if asked.get(name, 1) > 1}:
                self.floors[job.key].append(((job.generation, job.attempt), floor))

    def mend(self):
        """Takes away all that blocks a job, but for the cycles."""
        (self._cluster.folder / "mended").touch()
        self._one_by_one(self._withheld, None)
        self._act(actions.RETRY, self.steps.keys() - self.in_cycles)

    def ids_of(self, names):
        return self._cluster.value(f"select array(select id {_NAMED})", [list(CELL_TASKS), list(names)])

    def _act(self, action, names):
        if ids := self.ids_of(names):
            self._cluster.call(actions.apply, action, Selection(ids=ids))

    def _rerun(self, names, only):
        async def run(connection, ids):
            await rerun.rerun(connection, await rerun.preview(connection, Selection(ids=ids), only))

        if ids := self.ids_of(names):
            self._cluster.call(run, ids)
            self.note_floors(self.recent)

    def _despite_outages(self, send, *arguments):
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return send(*arguments)
            except _OUTAGES:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _send(self, jobs, **options):
        report = self._queue.enqueue_many(jobs, **options)
        self.refused += [job for job in report.examples if job.outcome == "conflict"]

    def _as_one_graph(self, steps, _):
        self._send(graph_jobs(steps))

    def _as_stream(self, steps, chance):
        self._send(time.sleep(chance.choice([0, 0, 0.15])) or job for job in graph_jobs(steps))

    def _one_by_one(self, steps, _):
        """Edges then meet upstream jobs that are running, or just ending."""
        for step in steps:
            self._send(graph_jobs([step]))

    def _last_first(self, steps, _):
        self._named_early(steps)
        self._one_by_one(steps[::-1], None)

    def _from_two_producers(self, steps, chance):
        self._named_early(steps)
        with ThreadPoolExecutor(1) as other:
            sent = other.submit(self._one_by_one, chance.sample(steps, len(steps)), None)
            self._as_one_graph(steps, None)
            sent.result()

    def _in_open_transaction(self, steps, chance):
        with psycopg.connect(self._cluster.url) as connection:
            self._send(graph_jobs(steps), conn=connection)
            time.sleep(chance.uniform(0, 0.5))

    def _as_follow_ups(self, steps, _):
        self._named_early(steps[0]["follow_ups"][-5:])  # by the next graph
        self._as_one_graph(steps, None)

    def _without_its_first(self, steps, _):
        self._named_early(steps[:1])
        self._withheld.append(steps[0])
        self._as_one_graph(steps[1:], None)

    def _from_sql(self, steps, chance):
        self._named_early(steps)
        for step in chance.sample(steps, len(steps)):
            name, upstream = step["name"], [ref.key for ref in named_upstream(step, {})]
            job = task_of(name).name, name, Jsonb({"name": name, "step": step}), step["priority"]
            waiting = step["allow_failed"], latest_of(step), bool(step["upstream"]), upstream
            if self._cluster.value(_ENQUEUE, [*job, *waiting]) == "conflict":
                self.refused.append(name)

    def _close_cycle(self, ring, blocked, tolerant, chance):
        self.steps |= {step["name"]: step for step in (*ring, blocked, tolerant)}
        self.in_cycles.update(step["name"] for step in ring)
        self.behind_cycles.add(blocked["name"])
        self._from_sql([*ring, blocked, tolerant], chance)

    def _named_early(self, steps):
        self.were_stuck.update(step["name"] for step in steps)
