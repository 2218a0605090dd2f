"""Equal arguments are a duplicate however they are spelt, and only equal ones."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
import pytest

import lanes
from lanes.backfill import records
from lanes.queue import tasks as task_table
from lanes.queue.enqueue import enqueue_batch
from lanes.testing import AsyncSandbox
from tests.support.jobs import finish

NOON = datetime(2030, 6, 1, 12, tzinfo=UTC)
IN_BERLIN = NOON.astimezone(timezone(timedelta(hours=2)))
IN_CHICAGO = NOON.astimezone(timezone(timedelta(hours=-5)))
LONG, SHORT = Decimal("17.50"), Decimal("17.5")


@dataclass
class Line:
    code: str
    price: Decimal
    notes: list[str] = field(default_factory=list)


@dataclass
class Tree:
    price: Decimal
    branches: "list[Tree]"


class Pair(NamedTuple):
    code: str
    price: Decimal = SHORT


class Cash(msgspec.Struct, tag=True):
    value: Decimal


class Voucher(msgspec.Struct, tag=True):
    value: str


# The annotation, two equal values, and one that differs.
CASES = [
    (Decimal, LONG, SHORT, Decimal("17.51")),
    (Decimal, Decimal("100"), Decimal("1E+2"), Decimal(1)),
    (Decimal | None, Decimal("0.00"), Decimal("-0"), None),
    (Decimal | int, Decimal("17.0"), 17, 18),
    (datetime, IN_BERLIN, NOON, NOON.replace(tzinfo=None)),
    (datetime, IN_CHICAGO.replace(microsecond=5), IN_BERLIN.replace(microsecond=5), NOON),
    (time, IN_BERLIN.timetz(), NOON.timetz(), time(12)),
    (str, "17.50", "17.50", "17.5"),
    (str, NOON.isoformat(), NOON.isoformat(), IN_BERLIN.isoformat()),
    (Any, 1, 1.0, "1"),
    (dict, {"a": [1.0, 2], "b": "1.0"}, {"b": "1.0", "a": [1, 2.0]}, {"a": [1.0, 2], "b": "1"}),
    (float, -0.0, 0.0, 1e-300),
    (Any, 1e20, 10**20, 10**20 + 1),
    (Line, Line("1.0", LONG), Line("1.0", SHORT), Line("1", LONG)),
    (Tree, Tree(LONG, [Tree(LONG, [])]), Tree(SHORT, [Tree(SHORT, [])]), Tree(LONG, [])),
    (tuple[str, Decimal], ("1.0", LONG), ("1.0", SHORT), ("1", LONG)),
    (list[Decimal], [LONG, Decimal(1)], [SHORT, Decimal(1)], [Decimal(1), LONG]),
    (set[datetime], {IN_BERLIN, NOON + timedelta(hours=1)}, {NOON, IN_CHICAGO + timedelta(hours=1)}, {NOON}),
    (dict[Decimal, datetime], {LONG: NOON}, {SHORT: IN_BERLIN}, {Decimal(1): NOON}),
    (Cash | Voucher, Cash(LONG), Cash(SHORT), Voucher("17.50")),
    (Cash | Voucher, Voucher("17.50"), Voucher("17.50"), Voucher("17.5")),
]
# As another language might write it, and the equal value.
FROM_SQL = [
    (Decimal, "17.50", SHORT),
    (datetime, '"2030-06-01 14:00:00.000+02:00"', NOON),
    (timedelta, '"PT1H30M"', timedelta(minutes=90)),
    (UUID, '"0000000000000000000000000000000A"', UUID(int=10)),
    (set[str], '["b", "a", "b"]', {"a", "b"}),
    (Line, '{"code": "a", "price": 17.5}', Line("a", LONG)),
    (Pair, '["a"]', Pair("a", LONG)),
]


def taking(hint, name="sample", app=None):
    def sample(n, value): ...

    sample.__annotations__ = {"n": int, "value": hint}
    return (app or lanes.App()).task(lane="light", key="{n}", name=name)(sample)


async def outcome(db, job):
    (answer,) = await enqueue_batch(db, [job], report_new=True)
    ((foreseen, _),) = await records.foresee(db, [job])
    assert answer.outcome == "new" or foreseen == f"{answer.outcome}s"
    return answer.outcome


async def prune(db, hashed="lanes.pruned_hash(task, args)"):
    await db.execute(f"""
        create temp table hashes on commit drop as select id, {hashed} as hash from lanes.operations;
        select lanes.cancel(array(select id from hashes));
        select lanes.prune(array(select id from hashes));
        update lanes.operations o set args_hash = hash from hashes h where h.id = o.id
    """)


@pytest.mark.parametrize("pruned", [False, True])
async def test_equal_values_are_duplicates_and_others_conflicts(db, pruned):
    app = lanes.App()
    tasks = [taking(case[0], f"t{n}", app) for n, case in enumerate(CASES)]
    await task_table.publish(db, app)
    for task, (_, first, second, _) in zip(tasks, CASES, strict=True):
        await enqueue_batch(db, [task.job(1, first), task.job(2, second)])
    if pruned:
        await prune(db)
    for task, (hint, first, second, other) in zip(tasks, CASES, strict=True):
        jobs = task.job(1, second), task.job(2, first), task.job(1, other)
        assert [await outcome(db, job) for job in jobs] == ["duplicate", "duplicate", "conflict"], (
            hint,
            first,
        )


async def test_sql_and_python_agree_once_the_signature_is_published(db):
    app = lanes.App()
    tasks = [taking(case[0], f"t{n}", app) for n, case in enumerate(FROM_SQL)]
    await task_table.publish(db, app)
    for task, (hint, text, value) in zip(tasks, FROM_SQL, strict=True):

        async def from_sql(n, text=text, task=task):
            args = f'{{"n": {n}, "value": {text}}}'
            return await db.fetchval("select outcome from lanes.enqueue($1, $2, $3)", task.name, str(n), args)

        got = [await from_sql(1), await outcome(db, task.job(1, value))]
        got += [
            await outcome(db, task.job(2, value)),
            await from_sql(2),
            await from_sql(2, '"2030-13-45 25:00"'),
        ]
        assert got == ["new", "duplicate", "new", "duplicate", "conflict"], hint


@pytest.mark.parametrize(
    ("hint", "stored", "equal", "other"),
    [
        (Decimal, '"17.50"', SHORT, Decimal("17.05")),
        (Decimal, '"17.5"', LONG, Decimal(175)),
        (datetime, '"2030-06-01T07:00:00-05:00"', IN_BERLIN, NOON + timedelta(hours=1)),
        (
            tuple[Decimal, datetime],
            '["17.500", "2030-06-01T12:00:00Z"]',
            (LONG, IN_BERLIN),
            (Decimal(1), NOON),
        ),
        (Any, "1.0", 1, True),
        (Any, "1", 1.0, 1.5),
        (Any, "[1e20, -0.0, 1.0, 2]", [1e20, -0.0, 1.0, 2], [1e21, -0.0, 1.0, 2]),
        (str, '"17.50"', "17.50", "17.5"),
        (Line, '{"code": "a", "price": "17.50"}', Line("a", SHORT), Line("a", SHORT, ["x"])),
    ],
)
async def test_a_job_that_an_earlier_release_pruned(db, hint, stored, equal, other):
    await db.execute("select lanes.enqueue('sample', '1', $1)", f'{{"n": 1, "value": {stored}}}')
    await prune(db, "sha256(convert_to(args::text, 'UTF8'))")
    task = taking(hint)
    assert [await outcome(db, task.job(1, value)) for value in (equal, other)] == ["duplicate", "conflict"]


@pytest.mark.parametrize("hashed", [None, "lanes.pruned_hash(task, args)", "lanes.hash_args(args)"])
async def test_a_parameter_that_was_added_with_a_default(db, hashed):
    before, after = lanes.App(), lanes.App()

    @before.task(lane="light", key="{store}", name="close")
    def old(store: int, dry: bool = False): ...

    @after.task(lane="light", key="{store}", name="close")
    def new(store: int, dry: bool = False, currency: str = "EUR", fee: Decimal = LONG): ...

    await task_table.publish(db, before)
    await enqueue_batch(db, [old.job(1), old.job(2, dry=True)])
    if hashed:
        await prune(db, hashed)
    await task_table.publish(db, after)
    jobs = new.job(1), new.job(1, fee=SHORT), new.job(2, dry=True), new.job(2), new.job(1, currency="USD")
    assert [await outcome(db, job) for job in jobs] == ["duplicate"] * 3 + ["conflict"] * 2
    await enqueue_batch(db, [new.job(3), new.job(4, currency="USD")])
    assert [await outcome(db, old.job(store)) for store in (3, 4)] == ["duplicate", "conflict"]
    assert (
        await db.fetchval("select outcome from lanes.enqueue('close', '3', $1)", json.dumps({"store": 3}))
        == "duplicate"
    )


async def test_follow_ups_and_parts_are_duplicates_too():
    app = lanes.App()
    pay, join = taking(Decimal, "pay", app), taking(datetime, "join", app)

    @app.task(lane="light", key="{name}")
    def parent(name: str, amount: Decimal, at: datetime):
        return [
            pay.job(1, amount),
            pay.job(1, SHORT),
            lanes.Split([pay.job(2, amount)], then=join.job(1, at)),
        ]

    async with AsyncSandbox(app) as box:
        await box.run(parent.job("a", LONG, NOON))
        await box.run(parent.job("b", SHORT, IN_BERLIN))
        done = sorted(job.task for job in await box.jobs() if job.state == "done")
        assert done == ["join", "parent", "parent", "pay", "pay"]


def test_a_node_publishes_its_signatures_and_prunes_by_them(project):
    project.write("""
        from decimal import Decimal

        @app.task(lane="external", key="k")
        async def pay(net: Decimal, tax: Decimal): ...
    """)
    job = project.enqueue("pay", args={"net": "17.500", "tax": "3.30"})
    finish(project.url, finished_at="now() - interval '90 days'")
    project.start()
    project.wait_for(lambda: project.job(job).args is None)
    again = "select outcome from lanes.enqueue('pay', 'k', jsonb_build_object('net', 17.5, 'tax', %s::text))"
    assert [project.value(again, [tax]) for tax in ("3.3", "3.4")] == ["duplicate", "conflict"]
