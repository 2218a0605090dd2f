"""Measures this node's requests to one partner."""

from collections import defaultdict, deque

from lanes.model.gauges import TotalKey
from lanes.planning.snapshot import bucket_of
from lanes.policy.replies import Sign

_RECENT_REQUESTS = 200


class Traffic:
    def __init__(self, partner: str) -> None:
        self.permits_in_use = 0
        # Requests and their seconds, by task and bucket of duration, until the planner takes them.
        self.by_task: dict[tuple[str, int], tuple[int, float]] = {}
        self._partner = partner
        self._recent: deque[float] = deque(maxlen=_RECENT_REQUESTS)
        self._sums: defaultdict[TotalKey, float] = defaultdict(float)

    def record(self, sign: Sign, seconds: float) -> None:
        self._recent.append(seconds)
        self._sums["requests", self._partner, sign.name.lower()] += 1
        self._sums["request_seconds", self._partner, ""] += seconds

    def count(self, task: str, took: float) -> None:
        requests, seconds = self.by_task.get(key := (task, bucket_of(took)), (0, 0.0))
        self.by_task[key] = requests + 1, seconds + took

    def latency(self, quantile: float) -> float | None:
        return sorted(self._recent)[int(quantile * len(self._recent))] if self._recent else None

    def slowest(self) -> float:
        return max(self._recent, default=0.0)

    def take(self) -> dict[TotalKey, float]:
        """The sums since the last call."""
        taken, self._sums = self._sums, defaultdict(float)
        return taken
