"""What past nights say that a task's jobs will take."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanes.planning.returned_graphs import Stage, read_stages
from lanes.planning.snapshot import Habit, Sample, Timing, top_of
from lanes.planning.workload import Shape, Use, normalized, quantile, variance_of
from lanes.policy.estimates import NO_SIZE, Band, Fit, band_of

# Each night counts this much beside the one after it.
_FADE = 0.7
# How far one night's speed differs from another's, on the same setup and on another.
_DRIFT, _DRIFT_ELSEWHERE = 0.04, 0.2
_ENOUGH_FOR_A_BAND = 3
_FEWEST_RECENT = 4


class Times(NamedTuple):
    compute: float
    wait: float
    write: float

    @property
    def busy(self) -> float:
        return self.compute + self.wait


class Child(NamedTuple):
    task: str
    per_job: float
    size: float | None
    is_join: bool
    # None unless it has edges to other children.
    stage: Stage | None


@dataclass
class _Sums:
    attempts: float = 0.0
    size: float = 0.0
    compute: float = 0.0
    wait: float = 0.0
    write: float = 0.0
    delay: float = 0.0

    def add(self, row: Timing, weight: float) -> None:
        for name in vars(self):
            setattr(self, name, getattr(self, name) + weight * getattr(row, name))

    @property
    def mean(self) -> Times:
        return Times(*(total / (self.attempts or 1) for total in (self.compute, self.wait, self.write)))


class History:
    """Of one task that has finished a job. `setups` are those that will run it."""

    def __init__(
        self,
        rows: Sequence[Timing],
        habits: Sequence[Habit],
        recent: Sequence[Sample],
        setups: Collection[str],
    ) -> None:
        nights = sorted({row.night for row in rows}, reverse=True)
        self._weights = {night: _FADE**age for age, night in enumerate(nights)}
        self._habits = [habit for habit in habits if habit.night in self._weights]
        self._by_ending: defaultdict[str, _Sums] = defaultdict(_Sums)
        self._done_in_band: defaultdict[int, float] = defaultdict(float)
        for row in rows:
            self._by_ending[row.ended].add(row, self._weights[row.night])
            self._done_in_band[row.band] += (row.ended == "done") * row.attempts * self._weights[row.night]
        done = [row for row in rows if row.ended == "done"]
        self.longest = max(row.longest for row in done)
        at_home = {row.band for row in done if row.setup in setups}
        done = [row for row in done if row.setup in setups or row.band not in at_home]
        self._bands: defaultdict[int, _Sums] = defaultdict(_Sums)
        for row in done:
            self._bands[row.band].add(row, self._weights[row.night])
        self._fits = [self._fit(phase) for phase in range(len(Times._fields))]
        self._pace = 1.0, 1.0  # while jobs are compared with the usual ones
        self._children: dict[int, list[Child]] = {}
        self.shape = self._shape(done)
        foreign = [row for row in done if row.setup not in setups]
        # The setup that most of the timings come from, if that is another.
        self.elsewhere = foreign[0].setup if 2 * _work(foreign) > _work(done) else None
        jobs = sum(row.attempts for row in done)
        # A handful of jobs cannot show how much they vary.
        variance = variance_of(self.shape) + 0.25 / jobs
        self.doubt = math.sqrt(variance / jobs + (_DRIFT_ELSEWHERE if self.elsewhere else _DRIFT) ** 2)
        self._pace = self._pace_of(recent, 0), self._pace_of(recent, 1)

    @property
    def largest_size(self) -> float | None:
        return max((s.size / s.attempts for band, s in self._bands.items() if band != NO_SIZE), default=None)

    def knows_sizes(self, size: float | None) -> bool:
        return size is not None and self.largest_size is not None

    def times(self, size: float | None) -> Times:
        own = self._bands.get(band_of(size))
        if not self.knows_sizes(size):
            usual = (own or self._by_ending["done"]).mean
        elif own and own.attempts >= _ENOUGH_FOR_A_BAND:
            # The curve never falls, but a band may: a job that splits is over at once.
            middle = own.size / own.attempts
            slopes = (fit.estimate(size) / at if (at := fit.estimate(middle)) else 1 for fit in self._fits)
            usual = Times(*(mean * slope for mean, slope in zip(own.mean, slopes, strict=True)))
        else:
            usual = Times(*(fit.estimate(size) for fit in self._fits))
        return Times(usual.compute * self._pace[0], usual.wait * self._pace[1], usual.write)

    def setbacks(self) -> dict[str, float]:
        """The fields of a Behaviour that concern retries and snoozes."""
        done, first, again, snoozed = (
            self._by_ending[e] for e in ("done", "retried", "retried-again", "snoozed")
        )
        back = first.attempts + again.attempts + snoozed.attempts
        lost = sum(sums.compute + sums.wait for sums in (first, again, snoozed))
        return {
            "fails": min(1.0, first.attempts / done.attempts),
            "fails_again": again.attempts / (first.attempts + again.attempts or 1),
            "retry_cost": lost / back / done.mean.busy if back and done.mean.busy else 1.0,
            "snoozes": min(0.99, snoozed.attempts / (done.attempts + back)),
            "snooze_seconds": snoozed.delay / (snoozed.attempts or 1),
        }

    def uses(self) -> tuple[Use, ...]:
        attempts = sum(sums.attempts for sums in self._by_ending.values())
        waited = sum(sums.wait for sums in self._by_ending.values())
        return tuple(
            Use(name, held / waited if waited else 0.0, requests / attempts)
            for (_, name), (requests, held) in self._sum(
                h for h in self._habits if h.kind == "requests"
            ).items()
        )

    @property
    def offloads(self) -> bool:
        return any(habit.kind == "offload" for habit in self._habits)

    def children(self, size: float | None) -> list[Child]:
        """What jobs of the nearest size have returned, each after those that it waits for. Joins come last."""
        band = min(self._bands, key=lambda band: abs(band - band_of(size)))
        if band not in self._children:
            returned = self._sum(h for h in self._habits if h.band == band)
            stages = read_stages(returned)
            children = [
                Child(
                    *(task, n / self._done_in_band[band], sizes / n if kind == "sized-follow-up" else None),
                    is_join=kind == "join",
                    stage=stages.get(task),
                )
                for (kind, task), (n, sizes) in returned.items()
                if kind in ("follow-up", "sized-follow-up", "join")
            ]
            places = {task: place for place, task in enumerate(stages)}
            self._children[band] = sorted(children, key=lambda c: (c.is_join, places.get(c.task, -1)))
        return self._children[band]

    def _sum(self, habits: Iterable[Habit]) -> dict[tuple[str, str], tuple[float, float]]:
        sums: dict[tuple[str, str], tuple[float, float]] = {}
        for habit in habits:
            (times, amount), weight = sums.get((habit.kind, habit.name), (0, 0)), self._weights[habit.night]
            sums[habit.kind, habit.name] = times + weight * habit.times, amount + weight * habit.amount
        return dict(sorted(sums.items()))

    def _fit(self, phase: int) -> Fit:
        sized = (sums for band, sums in self._bands.items() if band != NO_SIZE)
        return Fit(Band(sums.attempts, sums.size / sums.attempts, sums.mean[phase]) for sums in sized)

    def _shape(self, done: Iterable[Timing]) -> Shape:
        """Bands count by their time, so that the jitter of the smallest jobs is not put on the largest.

        What size explains within a band is no part of it. Along a graph's paths, that would add up to a delay.
        """
        bins: defaultdict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for row in done:
            if mean := self._bands[row.band].mean.busy:
                usual = mean if row.band == NO_SIZE else self.times(row.size / row.attempts).busy or mean
                ratio = (row.compute + row.wait) / row.attempts / usual
                weight = self._weights[row.night] * row.attempts * mean
                sums = bins[round(4 * math.log2(max(ratio, 1e-3)))]
                sums[0], sums[1] = sums[0] + weight * ratio, sums[1] + weight
        return normalized([(ratios / weight, weight) for ratios, weight in bins.values()])

    def _pace_of(self, recent: Sequence[Sample], phase: int) -> float:
        """How much longer than usual the last jobs took, as far as that is more than chance."""
        pairs = [((sample.compute, sample.wait)[phase], self.times(sample.size)[phase]) for sample in recent]
        if len(pairs) < _FEWEST_RECENT or not (expected := sum(usual for _, usual in pairs)):
            return 1.0
        pace = sum(took for took, _ in pairs) / expected
        by_scatter = sum((took - pace * usual) ** 2 for took, usual in pairs)
        by_shape = variance_of(self.shape) * sum(usual**2 for _, usual in pairs)
        chance = max(by_scatter, by_shape) / expected**2
        return 1.0 if pace == 1 else 1 + (pace - 1) * max(0.0, 1 - 3 * chance / (pace - 1) ** 2)


def reply_p95(habits: Iterable[Habit]) -> dict[str, float]:
    """For each partner, rounded up to the end of its bucket."""
    buckets: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
    for habit in habits:
        if habit.kind == "requests":
            buckets[habit.name].append((habit.band, habit.times))
    return {name: top_of(quantile(counts, 0.95)) for name, counts in buckets.items()}


def _work(rows: Iterable[Timing]) -> float:
    return sum(row.compute + row.wait for row in rows)
