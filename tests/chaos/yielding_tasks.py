"""The soak's app with its yielding tasks. Each step adds one to its own row of `steps`."""

import asyncio
import time

from tasks import CALLER, GOOD, ON_PURPOSE, app, child, count, post

import lanes

_INCREMENT = "insert into steps values ($1, $2, 1) on conflict (job_id, step) do update set n = steps.n + 1"


def step_of(ctx, n, step, plan):
    """A mishap comes between the increment and its checkpoint."""
    yield lanes.Sql(_INCREMENT, ctx.job_id, step)
    if step == plan["follow_up_at"]:
        yield child.job(n=n)
    if step == plan["mishap_at"]:
        if plan["mishap"] == "fails":
            raise lanes.Fail(ON_PURPOSE)
        if plan["mishap"] == "raises" and ctx.attempt == 1:
            raise ValueError(ON_PURPOSE)
    if (step + 1) % plan["stride"] == 0:
        yield lanes.Checkpoint(step + 1)


@app.task(lane="heavy", **GOOD)
def stepping(ctx: lanes.Context, n: int, plan: dict):
    for step in range(ctx.checkpoint or 0, plan["steps"]):
        time.sleep(plan["pace"])
        yield from step_of(ctx, n, step, plan)
    return count(ctx)


@app.task(lane="external", **GOOD)
async def stepping_async(ctx: lanes.Context, n: int, plan: dict):
    for step in range(ctx.checkpoint or 0, plan["steps"]):
        await asyncio.sleep(plan["pace"])
        for item in step_of(ctx, n, step, plan):
            yield item
    yield count(ctx)


@app.task(lane="external", **CALLER)
async def stepping_export(ctx: lanes.Context, n: int, plan: dict):
    for step in range(ctx.checkpoint or 0, plan["steps"]):
        await asyncio.sleep(plan["pace"])
        await post(ctx, 0 if plan["alike"] else step)
        for item in step_of(ctx, n, step, plan):
            yield item
    yield count(ctx)
