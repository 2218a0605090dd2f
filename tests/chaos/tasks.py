"""The app that the soak's nodes run. Each job that succeeds adds one to its own row of `tally`."""

import asyncio
import ctypes
import fcntl
import json
import logging
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import tomllib
import zlib
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import asyncpg
import psutil

import lanes

app = lanes.App()
QUICK = lanes.Backoff(first="100ms", factor=2, most="1s")
GOOD = {"key": "{n}", "backoff": QUICK}
BAD = {**GOOD, "attempts": 2}
ONCE = {"key": "{n}", "at_most_once": True}
CALLER = {**GOOD, "attempts": 100}
LIFE = os.environ.get("CHAOS_LIFE")
FOLDER = Path(__file__).parent
LINES = 3
# A fault raises it in the nodes' copy of this file.
EDITION = 0
_INCREMENT = """
    insert into tally values ($1, $2, $3, $4, 1) on conflict (job_id, generation) do update set n = tally.n + 1
"""


def count(ctx, version=1):
    return lanes.Sql(_INCREMENT, ctx.job_id, ctx.generation, version, EDITION)


def note(file, value):
    with (FOLDER / file).open("a") as notes:
        notes.write(f"{value}\n")


@app.on_worker_start
def start_or_hang():
    note("workers", json.dumps([LIFE, EDITION]))
    with suppress(FileNotFoundError):
        Path(f"{LIFE}.hang").unlink()
        note("hung", json.dumps([LIFE, os.getpid()]))
        time.sleep(3600)


@app.task(lane="light", **GOOD)
def tiny(ctx: lanes.Context, n: int, seconds: float = 0):
    assert Path.cwd() == FOLDER, "An earlier job has changed the working folder."
    if seconds:
        time.sleep(seconds)
    return count(ctx)


@app.task(lane="heavy", **GOOD)
def slow(ctx: lanes.Context, n: int, seconds: float, version: int = 1):
    note("busy", os.getpid())
    time.sleep(seconds)
    return count(ctx, version)


@app.task(lane="light", **GOOD)
def parent(ctx: lanes.Context, n: int):
    return [count(ctx), child.job(n=n)]


@app.task(lane="light", **GOOD)
def child(ctx: lanes.Context, n: int):
    return count(ctx)


@app.task(lane="light", **GOOD)
def transfer(ctx: lanes.Context, n: int, accounts: list[int]):
    """Jobs take shared rows in any order, so their commits wait for each other and deadlock."""
    return [count(ctx), *(lanes.Sql("update accounts set n = n + 1 where id = $1", i) for i in accounts)]


@app.task(lane="light", **GOOD)
def untidy(ctx: lanes.Context, n: int):
    os.write(1, b"\0\xff noise on descriptor 1\n")
    subprocess.Popen(["sleep", "3600"])
    return count(ctx)


@app.task(lane="external", **GOOD)
async def nap(ctx: lanes.Context, n: int, seconds: float):
    await asyncio.sleep(seconds)
    return count(ctx)


@app.task(lane="external", **GOOD)
async def read(ctx: lanes.Context, n: int, seconds: float):
    await ctx.db.execute("select pg_sleep($1), sum(n) from accounts", seconds)
    return count(ctx)


async def post(ctx, line=0, call=None, **fields):
    body = {"job": ctx.job_id, "line": line, **fields}
    await ctx.partner("ledger").post("/entries", json=body, headers={"Life": LIFE}, call=call)


@app.task(lane="external", **CALLER)
async def export(ctx: lanes.Context, n: int):
    await post(ctx)
    return count(ctx)


@app.task(lane="external", **CALLER)
async def export_stamped(ctx: lanes.Context, n: int, named: bool):
    """It has a retry loop of its own, and a new body for each try."""
    for tries_left in (2, 1, 0):
        try:
            await post(ctx, call="entry" if named else None, at=time.time())
            break
        except lanes.PartnerError as error:
            if not tries_left or not error.retryable:
                raise
            note("tried again", ctx.job_id)
    return count(ctx)


@app.task(lane="external", **CALLER)
async def export_lines(ctx: lanes.Context, n: int, named: bool, breaks_off: bool):
    """It resumes after the lines that it has sent."""
    sent = FOLDER / "sent"
    for line in range(LINES):
        if not (mark := sent / f"{ctx.job_id} {line}").exists():
            await post(ctx, line, call=f"line {line}" if named else None)
            mark.touch()
            if breaks_off and ctx.attempt == 1:
                raise lanes.Snooze(0.1)
    return count(ctx)


@app.task(lane="external", attempts=3, **GOOD)
async def unwelcome(ctx: lanes.Context, n: int):
    await post(ctx, unwelcome=True)
    return count(ctx)


@contextmanager
def alone(ctx, lock):
    """The kernel's own lock, which ends with the process, tells whether two jobs overlap."""
    with (FOLDER / f"lock {lock}").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            note("overlaps", json.dumps([lock, time.monotonic(), LIFE, file.read()]))
        else:
            file.truncate(0)
            file.write(LIFE)
            file.flush()
        try:
            note("locked", ctx.job_id)
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # another job's forked child may have the file open too


