import asyncio
import os
import time

from witness import nap_seconds, note

import lanes

app = lanes.App()


@app.task(lane="external", key="{n}")
async def async_noop(n: int):
    note(n)


@app.task(lane="external", key="{n}")
async def async_upsert(n: int):
    note(n)
    return lanes.Upsert("results", {"id": n, "value": 2 * n}, key=["id"])


@app.task(lane="light", key="{n}")
def noop(n: int):
    note(n)


@app.task(lane="heavy", key="{n}", size="size")
def heavy(n: int, seconds: float, size: int):
    note(n)
    time.sleep(seconds)


@app.task(lane="light", key="{n}")
def light(n: int, seconds: float):
    note(n)
    time.sleep(seconds)


@app.task(lane="external", key="{n}")
async def external(n: int, seconds: float):
    note(n)
    await asyncio.sleep(seconds)


@app.task(lane="external", key="{n}")
async def nap(n: int):
    note(n)
    await asyncio.sleep(nap_seconds(n))


for number in range(int(os.environ.get("BENCH_TASKS", 0))):
    app.task(lane="external", key="{n}", name=f"task_{number}")(async_noop.function)
