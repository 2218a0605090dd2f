"""Runs batches against the breaker on a simulated clock, one request at a time."""

import heapq
from collections import Counter
from types import SimpleNamespace

import pytest

from lanes.policy.breaker import Breaker
from lanes.policy.replies import Sign, asked_pause

HOUR = 3600


def run(jobs, partner, attempts=2, hang=0.0, give_up_after=24 * HOUR, pause=0.0, rate_limited=False):
    breaker, now, charges = Breaker(give_up_after), 0.0, Counter()
    night = SimpleNamespace(done={}, failed={}, sent=[])
    ready, later = list(range(jobs)), []
    while ready or later:
        assert now < 30 * HOUR
        if breaker.holds_all(now):
            now = min(breaker.probe_at, breaker.gives_up_at())
        now = max(now, breaker.paused_until) if ready else max(now, breaker.paused_until, later[0][0])
        while later and later[0][0] <= now:
            heapq.heappush(ready, heapq.heappop(later)[1])
        job = heapq.heappop(ready)
        if not (wait := breaker.hold(str(job), now) or breaker.pause(str(job), now)):
            started, probe, sign = now, breaker.begin(str(job), now), partner(job, now)
            night.sent.append(now)
            now += 0.01 + (hang if sign is Sign.UNAVAILABLE else 0)
            if sign is Sign.BUSY:
                wait = breaker.record_pause(str(job), pause, now, rate_limited)
            else:
                wait = breaker.record(str(job), sign, started, now, probe)
            breaker.end_probe()
            if sign is Sign.ALIVE:
                night.done[job] = now
                continue
        if wait is None:
            charges[job] += 1
            if charges[job] == attempts:
                night.failed[job] = now
                continue
        heapq.heappush(later, (now + (wait or max(5, pause)) + 0.001, job))
    return night


@pytest.mark.parametrize("jobs", [1, 2, 4, 5, 200])
@pytest.mark.parametrize(
    ("sign", "hang"), [(Sign.UNREACHABLE, 0), (Sign.UNAVAILABLE, 0), (Sign.UNAVAILABLE, 30)]
)
def test_an_hours_outage_spends_no_attempt(jobs, sign, hang):
    night = run(jobs, lambda job, now: sign if now < HOUR else Sign.ALIVE, attempts=1, hang=hang)
    assert len(night.done) == jobs
    assert max(night.done.values()) < HOUR + 100
    assert sum(at < HOUR for at in night.sent) < 140


@pytest.mark.parametrize("jobs", [4, 200])
def test_a_partner_that_returns_for_one_request_fails_no_job(jobs):
    served = []

    def partner(job, now):
        if now > HOUR and not served:
            served.append(job)
            return Sign.ALIVE
        return Sign.ALIVE if now > 2 * HOUR else Sign.UNAVAILABLE

    assert len(run(jobs, partner).done) == jobs


@pytest.mark.parametrize(("jobs", "bad"), [(1, 1), (20, 20), (200, 1), (200, 4), (200, 20)])
def test_jobs_that_always_get_a_500_fail_and_the_rest_go_on(jobs, bad):
    night = run(jobs, lambda job, now: Sign.ERROR if job < bad else Sign.ALIVE, attempts=5)
    assert sorted(night.failed) == list(range(bad))
    assert max(night.failed.values()) < 120
    assert max(night.done.values(), default=0) < (3 if bad < 5 else 15)


def test_a_spell_of_500_for_everyone_fails_no_job_of_a_long_queue():
    assert not run(500, lambda job, now: Sign.ERROR if now < 120 else Sign.ALIVE).failed


@pytest.mark.parametrize("bad", [1, 4, 8])
def test_jobs_that_alone_get_a_503_fail(bad):
    night = run(10_000, lambda job, now: Sign.UNAVAILABLE if job < bad else Sign.ALIVE, attempts=3)
    assert sorted(night.failed) == list(range(bad))
    assert max(*night.failed.values(), *night.done.values()) < 130


@pytest.mark.parametrize("sign", [Sign.UNREACHABLE, Sign.UNAVAILABLE])
def test_jobs_end_when_the_partner_never_returns(sign):
    night = run(50, lambda job, now: sign, give_up_after=HOUR)
    assert len(night.failed) == 50
    assert all(HOUR < at < HOUR + 100 for at in night.failed.values())


def test_a_partner_that_only_ever_asks_for_a_pause_is_given_up():
    breaker = Breaker(100)
    assert [breaker.record_pause("job", 60, at) for at in (0, 61, 122)] == [60, 60, None]


@pytest.mark.parametrize(
    ("bad", "pause", "rate_limited", "lost"),
    [
        ([0], 10, False, 10),
        ([0], 600, False, 10),
        ([0], 10, True, 20),
        (range(3), 10, False, 30),
        (range(8), 10, False, 120),
        (range(0, 20_000, 500), 10, False, 20),
        (range(0, 20_000, 3000), 10, True, 40),
    ],
)
def test_jobs_that_alone_get_a_retry_after_fail_and_the_rest_go_on(bad, pause, rate_limited, lost):
    def partner(job, now):
        return Sign.BUSY if job in bad else Sign.ALIVE

    night = run(20_000, partner, pause=pause, rate_limited=rate_limited)
    assert sorted(night.failed) == list(bad)
    assert max(night.done.values()) < 200 + lost + 3


@pytest.mark.parametrize("jobs", [1, 2, 4, 200])
@pytest.mark.parametrize("rate_limited", [False, True])
def test_a_retry_after_for_all_is_honoured_and_costs_no_attempt(jobs, rate_limited):
    def partner(job, now):
        return Sign.BUSY if now < HOUR else Sign.ALIVE

    night = run(jobs, partner, attempts=1, pause=600, rate_limited=rate_limited)
    assert len(night.done) == jobs
    # After a 503, one more job asks before the pause counts for all.
    assert sum(at < HOUR for at in night.sent) <= 6 + (not rate_limited)


@pytest.mark.parametrize("each_window", [1, 2, 10, 300])
@pytest.mark.parametrize("rate_limited", [False, True])
def test_a_rate_limit_costs_no_attempt(each_window, rate_limited):
    used = Counter()

    def partner(job, now):
        used[now // 5] += 1
        return Sign.BUSY if used[now // 5] > each_window else Sign.ALIVE

    night = run(1000, partner, attempts=1, pause=5, rate_limited=rate_limited)
    assert len(night.done) == 1000
    assert max(used.values()) <= each_window + 2


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("0", 0.25),
        ("9" * 400, HOUR),
        ("Sun, 09 Sep 2001 01:47:40 GMT", 60),
        ("Sunday, 09-Sep-01 01:47:40 GMT", 60),
        ("Sun Sep  9 01:47:40 2001", 60),
        *((junk, None) for junk in ("", "-5", "nan", "inf", "soon", "²", "Sun, 99 Sep 2001 01:47:40 GMT")),
    ],
)
def test_retry_after(header, seconds):
    assert asked_pause(429, header, now=1_000_000_000) == seconds