@app.task(lane="heavy", lock="{lock}", **GOOD)
def locked(ctx: lanes.Context, n: int, lock: str, seconds: float):
    with alone(ctx, lock):
        time.sleep(seconds if ctx.attempt == 1 else min(seconds, 0.1))
    return count(ctx)


@app.task(lane="external", lock="{lock}", placement="shard", shard="{lock}", **GOOD)
async def locked_nap(ctx: lanes.Context, n: int, lock: str, seconds: float):
    with alone(ctx, lock):
        await asyncio.sleep(seconds)
    return count(ctx)


@app.task(lane="light", placement="shard", shard=lambda n: n % 30, **GOOD)
def sharded(ctx: lanes.Context, n: int):
    return count(ctx)


@app.task(lane="light", placement="least-loaded", **GOOD)
def routed(ctx: lanes.Context, n: int):
    return count(ctx)


@app.task(lane="light", tags="gpu", **GOOD)
def tagged(ctx: lanes.Context, n: int):
    return count(ctx)


@app.task(lane="heavy", **ONCE)
def once(ctx: lanes.Context, n: int, seconds: float):
    note("began", ctx.job_id)
    time.sleep(seconds)
    return count(ctx)


@app.task(lane="external", **ONCE)
async def export_once(ctx: lanes.Context, n: int):
    note("began", ctx.job_id)
    await post(ctx)
    return count(ctx)


@app.task(lane="heavy", **GOOD)
def relay(ctx: lanes.Context, n: int, gate: str, opens: bool):
    time.sleep(0.05)
    if opens:
        (FOLDER / gate).touch()
    elif not (FOLDER / gate).exists():
        raise lanes.Snooze(0.01)
    return count(ctx)


@app.task(lane="light", **GOOD)
def awkward(ctx: lanes.Context, n: int, loose: dict, price: Decimal, at: datetime):
    row = {"job_id": ctx.job_id, "loose": repr(loose["value"]), "price": price, "at": at}
    return [count(ctx), lanes.Upsert("received", row, key="job_id")]


@app.task(lane="light", **GOOD)
def careless(ctx: lanes.Context, n: int, how: str):
    match how:
        case "alarm":
            signal.setitimer(signal.ITIMER_REAL, 0.2)
        case "chdir":
            os.chdir("/")
        case "close stdout":
            sys.stdout.close()
        case "tell secrets":
            tell_secrets()
    return count(ctx)


@app.task(lane="external", **GOOD)
async def careless_async(ctx: lanes.Context, n: int, how: str):
    match how:
        case "fork":
            forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=[3600])
            forked.start()
            try:
                await asyncio.sleep(0.1)
            finally:
                forked.terminate()
            await asyncio.to_thread(forked.join)
        case "hang threads":
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await asyncio.gather(*(asyncio.to_thread(time.sleep, 3600) for _ in range(40)))
        case "use up descriptors":
            await use_up_descriptors(seconds=3)
        case "tell secrets":
            tell_secrets()
    return count(ctx)


async def use_up_descriptors(seconds):
    taken, until = [], time.monotonic() + seconds
    try:
        while time.monotonic() < until:
            with suppress(OSError):
                while True:
                    taken.append(os.dup(2))
            await asyncio.sleep(0.05)
    finally:
        for descriptor in taken:
            os.close(descriptor)


def secrets():
    """In a form that only their values give away."""
    password = os.environ["LANES_DATABASE_URL"].partition("@")[0].rpartition(":")[2]
    return f"I know {os.environ['LEDGER_TOKEN']} and {password}"


def tell_secrets():
    def fail():
        raise ValueError(secrets())

    print(secrets(), flush=True)
    logging.getLogger("app").warning("%s", secrets())
    thread = threading.Thread(target=fail, name="telltale")
    thread.start()
    thread.join()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    __repr__ = __str__


@app.task(lane="light", timeout="1s", **BAD)
def bad(ctx: lanes.Context, n: int, how: str):
    match how:
        case "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "os._exit":
            os._exit(3)
        case "sys.exit":
            sys.exit(4)
        case "unprintable":
            raise Unprintable
        case "unstorable error":
            raise ValueError("NUL \0 and half a pair \ud800")
        case "secret in error":
            raise ValueError(secrets())
        case "hang":
            time.sleep(3600)
        case "constraint":
            return [count(ctx), lanes.Sql("update accounts set n = -1 where id = 0")]
        case "wrong type":
            return [count(ctx), lanes.Upsert("accounts", {"id": 0, "n": "many"}, key="id")]
        case "NUL write":
            return [count(ctx), lanes.Sql("select $1::text", "\0")]
        case "NUL result":
            return {"text": "\0"}
        case "NaN result":
            return {"number": float("nan")}
    return count(ctx)


