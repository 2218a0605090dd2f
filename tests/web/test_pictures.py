"""The sums behind the pictures and tables."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from lanes.web.axis import Axis
from lanes.web.queries.night_record import read_night
from lanes.web.queries.timeline import BINS, MOST_ROWS
from lanes.web.timeline_chart import bands
from tests.support.nights import Night, config_of, fetch, words


async def record_of(night, db):
    return await read_night(db, config_of(night.project).window, night.date)


async def test_bins_hold_what_the_attempts_took(project, db):
    night, chance, spans, moment = Night(project, hours_ago=9), random.Random(8), [], 0.0
    for _ in range(60):
        seconds = chance.choice([0.5, 20, 900]) * chance.random()
        night.ran("recalculate", moment / 3600, seconds)
        spans.append((moment, moment + seconds))
        moment += seconds + chance.choice([0, 100])
    (row,) = (await record_of(night, db)).rows
    step = spans[-1][1] / BINS
    overlaps = [
        sum(max(0, min(end, (at + 1) * step) - max(start, at * step)) for start, end in spans)
        for at in range(BINS)
    ]
    assert row.work == pytest.approx(overlaps, abs=0.01)


async def test_the_giant_a_gap_lending_and_a_retry_can_be_seen(project, db):
    night = Night(project, hours_ago=9)
    night.node(live=False)
    night.ran("recalculate", 0, 5 * 3600, key="giant")
    night.ran("recalculate", 0, 10, count=360, worker=1)
    night.ran("recalculate", 2, 10, count=720, worker=1, workers=2)
    night.ran("recalculate", 0.5, 30, worker=1)  # times that overlap in one row are no second worker
    night.ran("recalculate", 3.5, 10, worker=2, error="ValueError: no")
    night.ran("recalculate", 4.5, 10, worker=2, number=2)
    record = await record_of(night, db)
    (band,) = bands(record, Axis(record.start, record.end, UTC))
    giants, second, third = band.tracks
    assert [(bar.stretch.key, bar.width, bar.named) for bar in giants.bars] == [("giant", 100, True)]
    assert second.shades == {1.0: "M0 21h60v18h-60zM120 21h60v18h-60z"}
    assert [at for at, count in enumerate(band.borrowed) if count] == list(range(120, 180))
    assert (third.row.wrong, third.row.retried) == ({210}, {270})
    page = await fetch(project)
    assert "heavy 2 workers, 1 borrowed" in words(page, "timeline")
    assert f"recalculate giant done {night.clock(0)} 5 h" in words(page, "longest")


async def test_a_page_stays_small_with_many_jobs_and_workers(project, db):
    night = Night(project, hours_ago=9)
    night.ran("export", 0, 400, count=10_000, workers=1000, every=1000)
    record = await record_of(night, db)
    assert len(record.rows) <= MOST_ROWS
    assert sum(row.workers for row in record.rows) == 1000
    assert sum(sum(row.work) for row in record.rows) == pytest.approx(400 * 10_000)
    assert len(await fetch(project)) < 300_000


async def test_failures_are_grouped_by_cause(project, db):
    night = Night(project, hours_ago=9)
    errors = [f"FileNotFoundError: No such file: '/in/{name}.csv'" for name in ("acme", "bolt", "core")]
    errors += [f"ValueError: document {n} has no total\nat line {n}" for n in (17, 4096)]
    errors += ["PartnerError: POST /a got status 500.", "PartnerError: POST /a got status 403."]
    for place, error in enumerate(errors):
        night.ran("export", 1, 1, error=error, key=f"key {place}")
    night.ran("export", 1, 1, error="Timeout", state="uncertain")
    night.ran("short", 2, 1, count=4, error="OSError: busy", state="done")
    causes = (await record_of(night, db)).causes
    assert [(c.example.split(":")[0], c.failed, c.uncertain, c.retried) for c in causes] == [
        ("FileNotFoundError", 3, 0, 0),
        ("ValueError", 2, 0, 0),
        ("PartnerError", 1, 0, 0),
        ("PartnerError", 1, 0, 0),
        ("Timeout", 0, 1, 0),
        ("OSError", 0, 0, 4),
    ]
    assert list(causes[1].jobs.values()) == ["key 3", "key 4"]


async def test_phases_nodes_and_partners(project):
    night = Night(project, hours_ago=2)
    ledger = {"in_use": 4, "permits": 6, "breaker": "open", "median": 0.2, "p95": 1.5}
    night.node(partners={"ledger": ledger})
    night.ran("short", 0, 4, count=10)
    page = await fetch(project)
    assert "short 10 3 s 1 s 0 ms 2 ms 4 s" in words(page, "phases")
    assert "vps on box, version 1" in words(page, "nodes")
    assert "CPU 2.5 of 3 cores Memory 2 GB of 6 GB" in words(page, "nodes")
    assert "ledger 4 of 6 200 ms 1.5 s down breaker open" in words(page, "partners")
    assert "The partner ledger is down." in words(page, "verdict")


async def test_a_lane_that_has_run_empty_outdates_its_forecast(project):
    night = Night(project, hours_ago=2)
    night.node()
    night.ran("short", 0, 60, count=110)
    night.waiting("recalculate", 1)
    night.forecast("fits", 1.9, 2, made=1.8, work={"light": 1, "heavy": 1})
    assert "light 1 h 50 min in all ended at" in words(await fetch(project), "remaining")


def test_ticks_are_in_local_time_when_the_clocks_change():
    start, end = datetime(2026, 10, 24, 21, tzinfo=UTC), datetime(2026, 10, 25, 4, tzinfo=UTC)
    labels = [label for _, label in Axis(start, end, ZoneInfo("Europe/Berlin")).ticks]
    assert labels == ["23:00", "00:00", "01:00", "02:00", "02:00", "03:00", "04:00", "05:00"]
