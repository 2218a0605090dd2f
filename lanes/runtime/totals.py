"""Sums over the attempts that this node has committed and not yet published."""

from collections import defaultdict

from lanes.model.gauges import TotalKey
from lanes.runtime.run import Run


class AttemptTotals:
    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * 5)

    def add(self, run: Run, write_seconds: float) -> None:
        outcome = run.outcome
        sums = self._sums[run.task.name, outcome.kind]
        sums[0] += 1
        sums[1] += outcome.elapsed
        sums[2] += outcome.compute
        sums[3] += outcome.stalled
        sums[4] += write_seconds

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