def stall(seconds):
    note("stalls", json.dumps([LIFE, time.monotonic(), time.monotonic() + seconds]))
    time.sleep(seconds)


@app.task(lane="external", **GOOD)
async def block_loop(ctx: lanes.Context, n: int, seconds: float):
    stall(seconds)
    return count(ctx)


@app.task(lane="external", key="{n}", attempts=1)
async def end_node(n: int, stuck: bool):
    note("doomed", os.getpid())
    if stuck:
        stall(3600)
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(lane="heavy", key="{n}", attempts=1)
def end_supervisor(n: int):
    supervisor = psutil.Process().parent()
    # An orphan's parent is not the soak's to kill.
    with suppress(psutil.Error):
        if supervisor.environ().get("CHAOS_LIFE") == LIFE:
            note("doomed", supervisor.pid)
            supervisor.kill()
    time.sleep(3600)


# Each job of a graph reads its upstream jobs' rows of `cells`, and writes its own. See graph_shapes.py for a `step`.
CELL = {"key": "{name}", "backoff": QUICK, "attempts": 10}
ON_PURPOSE = "It fails on purpose."
_READ_CELLS = """
    select date_part('epoch', now()), array(select (name, generation, value) from cells where name = any($1))
"""
# The advisory lock shows whose commit is under way.
_WRITE_CELL = """
    insert into cells select $1, $2, $3, $4 from pg_advisory_xact_lock_shared($5)
    on conflict (name) do update set generation = $2, value = $3, inputs = $4
"""


def checksum(*values):
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def inputs_of(step):
    return [name for chain in step["upstream"] for name in chain] + [step["parent"]] * bool(step["parent"])


def fill_cell(ctx, step, now, rows):
    generations = {name: generation for name, generation, _ in rows}
    note("starts", json.dumps([ctx.key, ctx.generation, ctx.attempt, now, generations]))
    if step["fails"] and ctx.attempt == 1 and not (FOLDER / "mended").exists():
        raise (lanes.Fail if step["fails"] == "for good" else ValueError)(ON_PURPOSE)
    inputs = {name: value for name, _, value in rows}
    value = checksum(ctx.key, ctx.generation, inputs)
    writes = [count(ctx), lanes.Sql(_WRITE_CELL, ctx.key, ctx.generation, value, inputs, checksum(LIFE))]
    if join := step["join"]:
        parts = map(bare_job, step["parts"])
        writes.append(lanes.Split(parts, then=bare_job(join), allow_failed=join["allow_failed"]))
    return writes + graph_jobs(step["follow_ups"])


def read_cells(step):
    async def read():
        url = tomllib.loads((FOLDER / "lanes.toml").read_text())["database"]["url"]
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetchrow(_READ_CELLS, inputs_of(step))
        finally:
            await connection.close()

    try:
        return asyncio.run(read())
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError):
        raise lanes.Snooze(0.2) from None


@app.task(lane="light", **CELL)
def cell(ctx: lanes.Context, name: str, step: dict):
    found = read_cells(step)
    time.sleep(step["seconds"])
    return fill_cell(ctx, step, *found)


@app.task(lane="heavy", lock=lambda name: f"cells {checksum(name) % 3}", **CELL)
def locked_cell(ctx: lanes.Context, name: str, step: dict):
    with alone(ctx, f"cells {checksum(name) % 3}"):
        return cell(ctx, name, step)


@app.task(lane="external", **CELL)
async def async_cell(ctx: lanes.Context, name: str, step: dict):
    found = await ctx.db.fetchrow(_READ_CELLS, inputs_of(step))
    await asyncio.sleep(step["seconds"])
    return fill_cell(ctx, step, *found)


def _declared(step):
    return upstream_jobs(step, {other["name"]: bare_job(other) for other in step["brings"]})


@app.task(lane="external", after=_declared, **CELL)
async def declared_cell(ctx: lanes.Context, name: str, step: dict):
    return await async_cell(ctx, name, step)


CELL_TASKS = {task.name: task for task in (cell, locked_cell, async_cell, declared_cell)}


def task_of(name):
    return CELL_TASKS[name.split()[0]]


def bare_job(step):
    return task_of(step["name"]).job(step["name"], step).options(priority=step["priority"])


def upstream_jobs(step, known):
    return [known.get(name) or task_of(name).ref(name=name) for name, *_ in step["upstream"]]


def named_upstream(step, known):
    """What the producer has to name, since the task does not."""
    return [] if task_of(step["name"]).after else upstream_jobs(step, known)


def latest_of(step):
    return step["at_latest"] and datetime.fromtimestamp(step["at_latest"], UTC)


def graph_jobs(steps):
    """Each names those before it as jobs, and all others with refs."""
    known = {}
    for step in steps:
        job = bare_job(step)
        if step["upstream"]:
            options = {"allow_failed": step["allow_failed"], "at_latest": latest_of(step)}
            job = job.after(*named_upstream(step, known), **options)
        known[step["name"]] = job
    return list(known.values())
