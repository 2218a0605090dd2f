"""A value reaches its task, its join and its producer as it was given, or is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypedDict

import msgspec
import pytest

import lanes
from lanes.cli.enqueue import read_arguments
from lanes.model.errors import InvalidJob
from lanes.testing import Sandbox
from tests.model.test_arguments import taking

DAY = date(2030, 1, 2)
FLOATS = [
    1e20,
    -1.5e300,
    1e16,
    1e23,
    -0.0,
    0.0,
    1.0,
    1,
    10**20,
    5e-324,
    0.1 + 0.2,
    "-0.0",
    "[1e20]",
    '"1e20,',
]


@dataclass
class Order:
    extra: dict = field(compare=False)
    price: Decimal = Decimal(0)


@dataclass
class RushOrder(Order):
    hours: int = 1


@dataclass
class InCents:
    amount: int

    def __post_init__(self):
        self.amount *= 100


class Named(NamedTuple):
    extra: Any


class Typed(TypedDict):
    extra: list


class Tight(msgspec.Struct, tag=True, rename="camel"):
    due_on: date


class Loose(msgspec.Struct, tag=True, rename="camel"):
    due_on: Any


@pytest.mark.parametrize(
    ("hint", "value", "said"),
    [
        (Order, Order({"due": DAY}), "holds a date"),
        (list[Order] | None, [Order({"a": [{"b": Decimal(1)}]})], "holds a Decimal"),
        (Mapping[str, Any], {"due": DAY}, "holds a date"),
        (dict[int, Any], {1: DAY}, "holds a date"),
        (Sequence[Any], [b"a"], "holds a bytes"),
        (tuple[int, Any], (1, DAY), "holds a date"),
        (int | dict, {"due": DAY}, "holds a date"),
        (set, {DAY}, "holds a date"),
        (set, {(1, 2)}, "set"),
        (Annotated[dict, msgspec.Meta(title="x")], {"due": DAY}, "holds a date"),
        (Named, Named({1}), "holds a set"),
        (Typed, {"extra": [DAY]}, "holds a date"),
        (Tight | Loose, Loose(DAY), "holds a date"),
        (Any, Order({}), "holds a Order"),
        (Any, [Named(1)], "holds a Named"),
        (dict[str, int], {1: 2}, "a key of type int"),
        (Order, RushOrder({}), "'hours', which Order does not have"),
        (Order, {"extra": {}, "prise": 1}, "Did you mean price"),
        (Typed, {"extra": [], "more": 1}, "'more'"),
        (InCents, InCents(1), "__post_init__"),
        (list[str], [b"abc"], "not bytes"),
        (bytes, "abcd", "Encode it"),
        (list[float], [2**53 + 1], "more digits than a float"),
        (datetime, datetime(1900, 1, 1, tzinfo=timezone(timedelta(seconds=1172))), "Convert it to UTC"),
    ],
)
def test_what_would_change_is_refused_at_any_depth(hint, value, said):
    with pytest.raises(InvalidJob, match=said):
        taking(hint).job(value)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Tight | Loose, Tight(DAY)),
        (date | dict, DAY),
        (Order, Order({"a": [1]}, Decimal("0.10"))),
        (float, 3),
    ],
)
def test_what_its_annotation_restores_is_taken(hint, value):
    task = taking(hint)
    assert task.signature.load(bytes(task.job(value).args)) == {"value": value}


@pytest.mark.parametrize(
    ("hint", "text", "said"),
    [
        (dict, '{"sum": 12345678901234567.89}', "more digits than a float"),
        (Any, "1e-400", "more digits than a float"),
        (list[Order], '[{"extra": {}, "prise": 1}]', "Did you mean price"),
    ],
)
def test_json_from_sql_or_a_shell_loses_nothing(hint, text, said):
    task, args = taking(hint), f'{{"value": {text}}}'
    for read in (task.signature.load, lambda args: read_arguments(args, task)):
        with pytest.raises(InvalidJob, match=said):
            read(args)
    assert taking(Any).signature.load('{"value": 0.10000000000000001}') == {"value": 0.1}


def test_floats_keep_their_type_and_sign_through_the_queue():
    app, seen = lanes.App(), []

    @app.task(lane="light", key="{n}")
    def echo(n: int, value):
        return value

    @app.task(lane="light", key="once")
    def gather(ctx: lanes.Context, value: list[int | float | str]):
        seen.extend([value, ctx.results])
        return value

    @app.task(lane="light", key="once")
    def split():
        return lanes.Split([echo.job(n, value) for n, value in enumerate(FLOATS)], then=gather.job(FLOATS))

    with Sandbox(app) as box:
        box.run(split.job())
        with lanes.connect_sync() as queue:
            seen += [queue.result(split.job()), box.jobs()[-1].result]
        assert repr(seen) == repr([FLOATS] * 4)
        assert box.rows("select result::float8 from lanes.jobs where key = '4'") == [{"result": 0}]
