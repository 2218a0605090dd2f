import asyncio
import time

from witness import note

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
