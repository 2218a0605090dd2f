"""Decides whether a partner is down or a job is at fault, and who may send meanwhile."""

import math
from collections import OrderedDict
from dataclasses import dataclass

from lanes.policy.replies import LONGEST_PAUSE, Sign

FIRST_PROBE = 0.5
SLOWEST_PROBE = 30.0
# Failures in a row that open the breaker: for the failing jobs alone, or for all if each was another job's.
FAILURES_TO_OPEN = 5
# How long a job that has failed stands back, so that one that has not can be the probe.
HEAD_START = 1.0
# A 503's Retry-After that only one job has got holds the others for this long. Then the next request tells.
UNCONFIRMED_PAUSE = 10.0
FORGET_AFTER = 2 * LONGEST_PAUSE
REMEMBERED_JOBS = 20_000


@dataclass(slots=True)
class _Suspect:
    first_failed: float
    last_failed: float
    at_fault: bool = False
    # Its request that got a Retry-After and has not succeeded since, and until when that was.
    refused: str | None = None
    paused_until: float = -math.inf
    rate_limited: bool = False
    # Refusals of it alone that followed the first, and the time of the last that counted.
    strikes: int = 0
    struck_at: float = -math.inf


class Breaker:
    """One partner's pause and outage. Jobs are named by any stable text, and times come from any one clock."""

    def __init__(self, give_up_after: float) -> None:
        self.paused_until = -math.inf
        self.cause = ""
        self.give_up_after = give_up_after
        self._suspects: OrderedDict[str, _Suspect] = OrderedDict()
        # The last few jobs that got a Retry-After, with no request served since.
        self._refused: dict[str, _Suspect] = {}
        # Whether the partner has shown that a Retry-After may be meant for one job: with a 429, and with a 503.
        self._singles_out = {True: False, False: False}
        self.last_good_start = -math.inf
        self.served_elsewhere_at = -math.inf
        self._last_failure = -math.inf
        self.probing = False
        self._close()

    def _close(self) -> None:
        self.opened_at: float | None = None
        self.probe_at = -math.inf
        self._trouble_since: float | None = None
        self._interval = FIRST_PROBE
        self._failures = 0
        self._failed_jobs: set[str] = set()
        self._holds_all = False
        self._only_errors = True
        self._probed_elsewhere = False

    @property
    def is_down(self) -> bool:
        """For all jobs, and not only for a few that keep failing."""
        return self._holds_all and self.opened_at is not None

    @property
    def fails_all(self) -> bool:
        """Whether the next request should be expected to fail, perhaps after it has had its effect."""
        unavailable = [job for job in self._refused.values() if not job.rate_limited and not job.strikes]
        return self.is_down or len(unavailable) > 1

    @property
    def only_errors(self) -> bool:
        return self.is_down and self._only_errors and bool(self._failed_jobs)

    def blames(self, job: str) -> bool:
        return job in self._suspects and self._suspects[job].at_fault

    def join_outage(self, since: float, now: float, probed_elsewhere: bool) -> None:
        """The nodes hold that the partner is down. Nothing is sent from here while another probes it."""
        if not self.is_down:
            self.opened_at, self.probe_at, self._holds_all = now, now, True
        if probed_elsewhere:
            self.probe_at = now
        self._trouble_since = since if self._trouble_since is None else min(self._trouble_since, since)
        self._last_failure, self._probed_elsewhere = now, probed_elsewhere

    def leave_outage(self) -> None:
        """Another node has seen the partner working."""
        if self.is_down:
            self._suspects.clear()
            self._refused.clear()
            self._close()

    def down_for(self, now: float) -> float:
        pause_ends = max(
            [self.paused_until, *(job.paused_until + HEAD_START for job in self._refused.values())]
        )
        if self._trouble_since is None or (self.opened_at is None and now >= pause_ends):
            return 0.0
        return now - self._trouble_since

    def gives_up_at(self) -> float:
        return math.inf if self._trouble_since is None else self._trouble_since + self.give_up_after

    def holds_all(self, now: float) -> bool:
        taken = self.probing or self._probed_elsewhere
        return self._holds_all and now < self.gives_up_at() and (taken or now < self.probe_at)

    def pause(self, job: str, now: float) -> float:
        """Seconds until every Retry-After that binds `job` has passed."""
        until = self.paused_until
        if (suspect := self._suspects.get(job)) and suspect.refused is not None:
            # Others go first, or a few jobs that are always refused would renew the pause for ever.
            stands_back = 0.0 if self._served_since(suspect.last_failed) else HEAD_START
            until = max(until + stands_back, suspect.paused_until)
        return max(0.0, until - now)

    def hold(self, job: str, now: float) -> float:
        """Seconds until the outage may let `job` send; 0 if it may now."""
        if self.opened_at is None or now >= self.gives_up_at():
            return 0.0
        if self._probed_elsewhere:
            return HEAD_START
        suspect = job in self._suspects
        if not self._holds_all and not suspect:
            return 0.0
        if self.probing:
            return max(self._interval, HEAD_START)
        stands_back = HEAD_START if suspect and self._holds_all else 0.0
        return max(0.0, self.probe_at + stands_back - now)

    def begin(self, job: str, now: float) -> bool:
        """Notes that a job that is not held sends. Returns whether it is the probe."""
        stale = now - self._last_failure > FORGET_AFTER
        # Errors alone, and no new job left to try: nothing more can tell bad jobs from an outage.
        inconclusive = self.opened_at is not None and self._only_errors and job in self._suspects
        if self._trouble_since is not None and (stale or inconclusive):
            self._close()
        if self.opened_at is None or self.probing:
            return False
        self.probing = True
        return True

    def end_probe(self) -> None:
        self.probing = False

    def record(
        self, job: str, sign: Sign, started: float, now: float, probe: bool = False, request: str = ""
    ) -> float | None:
        """Returns the seconds after which the job goes again uncharged, or None if it bears the outcome."""
        if sign is Sign.ALIVE:
            self._answered(job, request, started, now)
            return None
        suspect, known = self._suspect(job, now)
        may_blame = sign is Sign.UNAVAILABLE and known and not self._holds_all
        served_others, suspect.last_failed = self._served_since(suspect.last_failed), now
        if (may_blame and suspect.at_fault) or (sign is Sign.ERROR and known and self._only_errors):
            return None  # no news about the partner
        if started >= self.last_good_start:  # else the partner has since been seen working
            self._count(job, sign, now, probe)
        if may_blame and served_others and not self._holds_all:
            suspect.at_fault = True
            return None
        if self._gave_up(suspect, now) or (sign is Sign.ERROR and (known or not self._holds_all)):
            return None
        return max(self.probe_at - now, FIRST_PROBE) + (HEAD_START if self._holds_all and probe else 0.0)

    def record_pause(
        self, job: str, pause: float, now: float, rate_limited: bool = False, request: str = ""
    ) -> float | None:
        """Like `record`, for a Retry-After. It binds this job, and the others unless it is this job's alone."""
        suspect, _ = self._suspect(job, now)
        suspect.last_failed, suspect.paused_until, suspect.rate_limited = now, now + pause, rate_limited
        # Under a rate limit, chance alone may refuse the same job twice.
        allowed = 2 if rate_limited else 1
        self._strike(job, suspect, request, now)
        if suspect.strikes > allowed:
            del self._refused[job]  # no news about the partner
            suspect.at_fault = self._singles_out[rate_limited] = True
            return None
        in_a_row, unstruck = len(self._refused), sum(not other.strikes for other in self._refused.values())
        if self._singles_out[rate_limited]:
            its_own = unstruck <= 1
        else:
            its_own = suspect.strikes == allowed and in_a_row < FAILURES_TO_OPEN
        if its_own:
            for_all = 0.0  # if it is meant for all, the next request gets it too
        elif in_a_row > 1 and not suspect.strikes:
            for_all = pause
            for other in self._refused.values():  # so they were not singled out
                other.strikes, other.struck_at = 0, now
        else:
            for_all = pause if rate_limited else min(pause, UNCONFIRMED_PAUSE)
        if for_all:
            self.paused_until = max(self.paused_until, now + for_all)
        self._count(job, Sign.BUSY, now, probe=False)
        return None if self._gave_up(suspect, now) else self.pause(job, now)

    def _strike(self, job: str, suspect: _Suspect, request: str, now: float) -> None:
        self._refused.pop(job, None)
        self._refused[job] = suspect
        if len(self._refused) > FAILURES_TO_OPEN:
            del self._refused[next(iter(self._refused))]
        if suspect.refused is None:
            suspect.strikes, suspect.struck_at = 0, now
        elif self._served_since(suspect.struck_at) or (
            suspect.strikes and len(self._refused) < FAILURES_TO_OPEN
        ):
            suspect.strikes, suspect.struck_at = suspect.strikes + 1, now
        suspect.refused = request

    def _served_since(self, moment: float) -> bool:
        return max(self.last_good_start, self.served_elsewhere_at) > moment

    def _gave_up(self, suspect: _Suspect, now: float) -> bool:
        return now >= min(self.gives_up_at(), suspect.first_failed + self.give_up_after)

    def _answered(self, job: str, request: str, started: float, now: float) -> None:
        self.last_good_start = max(self.last_good_start, started)
        if self._refused:
            self._refused = {
                name: other for name, other in self._refused.items() if other.last_failed > started
            }
        if (suspect := self._suspects.get(job)) and suspect.refused == request:
            suspect.refused, suspect.at_fault = None, False
        if now < self.paused_until or (self.opened_at is not None and started < self.opened_at):
            return  # it was under way before the trouble
        if self.opened_at is not None and job in self._failed_jobs:
            self._suspects.clear()  # it was an outage, which must not count against them in the next
        self._close()

    def _suspect(self, job: str, now: float) -> tuple[_Suspect, bool]:
        suspect = self._suspects.pop(job, None)
        if suspect and now - suspect.last_failed > FORGET_AFTER:
            suspect = None
        self._suspects[job] = suspect or _Suspect(now, now)
        if len(self._suspects) > REMEMBERED_JOBS:
            self._suspects.popitem(last=False)
        return self._suspects[job], suspect is not None

    def _count(self, job: str, sign: Sign, now: float, probe: bool) -> None:
        self._last_failure = now
        if self._trouble_since is None:
            self._trouble_since = now
        if sign is Sign.BUSY:
            return
        if len(self._failed_jobs) < FAILURES_TO_OPEN:
            self._failed_jobs.add(job)
        if sign is not Sign.ERROR:
            self._failures += 1
            self._only_errors = False
        self._holds_all |= sign is Sign.UNREACHABLE or len(self._failed_jobs) >= FAILURES_TO_OPEN
        if self.opened_at is None:
            if self._holds_all or self._failures >= FAILURES_TO_OPEN:
                self.opened_at, self.probe_at = now, now + self._interval
        elif probe:
            # Errors may be a run of bad jobs with good ones behind it, so those probes stay brisk.
            self._interval = FIRST_PROBE if sign is Sign.ERROR else min(2 * self._interval, SLOWEST_PROBE)
            self.probe_at = now + self._interval
