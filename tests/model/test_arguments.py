import enum
import math
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest

import lanes
from lanes.model.errors import ConfigError, InvalidJob

DAY = date(2030, 1, 2)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass(frozen=True)
class Line:
    day: date
    price: Decimal


@dataclass
class Tree:
    branches: "list[Tree]"


def taking(hint):
    def sample(value): ...

    sample.__annotations__ = {"value": hint}
    return lanes.App().task(lane="light", key=None)(sample)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Decimal, Decimal("0.10")),
        (UUID, UUID(int=7)),
        (timedelta, timedelta(hours=30)),
        (bytes, b"\0\xff"),
        (int, 10**30),
        (tuple[int, date], (1, DAY)),
        (list[Line], [Line(DAY, Decimal(1))]),
        (dict[int, Decimal], {2: Decimal(1), 1: Decimal(2)}),
        (dict[date, set[Colour]], {DAY: {Colour.RED, Colour.BLUE}}),
        (set[Line], {Line(DAY, Decimal(1)), Line(DAY, Decimal(2))}),
        (Tree, Tree([Tree([])])),
        (Any, {"a": [1, None, "b"]}),
    ],
)
def test_the_task_gets_what_was_given(hint, value):
    task = taking(hint)
    assert task.signature.load(bytes(task.job(value).args)) == {"value": value}


def test_text_is_converted_and_equal_arguments_are_stored_alike():
    assert taking(date).job("2030-01-02").args == taking(date).job(DAY).args
    task = taking(set[int | None])
    assert task.job([8, None, 0]).args == task.job([0, 8, None]).args


@pytest.mark.parametrize(
    ("hint", "value", "said"),
    [
        (int, "7", "value: Expected `int`"),
        (int, True, "Expected `int`"),
        (str, b"abc", "not bytes"),
        (float, math.nan, "NaN"),
        (str, "a\0", "NUL"),
        (str, "\ud800", "surrogate"),
        pytest.param(str, "x" * 2**20, "over the limit of 1 MiB", id="large"),
        (Any, nested(70), "deeper than 64"),
        (Any, object(), "not JSON"),
        (Any, [DAY], "holds a date"),
        (dict, {1: 2}, "a key of type int"),
        (dict[str, Any] | None, {"price": Decimal(1)}, "holds a Decimal"),
    ],
)
def test_what_would_be_changed_or_lost_is_refused(hint, value, said):
    with pytest.raises(InvalidJob, match=said):
        taking(hint).job(value)


@pytest.mark.parametrize("size", [Decimal("NaN"), Decimal("Infinity"), Decimal(10**400)])
def test_a_size_that_is_no_finite_number_is_refused(size):
    @lanes.App().task(lane="light", key=None, size="amount")
    def book(amount: Decimal): ...

    with pytest.raises(InvalidJob, match="size"):
        book.job(size)


def test_binding():
    @lanes.App().task(lane="light", key="{doc}", size="pages")
    def render(ctx: lanes.Context, doc: int, *, pages: int = 3): ...

    assert (render.job(7).arguments, render.job(7).size) == ({"doc": 7, "pages": 3}, 3)
    assert render.signature.load('{"doc": 7}') == {"doc": 7, "pages": 3}
    for call, said in (
        (lambda: render.job(), "needs doc"),
        (lambda: render.job(1, 2), "too many"),
        (lambda: render.job(1, doc=1), "too many"),
        (lambda: render.job(1, page=1), "Did you mean pages"),
        (lambda: render.job(1, pages=-1), "size must be"),
    ):
        with pytest.raises(InvalidJob, match=said):
            call()


@pytest.mark.parametrize("hint", [Path, list[Path], lanes.Context | None, "Missing", "math.missing"])
def test_a_type_that_cannot_be_stored_is_refused_at_definition(hint):
    with pytest.raises(ConfigError, match="cannot be"):
        taking(hint)


def test_mistakes_in_a_definition():
    def plain(doc: int): ...
    def bare(ctx, doc: int): ...
    def starred(*docs: int): ...

    app = lanes.App()
    app.task(lane="light", key=None, name="taken")(plain)
    for define, said in (
        (lambda: app.task(plain), "needs a lane"),
        (lambda: app.task(lane="light")(plain), "needs a key"),
        (lambda: app.task(lane="light", key=None)(bare), "ctx: lanes.Context"),
        (lambda: app.task(lane="light", key=None)(starred), "stored by name"),
        (lambda: app.task(lane="light", key=None, name="taken")(plain), "Two tasks"),
        (lambda: app.task(lane="light", key=None, atempts=2)(plain), "Did you mean attempts"),
        (lambda: app.task(lane="light", key=None, timeout="soon")(plain), "not a duration"),
    ):
        with pytest.raises(ConfigError, match=said):
            define()
