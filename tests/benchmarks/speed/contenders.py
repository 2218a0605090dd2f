"""lanes and its peers, each set up as its docs advise for the work."""

import asyncio
import importlib
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager

import asyncpg
import uvloop

import lanes
from tests.benchmarks.speed.rig import wait_until
from tests.support.postgres import migrate, query

PYTHON = sys.executable
_LANES_CONFIG = """
app = "on_lanes:app"
database.url = "{url}"
lanes.heavy = {{kind = "process", workers = 2}}
lanes.light = {{kind = "process", workers = 2}}
lanes.external = {{kind = "async"{slots}}}
"""


class Contender:
    """Has a database of its own while it is entered."""

    def __init__(self, rig):
        self.rig = rig
        self._exit = ExitStack()

    def __enter__(self):
        self.url = self._exit.enter_context(self.rig.database())
        self.set_up()
        return self

    def __exit__(self, *error):
        self._exit.close()

    def enqueue(self, task, jobs):
        """Returns the seconds that it took."""

        async def timed():
            async with self.producer() as producer:
                began = time.perf_counter()
                await self.send_many(producer, task, jobs)
                return time.perf_counter() - began

        return uvloop.run(timed())


class Lanes(Contender):
    name = "lanes"

    def set_up(self):
        migrate(self.url)
        self.tasks = importlib.import_module("on_lanes")
        self.configure()

    def configure(self, url=None, slots=None):
        self.config = self.rig.folder / "lanes.toml"
        slots = f", slots = {slots}" if slots else ""
        self.config.write_text(_LANES_CONFIG.format(url=url or self.url, slots=slots))

    def producer(self):
        return lanes.connect(self.config)

    async def send(self, queue, task, n):
        await queue.enqueue(getattr(self.tasks, task).job(n=n))

    async def send_many(self, queue, task, jobs):
        job = getattr(self.tasks, task).job
        assert (await queue.enqueue_many(job(n=n) for n in range(jobs))).new == jobs

    def workers(self):
        return self.rig.running(PYTHON, "-m", "lanes", "run")

    def end_of(self, task, jobs, _starts):
        done = """select count(*), date_part('epoch', max(finished_at)) from lanes.jobs
                  where task = %s and state = 'done'"""
        wait_until(lambda: not query(self.url, "select from lanes.jobs where state = 'running' limit 1"))
        wait_until(lambda: query(self.url, done, [task])[0][0] == jobs)
        return query(self.url, done, [task])[0][1]


class PgQueuer(Contender):
    name = "PgQueuer"
    CHUNK = 5000

    def set_up(self):
        async def install():
            async with self.producer() as queries:
                await queries.install()
                await queries.optimize_autovacuum()

        asyncio.run(install())

    @asynccontextmanager
    async def producer(self):
        from pgqueuer import AsyncpgDriver, Queries

        connection = await asyncpg.connect(self.url)
        try:
            yield Queries(AsyncpgDriver(connection))
        finally:
            await connection.close()

    async def send(self, queries, task, n):
        await queries.enqueue(task, b"%d" % n, dedupe_key=str(n))

    async def send_many(self, queries, task, jobs):
        for first in range(0, jobs, self.CHUNK):
            numbers = range(first, min(first + self.CHUNK, jobs))
            payloads, keys = [b"%d" % n for n in numbers], [str(n) for n in numbers]
            ids = await queries.enqueue([task] * len(keys), payloads, [0] * len(keys), dedupe_key=keys)
            assert len(ids) == len(keys)

    def workers(self):
        query(self.url, "analyze")
        return self.rig.running(PYTHON, "-m", "on_pgqueuer", BENCH_DATABASE=self.url)

    def end_of(self, _task, jobs, _starts):
        done = (
            "select count(*), date_part('epoch', max(created)) from pgqueuer_log where status = 'successful'"
        )
        wait_until(lambda: query(self.url, done)[0][0] == jobs)
        return query(self.url, done)[0][1]


class OnRedis(Contender):
    def set_up(self):
        self.rig.redis.flushall()

    @asynccontextmanager
    async def producer(self):
        yield importlib.import_module(f"on_{self.name.lower()}")

    async def send_many(self, tasks, task, jobs):
        for n in range(jobs):
            await self.send(tasks, task, n)

    def end_of(self, _task, _jobs, starts):
        return max(starts)


class Dramatiq(OnRedis):
    name = "Dramatiq"

    async def send(self, tasks, task, n):
        getattr(tasks, task).send(n)

    def workers(self):
        command = PYTHON, "-m", "dramatiq", "on_dramatiq", "--processes", 2, "--threads", 1
        return self.rig.running(*command, dramatiq_queue_prefetch="1000")


class Celery(OnRedis):
    name = "Celery"

    async def send(self, tasks, task, n):
        getattr(tasks, task).delay(n)

    @contextmanager
    def workers(self, queue="celery", processes=2, prefetch=128):
        options = "--queues", queue, "--concurrency", processes, "--prefetch-multiplier", prefetch
        quiet = "--without-gossip", "--without-mingle", "--without-heartbeat"
        command = (
            PYTHON,
            "-m",
            "celery",
            "--app",
            "on_celery",
            "worker",
            "--hostname",
            queue,
            *options,
            *quiet,
        )
        with self.rig.running(*command, C_FORCE_ROOT="1") as process:
            yield process
