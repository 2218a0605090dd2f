"""Decides when an at-most-once job may go to a partner that is down.

Such a job is spent if its request fails, so it first checks with a request that has no effect.
"""

import math

from lanes.policy.breaker import FIRST_PROBE, SLOWEST_PROBE
from lanes.policy.replies import Sign

# Where checks are answered though real requests fail, only a job can tell. One is risked after these waits.
FIRST_WAIT = 10.0
LONGEST_WAIT = 300.0


class Trial:
    """For one outage."""

    def __init__(self) -> None:
        self.check_at = -math.inf
        self.job_at = math.inf
        # A check or a job is out.
        self.under_way = False
        self._interval = FIRST_PROBE
        self._wait = FIRST_WAIT / 2
        self._failed_at = -math.inf
        self._check_failed = False

    def may_check(self, now: float) -> bool:
        return not self.under_way and now >= self.check_at

    def may_send(self, now: float) -> bool:
        return not self.under_way and now >= self.job_at

    def request_failed(self, sign: Sign, now: float) -> None:
        """The request that began the outage, or that of a job which was risked."""
        self.job_at, self.check_at = math.inf, now
        self._check_failed = sign is Sign.UNREACHABLE
        if not self._check_failed:
            self._failed_at, self._wait = now, min(2 * self._wait, LONGEST_WAIT)

    def checked(self, sign: Sign, pause: float, only_errors: bool, now: float) -> None:
        """`only_errors` says that the outage consists of errors such as 500."""
        if sign is Sign.ALIVE or (sign is Sign.ERROR and not only_errors):
            self.job_at = now if self._check_failed else self._failed_at + self._wait
            self.check_at = math.inf
            return
        # A partner that is well may answer every check with a 500.
        self.job_at = self._failed_at + LONGEST_WAIT if sign is Sign.ERROR else math.inf
        self.check_at, self._check_failed = now + max(self._interval, pause), True
        self._interval = min(2 * self._interval, SLOWEST_PROBE)
