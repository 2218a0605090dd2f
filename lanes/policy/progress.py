"""How long a job still needs, by what it says of its progress. Times are seconds."""

import math
from collections import deque

# The speed is that of the latest third of the attempt, so that a job that slows down is soon seen to.
_RECENT, _LEAST_RECENT = 1 / 3, 10.0
# A speed is believed once it has held for a second and this share of the job, or for a long while.
_TELLING_SHARE, _TELLING_SECONDS = 0.02, 30.0
# Below this share, the time so far may be mostly that of setting up.
_PAST_SETUP = 0.1
# Progress has stopped after this many times the longest step so far.
_STEPS_MISSED, _LEAST_PATIENCE, _BLIND_PATIENCE = 5, 60.0, 600.0


class Pace:
    """Of one attempt, which began with `share` done, if that is known, and was `expected` to take so long."""

    def __init__(self, began: float, share: float | None, expected: float) -> None:
        self.share: float | None = None
        self.moved_at = began
        self._began, self._first_share, self._expected = began, share, expected
        self._marks: deque[tuple[float, float]] = deque()
        self._reported_at = began
        self._checkpoint: str | None = None
        self._moves = 0
        self._longest_step = self._last_step = 0.0

    def report(self, now: float, share: float | None, checkpoint: str | None = None) -> None:
        """It has moved if either of them is new."""
        if share in (None, self.share) and checkpoint in (None, self._checkpoint):
            return
        self._checkpoint = checkpoint or self._checkpoint
        self._longest_step = max(self._longest_step, now - self.moved_at)
        self.moved_at, self._moves = now, self._moves + 1
        if share is None or share == self.share:
            return
        self.share, self._last_step, self._reported_at = share, now - self._reported_at, now
        marks, recent = self._marks, max(_RECENT * (now - self._began), _LEAST_RECENT)
        if marks and share < marks[0][1]:  # it has begun to count again
            marks.clear()
            self._first_share = None
        if not marks or now - marks[-1][0] > recent / 20:
            marks.append((now, share))
        while len(marks) > 2 and marks[1][0] <= now - recent:
            marks.popleft()

    def seconds_left(self, now: float) -> float | None:
        """None until its speed can be told. It counts down for one step, and then waits for the next report."""
        if self.share is None:
            return None
        since, share = self._marks[0]
        seconds, gained = self._reported_at - since, self.share - share
        if not (seconds >= 1 and gained > 1e-9 and (gained >= _TELLING_SHARE or seconds >= _TELLING_SECONDS)):
            if self._first_share is None:
                return None
            seconds, gained = self._reported_at - self._began, self.share - self._first_share
            if gained < _PAST_SETUP or seconds < 1:
                return None
        left = seconds * (1 - self.share) / gained
        return max(0.0, left - min(now - self._reported_at, self._last_step))

    @property
    def patience(self) -> float:
        """How long it may stand still before its progress counts as stopped."""
        usual = max(_STEPS_MISSED * self._longest_step, _LEAST_PATIENCE)
        if self._moves > 1:
            return usual
        # Nothing shows yet how long a step takes.
        return max(usual, self._expected if self._expected < math.inf else _BLIND_PATIENCE)


def work_remaining(share: float | None, worked: float, expected: float) -> float | None:
    """From a checkpoint on. `expected` is what the job's estimate leaves, which may be negative or infinite."""
    if share and (share >= _PAST_SETUP or not 0 < expected < math.inf):
        return worked * (1 - share) / max(share, 1e-6)
    if expected == math.inf:
        return None
    return expected if expected > 0 else worked / 4  # one that has outrun its estimate goes on for a while
