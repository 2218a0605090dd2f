"""The time that a job has left, from its reports."""

import math

import pytest

from lanes.policy.progress import Pace, work_remaining


def paced(reports, share=0.0, expected=math.inf):
    pace = Pace(0.0, share, expected)
    for now, done in reports:
        pace.report(now, done)
    return pace


def test_setting_up_is_not_taken_for_slowness():
    reports = [(300 + n, n / 1000) for n in range(1, 51)]
    assert paced(reports[:1]).seconds_left(301) is None
    assert paced(reports).seconds_left(350) == pytest.approx(950)


def test_a_job_that_slows_down_is_judged_by_its_new_speed():
    fast, slow = [(n, n / 1000) for n in range(500)], [(500 + 4 * n, 0.5 + n / 1000) for n in range(101)]
    assert paced(fast + slow).seconds_left(900) == pytest.approx(1600)


def test_it_counts_down_for_one_step_and_no_further():
    pace = paced([(100, 0.25)])
    assert [pace.seconds_left(now) for now in (100, 150, 900)] == [300, 250, 200]


@pytest.mark.parametrize(("resumed_at", "left"), [(0.5, 10), (None, None)])
def test_a_resumed_attempt_is_not_credited_with_earlier_work(resumed_at, left):
    assert paced([(10, 0.75)], resumed_at).seconds_left(10) == left


def test_a_count_that_begins_again_has_a_speed_of_its_own():
    reports = [(10, 0.5), (20, 1.0), (21, 0.2), (31, 0.3)]
    assert paced(reports[:3]).seconds_left(21) is None
    assert paced(reports).seconds_left(31) == pytest.approx(70)


def test_patience_follows_the_steps_and_a_repeat_is_no_step():
    assert paced([(0, 0.0)], expected=7200).patience == 7200
    assert paced([(0, 0.0), (600, 0.1)], expected=7200).patience == 3000
    pace = paced([(1, 0.1), (2, 0.2), (50, 0.2)])
    assert (pace.moved_at, pace.patience) == (2, 60)
    for now in (5, 9):
        pace.report(now, None, "a checkpoint")
    assert (pace.moved_at, pace.share) == (5, 0.2)


@pytest.mark.parametrize(
    ("share", "expected", "remaining"),
    [
        (0.75, 999, 20),
        (0.01, 999, 999),
        (0.01, math.inf, 5940),
        (None, 40, 40),
        (None, -1, 15),
        (0, math.inf, None),
    ],
)
def test_work_remaining(share, expected, remaining):
    assert work_remaining(share, 60, expected) == pytest.approx(remaining)
