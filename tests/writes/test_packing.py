import asyncio
import itertools
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lanes
from lanes import Sql, Update, Upsert
from lanes.model import limits
from lanes.model.errors import InvalidResult
from lanes.writes.apply import needs_own_transaction
from lanes.writes.packing import pack
from lanes.writes.row_packing import pack_plain_row

app = lanes.App()
ROW = Upsert("t", {"id": 1}, key="id")


@app.task(lane="light", key="{n}")
def child(n: int): ...


@dataclass
class Total:
    id: int
    total: object


@pytest.mark.parametrize(
    ("returned", "text"),
    [(None, None), (0, "0"), ([], "[]"), ([[], 1], "[[],1]"), ({"args": 1}, '{"args":1}')],
)
def test_plain_values_are_the_result(returned, text):
    assert pack(returned) == (text, [])


def test_writes_may_nest_and_be_generated():
    assert pack([[], (ROW, [Sql("select 1")])]) == pack(w for w in (ROW, Sql("select 1")))
    assert len(pack([ROW, child.job(1), child.job(2), Sql("select 1")])[1]) == 3
    assert pack(Upsert("t", [], key="id")) == pack(iter(())) == (None, [])


def test_writes_can_be_compared_and_inspected():
    write = Upsert("t", (Total(n, 5) for n in (1, 2)), key="id")
    assert write == Upsert("t", [{"id": 1, "total": 5}, {"id": 2, "total": 5}], key=["id"])
    assert write != Update("t", write.rows, key="id")
    assert write.rows[1] == {"id": 2, "total": 5}
    assert pack(write)[1][0].count == 2
    assert Sql("select $1", 1) == Sql("select $1", 1) != Sql("select $1", 2)


def test_a_generator_may_reuse_its_dict_but_is_read_once():
    def rows():
        row = {}
        for row["id"] in (1, 2):
            yield row

    write = Upsert("t", rows(), key="id")
    assert pack(write) == pack(Upsert("t", [{"id": 1}, {"id": 2}], key="id"))
    with pytest.raises(InvalidResult, match="already read"):
        pack(write)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: float("nan"), "NaN"),
        (lambda: "x" * 2**21, "over the limit"),
        (lambda: [ROW, 1], "among its writes"),
        (lambda: [1, ROW], "inside a plain value"),
        (lambda: {"next": [child.job(1)]}, "inside a plain value"),
        (lambda: Total(1, child.job(1)), "inside a plain value"),
        (lambda: child, r"child\.job"),
        (lambda: asyncio.sleep(0), "did not await"),
        (lambda: Upsert("t", [1], key="id"), "not a row"),
        (lambda: Upsert("t", {"id": 1}, key=[]), "key is empty"),
        (lambda: Upsert("t", {"id": 1}, key="idd"), "Did you mean id"),
        (lambda: Upsert("t", {"id": 1}, key="id", newer="v"), "lacks 'v'"),
        (lambda: Upsert("t", {"id": None}, key="id"), "is None"),
        (lambda: Upsert("a.b.c", {"id": 1}, key="id"), "as a tuple"),
        (lambda: Upsert("t", {"id": "\\\0"}, key="id"), "NUL"),
        (lambda: Upsert("t", {"id": "\ud800"}, key="id"), "surrogate"),
        (lambda: Upsert("t", {"id": object()}, key="id"), "type object"),
        (lambda: Update("t", {"id": 1}, key="id"), "only its key"),
        (lambda: Sql("select $1", lambda: 1), "cannot be sent"),
        (lambda: Sql("select $1; select 2", 1), "several statements"),
        (lambda: Sql("-- nothing"), "no statement"),
        (lambda: Sql("copy t from stdin"), "share the connection"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InvalidResult, match=message):
        pack(make())


def test_endless_rows_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "WRITE_BYTES", 100_000)
    with pytest.raises(InvalidResult, match="Split the work"):
        pack(Upsert("t", ({"id": n} for n in itertools.count()), key="id"))


@pytest.mark.parametrize(
    "statement",
    [
        "COMMIT",
        "/* a /* b */ c */ end",
        "select 1; -- note\nrollback",
        "select '\\'; abort",
        "select 1 as a$x$; commit; select 1 as b$x$",
        "select e'a'\n'\\''; commit",
        "prepare /**/ transaction 'x'",
        "savepoint s",
    ],
)
def test_transaction_control_is_refused(statement):
    with pytest.raises(InvalidResult, match="one transaction"):
        pack(Sql(statement))


@pytest.mark.parametrize(
    ("statement", "alone"),
    [
        ("update t set a = case when b then '; commit' end;", False),
        ("select $x$; commit $x$, e'\\'; commit', 1 as \"; end\" -- ; commit", False),
        ("select 1; SET LOCAL role x", True),
        ("select set_config('a.b', $1, true)", True),
        ("create temp table t (a int)", True),
    ],
)
def test_only_sql_that_changes_the_session_goes_alone(statement, alone):
    assert needs_own_transaction(pack(Sql(statement))[1]) is alone


_VALUES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.decimals(), st.dates(), st.datetimes()),
    st.sampled_from(["", "a", ":null", "\0", "\\u0000", "\ud800", float("nan"), [1]]),
)


def _packed(rows):
    try:
        return pack(Upsert("t", rows, key="a"))
    except InvalidResult as error:
        return str(error)


@given(st.fixed_dictionaries({"b": _VALUES}, optional={"a": _VALUES, "c": _VALUES}))
def test_one_row_is_packed_as_a_list_of_it_is(row):
    assert _packed(row) == _packed([row])
    assert pack_plain_row(Upsert("t", [row], key="a")) is None and pack_plain_row(ROW)
