"""What `lanes rerun` runs, and in which order, one job at a time."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

import lanes
from lanes.db.connect import connected
from lanes.operations import rerun as rerunning
from lanes.operations.retry import retry
from lanes.operations.selection import Selection
from lanes.operations.waive import waive
from lanes.queue import pruning
from lanes.testing import AsyncSandbox

app = lanes.App()
OPENED, ONE_DAY = date(2030, 1, 1), timedelta(days=1)
# What has run, and what the tasks find in the world outside.
ran, world = [], {}


def note(ctx):
    ran.append(name := f"{ctx.task} {ctx.key}")
    if name in world["broken"]:
        raise lanes.Fail("broken")


@app.task(lane="any", key="{day}")
async def feed(ctx: lanes.Context, day: date):
    note(ctx)
    return world["price"]


@app.task(
    lane="any",
    key="{store}:{day}",
    after=lambda store, day: (
        [feed.job(day)] + [recalculate.ref(store=store, day=day - ONE_DAY)] * (day > OPENED)
    ),
)
async def recalculate(ctx: lanes.Context, store: int, day: date):
    note(ctx)
    return sum(ctx.results)


@app.task(lane="any", key="{name}")
async def total(ctx: lanes.Context, name: str):
    note(ctx)
    return sum(ctx.results)


@app.task(lane="any", key="{name}", at_most_once=True)
async def send(ctx: lanes.Context, name: str, price: int = 0):
    note(ctx)
    return [price, *ctx.results]


@app.task(lane="any", key="{tick}")
async def tonight(ctx: lanes.Context, tick: date):
    note(ctx)
    regions = [
        total.job(f"{region}:{tick}").after(*(recalculate.job(store, tick) for store in stores))
        for region, stores in world["regions"].items()
    ]
    return total.job(f"all:{tick}").after(*regions, allow_failed=True, at_latest=world["at_latest"])


@app.task(lane="any", key="{name}")
async def part(ctx: lanes.Context, name: str, price: int):
    note(ctx)
    if len(name) == 3:
        return price
    parts = [part.job(f"{name}{n}", world["price"]) for n in range(world["parts"])]
    return lanes.Split(parts, then=total.job(name))


@app.task(lane="any", key="{name}")
async def mailing(ctx: lanes.Context, name: str):
    note(ctx)
    parts = [part.job(f"{name}.{n}", world["price"]) for n in range(world["parts"])]
    return lanes.Split(parts, then=send.job(name, world["price"]))


@app.task(lane="any", key="{n}")
async def ring(ctx: lanes.Context, n: int):
    note(ctx)
    return [ring.job((n + 1) % 3), ring.job(n)]


class Queue:
    def __init__(self, box, connection):
        self.box, self.connection, self.run = box, connection, box.run

    async def start(self, only=False, **selection):
        shown = await rerunning.preview(self.connection, Selection(**selection), only)
        self.report = await rerunning.rerun(self.connection, shown)
        return shown

    async def drain(self):
        """Returns what ran, each of which must have run once, and after its upstream jobs and its parents."""
        ran.clear()
        await self.box.drain()
        assert set(Counter(ran).values()) <= {1}, ran
        for first, second in await self.connection.fetch(
            """select u.task || ' ' || u.key, d.task || ' ' || d.key
               from (select lanes.final_job(upstream), downstream from lanes.edges where kind <> 'rerun'
                     union select parent, child from lanes.children) link (up, down)
               join lanes.jobs u on u.id = up join lanes.jobs d on d.id = down where u.task <> 'ring'"""
        ):
            assert first not in ran or second not in ran or ran.index(first) < ran.index(second), ran
        return set(ran)

    async def column(self, name, where="true"):
        rows = await self.box.rows(
            f"select task || ' ' || key as name, {name} as value from lanes.jobs where {where}"
        )
        return {row["name"]: row["value"] for row in rows}

    async def stale(self):
        return set(await self.column("1", "id in (select lanes.stale_jobs())"))


@pytest.fixture
async def queue():
    soon = datetime.now(UTC) + timedelta(hours=1)
    world.update(price=1, parts=2, regions={"north": [1, 2], "south": [3]}, broken=set(), at_latest=soon)
    async with AsyncSandbox(app) as box, connected(box.url, "test") as connection:
        yield Queue(box, connection)


@pytest.fixture
async def nights(queue):
    for day in range(3):
        await queue.run(tonight.job(OPENED + day * ONE_DAY))
    return queue


async def test_a_rerun_goes_downstream_through_later_nights_and_never_upstream(nights):
    kept = await nights.column("night::text || args::text")
    shown = await nights.start(tasks=["recalculate"], key="1:2030-01-02")
    assert [task[:2] for task in shown.tasks] == [("recalculate", 2), ("total", 4)]
    assert await nights.column("1", "at_latest is not null") == {"total all:2030-01-01": 1}
    names = ("recalculate 1", "total north", "total all")
    assert await nights.drain() == {f"{name}:2030-01-0{day}" for name in names for day in (2, 3)}
    assert await nights.column("night::text || args::text") == kept and not await nights.stale()

    world["price"] = 10
    await nights.start(tasks=["feed"], args=[("day", "2030-01-01")])
    assert len(await nights.drain()) == 1 + 3 * 6
    assert (await nights.column("result"))["total all:2030-01-03"] == 3 * 12


@pytest.mark.parametrize("named", [{"tasks": ["tonight"]}, {"tasks": ["tonight", "feed"]}, {}])
async def test_children_wait_for_their_parents_in_every_night(nights, named):
    world.update(at_latest=datetime.now(UTC), regions={"north": [1], "south": [2, 3], "west": []})
    await nights.start(**named)
    assert len(await nights.drain()) == 3 * (8 + (named != {"tasks": ["tonight"]}))
    results = await nights.column("result")
    assert [results[f"total {name}:2030-01-03"] for name in ("north", "south", "all")] == [3, 6, 9]
    assert set((await nights.column("generation", "task <> 'feed' and key !~ 'west'")).values()) == {2}
    assert not await nights.stale()


async def test_nested_splits_run_only_the_parts_that_are_returned_again(queue):
    await queue.run(total.job("last").after(part.job("a", 1)))
    await queue.run(total.job("aside").after(part.ref(name="a00")))
    world.update(price=5, parts=1)
    await queue.start(tasks=["part"], key="a")
    assert await queue.drain() == {
        "part a",
        "part a0",
        "part a00",
        "total a0",
        "total a",
        "total last",
        "total aside",
    }
    assert await queue.column("result", "key in ('last', 'aside')") == {"total last": 5, "total aside": 5}
    assert (await queue.start(tasks=["part"], key="a")).jobs == 7
    await queue.drain()

    await queue.start(key="a00")
    assert await queue.drain() == {"part a00", "total a0", "total a", "total last", "total aside"}
    assert not await queue.stale()


async def test_a_second_rerun_waits_for_what_the_first_has_yet_to_return(queue):
    await queue.run(total.job("last").after(part.job("a", 1)))
    world["price"] = 5
    await queue.start(tasks=["part"], key="a")
    await queue.start(key="a11")
    assert len(await queue.drain()) == 11
    assert (await queue.column("result"))["total last"] == 20 and not await queue.stale()


async def test_a_failed_parent_blocks_what_waits_for_its_children(queue):
    await queue.run(part.job("a", 1))
    await queue.run(total.job("aside").after(part.ref(name="a00")))
    world["broken"] = {"part a0"}
    await queue.start(tasks=["part"], key="a")
    assert "total aside" not in await queue.drain()
    world["broken"] = set()
    await queue.start(states=["failed"])
    assert await queue.drain() == {"part a0", "part a00", "part a01", "total a0", "total a", "total aside"}


@pytest.mark.parametrize("only", [False, True])
async def test_what_is_spared_becomes_stale_and_keeps_what_its_parent_gave_it(queue, only):
    await queue.run(mailing.job("m"))
    world.update(price=5, parts=3)
    shown = await queue.start(only, tasks=["mailing"])
    assert [(job.task, job.reason) for job in shown.spared] == [("send", "at-most-once")] * (not only)
    left = {"part m.0", "part m.1"} if only else set()
    assert await queue.drain() == {"mailing m", "part m.0", "part m.1", "part m.2"} - left
    assert await queue.stale() == {"send m"} | left and queue.report.stale == 1 + len(left)

    await queue.start(stale=True)
    assert await queue.drain() == left
    await queue.start(stale=True, tasks=["send"])
    assert await queue.drain() == {"send m"}
    assert (await queue.column("result"))["send m"] == [5, 5, 5, 5] and not await queue.stale()


async def test_a_rerun_stops_at_a_pruned_job(queue):
    await queue.run(total.job("c").after(total.job("b").after(total.job("a").after())))
    await queue.connection.execute("select lanes.prune(array(select id from lanes.jobs where key = 'b'))")
    shown = await queue.start(key="a")
    assert [(job.key, job.reason) for job in shown.spared] == [("b", "pruned")]
    assert await queue.drain() == {"total a"} and await queue.stale() == {"total b", "total c"}
    assert await pruning.prune(queue.connection, 0) == 2
    assert (await queue.start(key="a")).jobs == 0


async def test_follow_ups_in_a_circle_each_run_once(queue):
    await queue.run(ring.job(0))
    await queue.start(key="1")
    assert await queue.drain() == {"ring 0", "ring 1", "ring 2"}


async def test_a_waived_job_goes_on_and_is_stale_after_the_late_result(queue):
    world["broken"] = {"feed 2030-01-01"}
    first = total.job("a").after(feed.job(OPENED), total.ref(name="late"))
    last = await queue.run(total.job("b").after(first))
    report = await waive(queue.connection, Selection(ids=[last.id]))
    assert not report.changed and "blocked further up" in report.skipped[last.id]
    assert "waits directly" in (await waive(queue.connection, Selection(key="b"))).remark
    assert (await waive(queue.connection, Selection(tasks=["total"]))).changed.total() == 1
    assert await queue.drain() == {"total a", "total b"} and not await queue.stale()

    world["broken"] = set()
    assert (await retry(queue.connection, Selection())).remark.startswith("2 jobs will be stale")
    await queue.drain()
    assert await queue.stale() == {"total a", "total b"}
    await queue.start(stale=True)
    assert await queue.drain() == {"total a", "total b"} and not await queue.stale()
    await queue.run(total.job("late").after())
    assert await queue.stale() == {"total a", "total b"}
