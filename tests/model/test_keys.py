import itertools
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lanes
from lanes.model.errors import ConfigError, InvalidJob
from lanes.model.keys import key_maker

TEMPLATES = ["{a}:{b}", "{a}::{b}:", "x{a}-x{b}x"]


def task(key, **options):
    @lanes.App().task(lane="light", key=key, **options)
    def pair(a: str, b: str = ""): ...

    return pair


@pytest.mark.parametrize("template", TEMPLATES)
def test_no_two_short_pairs_share_a_key(template):
    texts = [None, *("".join(signs) for n in range(4) for signs in itertools.product(":\\N-", repeat=n))]
    make = key_maker("t", template, "ab")
    assert len({make({"a": a, "b": b}) for a in texts for b in texts}) == len(texts) ** 2


@given(st.text(":\\Nx-", max_size=12), st.sampled_from([":", "::", "-x"]))
def test_moving_the_boundary_between_fields_changes_the_key(text, between):
    make = key_maker("t", "{a}" + between + "{b}", "ab")
    whole = between.join(text)
    cuts = [cut for cut in range(len(whole)) if whole.startswith(between, cut)]
    assert len({make({"a": whole[:cut], "b": whole[cut + len(between) :]}) for cut in cuts}) == len(cuts)


def test_equal_values_have_one_spelling():
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    make = key_maker("t", "{a}", "a")
    for equals in (
        [Decimal("100"), Decimal("100.00"), Decimal("1E+2")],
        [Decimal("0"), Decimal("-0.0")],
        [0.0, -0.0],
        [noon, noon.astimezone(timezone(timedelta(hours=3)))],
        [{1: "a", 2: "b"}, {2: "b", 1: "a"}],
    ):
        assert len({make({"a": value}) for value in equals}) == 1, equals
    assert make({"a": Decimal("100")}) == "100"


def test_a_function_gets_the_arguments_that_it_names():
    assert task(lambda b: b.upper()).job("x", "y").key == "Y"
    assert task(None).job("x").key != task(None).job("x").key


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("{a}{b}", "could share a key"),
        ("{c}", "not an argument"),
        ("{a", "not a valid template"),
        (lambda c: c, "not an argument"),
        (str, "lambda"),
        (5, "must be a template"),
    ],
)
def test_bad_keys_are_refused_at_definition(key, said):
    with pytest.raises(ConfigError, match=said):
        task(key)


def test_the_limit_counts_bytes_and_leaves_room_for_the_night():
    assert len(task("{a}").job("é" * 512).key) == 512
    for limited, text in ((task("{a}"), "é" * 513), (task("{a}", once_per="window"), "x" * 1020)):
        with pytest.raises(InvalidJob, match="over the limit"):
            limited.job(text)


def test_a_key_function_that_gives_nothing():
    with pytest.raises(InvalidJob, match="returned None"):
        task(lambda: None).job("x")
