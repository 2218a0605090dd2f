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
FORGET_AFTER = 2 * LONGEST_PAUSE
REMEMBERED_JOBS = 20_000


@dataclass(slots=True)
class _Suspect:
    first_failed: float
    last_failed: float
    at_fault: bool = False


class Breaker:
    """One partner's pause and outage. Jobs are named by any stable text, and times come from any one clock."""

    def __init__(self, give_up_after: float) -> None:
        self.paused_until = -math.inf
        self.cause = ""
        self.give_up_after = give_up_after
        self._suspects: OrderedDict[str, _Suspect] = OrderedDict()
        self._last_good_start = -math.inf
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
            self._close()

    def down_for(self, now: float) -> float:
        if self._trouble_since is None or (self.opened_at is None and now >= self.paused_until):
            return 0.0
        return now - self._trouble_since

    def gives_up_at(self) -> float:
        return math.inf if self._trouble_since is None else self._trouble_since + self.give_up_after

    def holds_all(self, now: float) -> bool:
        taken = self.probing or self._probed_elsewhere
        return self._holds_all and now < self.gives_up_at() and (taken or now < self.probe_at)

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
        self, job: str, sign: Sign, started: float, now: float, probe: bool = False, pause: float = 0.0
    ) -> float | None:
        """Returns the seconds after which the job goes again uncharged, or None if it bears the outcome."""
        if sign is Sign.ALIVE:
            self._answered(job, started, now)
            return None
        suspect, known = self._suspect(job, now)
        may_blame = sign is Sign.UNAVAILABLE and known and not self._holds_all
        served_others, suspect.last_failed = self._last_good_start > suspect.last_failed, now
        if (may_blame and suspect.at_fault) or (sign is Sign.ERROR and known and self._only_errors):
            return None  # no news about the partner
        if started >= self._last_good_start:  # else the partner has since been seen working
            self._count(job, sign, now, probe)
        if may_blame and served_others and not self._holds_all:
            suspect.at_fault = True
            return None
        if sign is Sign.BUSY:
            self.paused_until = max(self.paused_until, now + pause)
        if now >= min(self.gives_up_at(), suspect.first_failed + self.give_up_after):
            return None
        if sign is Sign.BUSY:
            return self.paused_until - now
        if sign is Sign.ERROR and (known or not self._holds_all):
            return None
        return max(self.probe_at - now, FIRST_PROBE) + (HEAD_START if self._holds_all and probe else 0.0)

    def _answered(self, job: str, started: float, now: float) -> None:
        self._last_good_start = max(self._last_good_start, started)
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
