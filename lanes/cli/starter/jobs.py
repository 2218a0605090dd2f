"""One task for each lane in lanes.toml. Replace them with your own."""

import asyncio
import math

import lanes

app = lanes.App()


# The key names the operation: enqueued twice, it runs once. The larger size starts first.
@app.task(lane="heavy", key="{below}", size="below")
def count_primes(below: int) -> int:
    """What a task returns is kept as its result. To change your tables, return a lanes.Upsert."""
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, below))


# This key is new each night. Run `lanes enqueue nightly` from cron: however often, it runs once a night.
@app.task(lane="light", key="all", once_per="window")
def nightly(ctx: lanes.Context) -> list[lanes.Job]:
    """Jobs that a task returns are enqueued in the transaction that marks it done."""
    return [notify.job(message=f"The night of {ctx.night} has begun.")]


@app.task(lane="external", key="{message}")
async def notify(ctx: lanes.Context, message: str) -> None:
    """To call a real service, add a partner to lanes.toml and use ctx.partner(name).post(...)."""
    await asyncio.sleep(0.1)
    ctx.log.info(message)
