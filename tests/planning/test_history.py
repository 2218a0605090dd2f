from datetime import date

import pytest

from lanes.planning.history import History
from lanes.planning.node_speed import Appetite, cores_got, gap_between
from lanes.planning.snapshot import AttemptSample, Habit, Sample, Timing, bucket_of
from lanes.policy.estimates import band_of

NIGHT = date(2030, 1, 1)


def timing(jobs, compute, wait=0.0, size=None, ended="done", setup="here"):
    sums = (jobs * amount for amount in (1, size or 0, compute, wait, 0, 0))
    return Timing(
        "t", NIGHT, setup, False, ended, band_of(size), bucket_of(compute + wait), *sums, compute + wait
    )


def history(*rows, habits=(), recent=()):
    return History(rows, habits, recent, {"here"})


def test_a_giant_is_forecast_from_its_size():
    assert history(timing(50, 1, size=10), timing(50, 4, size=40)).times(1000).compute == pytest.approx(100)


def test_the_latest_jobs_set_the_pace_unless_it_may_be_chance():
    assert history(timing(1000, 0, 4), recent=[Sample(None, 0, 8)] * 32).times(None).wait == pytest.approx(8)
    rare_giants = history(timing(990, 1), timing(10, 100), recent=[Sample(None, 1, 0)] * 32)
    assert rare_giants.times(None).compute == pytest.approx(1.99)


def test_timings_from_elsewhere_are_named_and_give_way():
    moved = history(timing(100, 1, setup="old"))
    settled = history(timing(100, 1, setup="old"), timing(100, 3))
    assert (moved.elsewhere, settled.elsewhere, settled.times(None).compute) == ("old", None, 3)
    assert moved.doubt > 3 * settled.doubt


def test_retries_and_partners_are_learned():
    requests = Habit("t", NIGHT, "requests", "bank", 0, 220, 105)
    found = history(timing(100, 0, 2), timing(10, 0, 1, ended="retried"), habits=[requests])
    assert [found.setbacks()[key] for key in ("fails", "fails_again", "retry_cost")] == [0.1, 0, 0.5]
    assert found.uses() == (("bank", 0.5, 2),)


def test_the_cores_that_jobs_really_got():
    assert cores_got([Appetite(0, 10, 1, 4)] * 3, budgeted=3) == pytest.approx(1.2, rel=0.01)
    # A job that still runs takes its share too.
    assert cores_got([Appetite(0, 10, 1, 5), Appetite(0, 10, 1)], budgeted=2) == pytest.approx(1, rel=0.01)
    assert cores_got([Appetite(0, 10, 1, 9.7)], budgeted=3) is None


def test_the_gap_between_jobs_is_that_with_a_core_to_spare():
    def gap(stalled):
        return gap_between(
            AttemptSample("t", "a", 0, n * 0.11, 5, 0.1, 0.1 - stalled, stalled) for n in range(20)
        )

    assert (gap(0), gap(0.05)) == (pytest.approx(0.01), pytest.approx(0.005))
