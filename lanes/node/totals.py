"""Sums over the attempts that this node has committed and not yet published."""

from collections import defaultdict

from lanes.execution.run import Run
from lanes.model.gauges import TotalKey


class AttemptTotals:
    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * 5)

    def add(self, task: str, kind: str, runs: list[Run]) -> None:
        sums, outcomes = self._sums[task, kind], [run.outcome for run in runs]
        sums[0] += len(runs)
        sums[1] += sum([outcome.elapsed for outcome in outcomes])
        sums[2] += sum([outcome.compute for outcome in outcomes])
        sums[3] += sum([outcome.stalled for outcome in outcomes])
        sums[4] += sum([run.write_seconds for run in runs])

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
