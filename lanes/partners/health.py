"""Keeps this node's breaker for one partner in step with the other nodes'."""

import math
from time import monotonic

from lanes.partners.permit_table import Health, News
from lanes.policy.breaker import Breaker

# A prober that is this late for its probe has no job to probe with, or is gone.
_PROBER_GRACE = 3.0
# A pause comes back from the database a little longer than it went in.
_ECHO_SECONDS = 0.05
# So does the time of a success, which must not seem to follow a failure that it came before.
_RELAY_SECONDS = 0.5


class SharedHealth:
    def __init__(self) -> None:
        self.known_down = False
        self._shared_pause = 0.0
        self._told_pause = 0.0
        self._was_down = False
        self._shared_success = self._told_success = -math.inf

    def has_news(self, breaker: Breaker) -> bool:
        return breaker.paused_until > self._shared_pause or breaker.is_down != self.known_down

    def news(self, breaker: Breaker, has_requests: bool) -> News:
        now, down = monotonic(), breaker.is_down
        self._told_pause, self._was_down = breaker.paused_until, down
        self._told_success = breaker.last_good_start
        will_probe = has_requests or breaker.probing or (down and now < breaker.probe_at)
        return News(
            pause=breaker.paused_until - now if breaker.paused_until > self._shared_pause else None,
            down_for=breaker.down_for(now) if down and not self.known_down else None,
            recovered=self.known_down and not down,
            probe_for=max(0.0, breaker.probe_at - now) + _PROBER_GRACE if will_probe else None,
            cause=breaker.cause,
            served_ago=now - breaker.last_good_start
            if breaker.last_good_start > self._shared_success
            else None,
        )

    def hear(self, breaker: Breaker, health: Health) -> None:
        """Takes the answer to the last `news`. What the breaker has seen since then is newer, and stands."""
        now = monotonic()
        self._shared_pause = max(self._shared_pause, self._told_pause)
        self._shared_success = self._told_success
        if health.served_elsewhere_ago is not None:
            breaker.served_elsewhere_at = now - health.served_elsewhere_ago - _RELAY_SECONDS
        if health.pause and now + health.pause > breaker.paused_until + _ECHO_SECONDS:
            breaker.paused_until = self._shared_pause = now + health.pause
            breaker.cause = health.cause
        if breaker.is_down == self._was_down:
            if health.down_for is not None:
                breaker.cause = breaker.cause if breaker.is_down else health.cause
                breaker.join_outage(now - health.down_for, now, health.probed_elsewhere)
            elif self.known_down:
                breaker.leave_outage()
        self.known_down = health.down_for is not None
