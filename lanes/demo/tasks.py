"""The demo's app, with one task for each lane."""

import uuid

import lanes
from lanes.demo.documents import add_up

app = lanes.App()


@app.task(lane="heavy", key="{doc}", size="pages", backoff="200ms")
def recalculate(ctx: lanes.Context, doc: int, pages: int, flaky: bool = False) -> list[lanes.Upsert]:
    cents, checksum = add_up(doc, pages)
    if flaky and ctx.attempt == 1:
        raise ConnectionError("The demo breaks this job's first attempt.")
    return _record(doc, cents, checksum)


@app.task(lane="light", key="{doc}", size="pages")
def short(doc: int, pages: int) -> list[lanes.Upsert]:
    return _record(doc, *add_up(doc, pages))


@app.task(lane="external", key="{doc}", backoff="200ms")
async def export(ctx: lanes.Context, doc: int, pages: int) -> list[lanes.Upsert]:
    cents, checksum = await ctx.compute(add_up, doc, pages)
    await ctx.partner("ledger").post("/invoices", json={"doc": doc, "cents": cents})
    return _record(doc, cents, checksum)


def _record(doc: int, cents: int, checksum: str) -> list[lanes.Upsert]:
    return [
        lanes.Upsert("totals", {"doc": doc, "cents": cents, "checksum": checksum}, key="doc"),
        # A second upsert of the total would leave no trace. This id is new on each attempt, so it does.
        lanes.Upsert("effects", {"id": uuid.uuid4(), "doc": doc}, key="id"),
    ]
