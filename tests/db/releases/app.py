"""The project whose jobs are in the dumps. Until the gate `upgraded` opens, its jobs fail or hang as they are named."""

TASKS = """
    def upgraded():
        return os.path.exists("gate-upgraded")

    def effect(ctx, n):
        return lanes.Sql("insert into effects values ($1, $2, $3)", ctx.job_id, ctx.generation, n)

    async def act(ctx, how, n):
        if how == "hang":
            await hold_async("upgraded")
        elif how == "fail" and not upgraded():
            raise lanes.Fail("no")
        elif how == "error" and not upgraded() or how == "flaky" and ctx.attempt == 1:
            raise OSError("later")
        elif how == "snooze" and not upgraded():
            raise lanes.Snooze("5h")
        return effect(ctx, n)

    def define(name, lane="external", **options):
        @app.task(name=name, lane=lane, key="{n}", **options)
        async def task(ctx: lanes.Context, n: int, how: str = "work", version: int = 1):
            return await act(ctx, how, version)
        return task

    define("plain", backoff=lanes.Backoff(first="5h", most="5h"))
    define("hasty", backoff=0.01, attempts=3)
    define("pay", at_most_once=True)
    define("suspect")
    define("paused")
    define("day")
    define("locked", lock=lambda n: str(n // 10))
    define("placed", lane="placing", placement="shard")
    define("sampled", lane="sampling")
    define("tiny", lane="small")
    part = define("part")

    @app.task(lane="external", key="{n}")
    async def answer(n: int):
        return {"n": n, "text": "é"}

    @app.task(lane="external", key="{n}")
    async def split(n: int, how: str):
        return lanes.Split([part.job(n), part.job(n + 1, how)], then=join.job(n))

    @app.task(lane="external", key="{n}")
    async def join(ctx: lanes.Context, n: int):
        return [part.state for part in ctx.parts]

    @app.task(lane="heavy", key="{n}", memory="100MB")
    def hungry(ctx: lanes.Context, n: int):
        held = b"x" * 200_000_000 if ctx.attempt == 1 else None
        hold("upgraded")
        return effect(ctx, n)

    @app.task(lane="external", key="k", backoff=lanes.Backoff(first="5h", most="5h"))
    async def export(ctx: lanes.Context):
        ledger = ctx.partner("ledger")
        await ledger.post("/invoices", json={"retry": ctx.attempt > 1})
        for line in "abb":
            await ledger.post("/lines", json=line)
        await ledger.post("/notes", params={"to": 1}, json="x")
        await ledger.post("/notes", params={"to": 2}, json="x")
        await ledger.post("/payments", params={"account": 1}, json=ctx.attempt, call="pay")
        await ledger.put("/status", json="sent")
        await ledger.get("/status")
        return await act(ctx, "error", 1)
"""
EFFECTS = "create table effects (job_id bigint, generation integer, version integer)"
_SLOTS = {"external": 30, "placing": 1, "sampling": 1, "small": 2}


def write_app(project, ledger_url, more=""):
    lanes = {name: {"kind": "async", "slots": slots} for name, slots in _SLOTS.items()}
    project.write(
        TASKS + more,
        lanes | {"heavy": {"kind": "process", "workers": 1}},
        node={"name": "first", "lease": "2s", "placement_wait": "1h"},
        partners={"ledger": {"url": ledger_url}},
    )
