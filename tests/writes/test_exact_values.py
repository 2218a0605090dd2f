"""What PostgreSQL or asyncpg would take without a word, and store as something else."""

import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import asyncpg
import pytest

from lanes import Sql, Update, Upsert
from lanes.model.errors import InvalidResult
from tests.support.writing import rows_of

TYPES = """
create domain amount as numeric(12, 2) check (value >= 0);
create type reading as (ratio float8, amount numeric, day date, at timestamptz);
"""
NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize("value", [math.nan, -math.inf, Decimal("NaN"), Decimal("Infinity")])
async def test_only_a_float_column_takes_nan_or_infinity(db, commit, value):
    places = [
        *((kind, value) for kind in ("numeric", "amount", "money", "int", "text", "jsonb")),
        ("numeric[]", [[1], [value]]),
        ("int[]", [value]),
        ("numrange", asyncpg.Range(1, value)),
        ("reading", {"amount": value}),
    ]
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _) in enumerate(places))
    await db.execute(f"{TYPES} create table t (id int primary key, f float8, r reading, {columns})")
    for n, (kind, held) in enumerate(places):
        row = {"id": 1, f"c{n}": held}
        writes = [Upsert("t", row, key="id"), Update("t", [row], key="id")]
        if kind != "jsonb":
            writes.append(Sql(f"insert into t (id, c{n}) values (1, $1)", held))
        for write in writes:
            with pytest.raises((InvalidResult, asyncpg.DataError), match=r"(?i)nan|inf"):
                await commit(write)
    await commit(Upsert("t", {"id": 1, "f": value, "r": {"ratio": value}, "c0": "NaN"}, key="id"))
    await commit(Sql("insert into t (id, f, r, c0) values (2, $1, $2, $3)", value, {"ratio": value}, "NaN"))
    stored = await rows_of(db, "select f, (r).ratio, c0 from t")
    assert repr(stored) == repr([(float(value), float(value), Decimal("NaN"))] * 2)


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        ("int[]", [1, 2.5], r"whole number as \$1"),
        ("date", NOON, r"\.date\(\)"),
        ("date[]", (NOON.replace(tzinfo=None),), r"\.date\(\)"),
        ("timestamptz", NOON.replace(tzinfo=None), "Give it a time zone"),
        ("timestamptz", NOON.date(), "Cast the parameter to date"),
        ("time", time(1, tzinfo=UTC), "without a time zone"),
        ("reading", (1, 1, NOON, NOON), r"\.date\(\)"),
    ],
)
async def test_a_parameter_that_would_be_cut_is_refused(db, commit, kind, value, said):
    await db.execute(TYPES)
    with pytest.raises(InvalidResult, match=said):
        await commit(Sql(f"select $1::{kind}", value))


async def test_numbers_and_days_arrive_as_they_read(db, commit):
    await db.execute(f"{TYPES} create table t (id int primary key, n numeric[], j jsonb, r reading)")
    row = {"id": 1, "n": [0.1], "j": {"a": [1e20]}, "r": {"day": NOON.date(), "at": NOON}}
    await commit(Upsert("t", row, key="id"))
    await commit(Sql("insert into t values (2, $1, $2, $3)", row["n"], row["j"], row["r"]))
    for numbers, text, day in await rows_of(db, "select n, j::text, (r).day from t"):
        assert repr((numbers, json.loads(text), day)) == repr(([Decimal("0.1")], row["j"], date(2030, 1, 2)))
    with pytest.raises(InvalidResult, match="field of type date"):
        await commit(Upsert("t", {"id": 3, "r": {"day": NOON}}, key="id"))


@pytest.mark.parametrize("write", [Sql("select outer_one()"), Upsert("watched", {"id": 1}, key="id")])
async def test_a_setting_that_a_function_changes_reaches_no_other_job(db, commit, write):
    await db.execute("""
        create table seen (zone text);
        create table watched (id int primary key);
        create function inner_one() returns void language plpgsql as 'begin set timezone = ''Asia/Tokyo''; end';
        create function outer_one() returns void language sql as 'select inner_one()';
        create function fired() returns trigger language plpgsql as 'begin perform outer_one(); return new; end';
        create trigger fired before insert on watched for each row execute function fired();
        set timezone = 'UTC'
    """)
    note = Sql("with zone as (select current_setting('timezone')) insert into seen table zone")
    await commit([write, note], [write, note], note)
    await commit(write)
    await commit(note)
    assert sorted(await rows_of(db, "table seen")) == [("Asia/Tokyo",)] * 2 + [("UTC",)] * 2
