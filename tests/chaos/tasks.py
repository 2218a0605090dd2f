"""The app that the soak's nodes run. Each job that succeeds adds one to its own row of `tally`."""

import asyncio
import ctypes
import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import lanes
from lanes.execution.claiming import claimer

app = lanes.App()
QUICK = lanes.Backoff(first="100ms", factor=2, most="1s")
GOOD = {"key": "{n}", "backoff": QUICK}
BAD = {**GOOD, "attempts": 2}
ONCE = {"key": "{n}", "at_most_once": True}
LIFE = os.environ.get("CHAOS_LIFE")
# The soak's jobs seldom come in hundreds, so some nodes reserve even a single one.
if "CHAOS_RESERVE" in os.environ:
    claimer.LEAST_RESERVED = 1
_INCREMENT = """
    insert into tally values ($1, $2, $3, 1) on conflict (job_id, generation) do update set n = tally.n + 1
"""


def count(ctx, version=1):
    return lanes.Sql(_INCREMENT, ctx.job_id, ctx.generation, version)


def note(file, value):
    with Path(__file__).with_name(file).open("a") as notes:
        notes.write(f"{value}\n")


@app.task(lane="light", **GOOD)
def tiny(ctx: lanes.Context, n: int, seconds: float = 0):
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


@app.task(lane="external", attempts=100, **GOOD)
async def export(ctx: lanes.Context, n: int):
    await ctx.partner("ledger").post("/entries", json={"job": ctx.job_id, "life": LIFE})
    return count(ctx)


@contextmanager
def alone(ctx, lock):
    """The kernel's own lock, which ends with the process, tells whether two jobs overlap."""
    with Path(__file__).with_name(f"lock {lock}").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            note("overlaps", json.dumps([lock, time.monotonic(), LIFE, file.read()]))
        else:
            file.truncate(0)
            file.write(LIFE)
            file.flush()
        note("locked", ctx.job_id)
        yield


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
    await ctx.partner("ledger").post("/entries", json={"job": ctx.job_id, "life": LIFE})
    return count(ctx)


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
