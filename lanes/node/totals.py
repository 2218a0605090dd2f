"""Sums over the attempts that this node has committed and not yet published."""

from collections import defaultdict

from lanes.model.gauges import TotalKey
from lanes.queue.finished_attempt import FinishedAttempt


class AttemptTotals:
    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * 5)

    def add(self, task: str, kind: str, attempts: list[FinishedAttempt]) -> None:
        sums, outcomes = self._sums[task, kind], [attempt.outcome for attempt in attempts]
        sums[0] += len(attempts)
        sums[1] += sum([outcome.elapsed for outcome in outcomes])
        sums[2] += sum([outcome.compute for outcome in outcomes])
        sums[3] += sum([outcome.stalled for outcome in outcomes])
        sums[4] += sum([attempt.write_seconds for attempt in attempts])

    def take(self) -> dict[TotalKey, float]:
        taken: defaultdict[TotalKey, float] = defaultdict(float)
        for (task, kind), (count, elapsed, compute, stalled, write) in self._sums.items():
            if kind != "unstarted":
                taken["attempts", task, kind] = count
                wait = max(0.0, elapsed - compute - stalled)
                phases = {"compute": compute, "wait": wait, "stalled": stalled, "write": write}
                for phase, seconds in phases.items():
                    taken["phase_seconds", task, phase] += seconds
        self._sums.clear()
        return taken
