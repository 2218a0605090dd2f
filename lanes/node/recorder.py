"""Sums up committed attempts for the planner, and saves them once a second."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import msgspec

from lanes.db.types import Connection
from lanes.model.packed import PackedGraph, PackedJobs
from lanes.planning.queries import timings
from lanes.planning.returned_graphs import describe_stages
from lanes.planning.snapshot import Ended, Habit, HabitKind, Sample, Timing, bucket_of
from lanes.policy.estimates import band_of
from lanes.policy.order import TINY_SECONDS
from lanes.queue.finished_attempt import FinishedAttempt

# Of a commit's tiny jobs, this many stand for all, so that recording does not slow the quickest lanes.
_SAMPLED = 16


class _Child(msgspec.Struct, gc=False):
    task: str
    size: float | None = None


class _Graph(msgspec.Struct, gc=False):
    jobs: list[_Child]
    downstreams: list[int] = []
    upstreams: list[int] = []


_children = msgspec.json.Decoder(list[_Child]).decode
_graph = msgspec.json.Decoder(_Graph).decode


class Recorder:
    def __init__(self) -> None:
        self._timings: dict[tuple[str, bool, Ended, int, int], list[float]] = {}
        self._habits: defaultdict[tuple[str, HabitKind, str, int], list[float]] = defaultdict(lambda: [0, 0])
        self._recent: defaultdict[str, deque[Sample]] = defaultdict(lambda: deque(maxlen=timings.RECENT_JOBS))

    @property
    def has_news(self) -> bool:
        return bool(self._timings)

    def observe(self, attempts: Sequence[FinishedAttempt]) -> None:
        """They are of one task, and ended in one way."""
        if (kind := attempts[0].outcome.kind) == "unstarted":
            return
        tiny = []
        for attempt in attempts:
            if (
                kind == "done"
                and attempt.job.cost
                and attempt.outcome.elapsed < TINY_SECONDS
                and attempt.write_bytes < 4096
            ):
                tiny.append(attempt)
            else:
                self._add(attempt, 1)
        sample = tiny[:: len(tiny) // _SAMPLED | 1]
        for attempt in sample:
            self._add(attempt, len(tiny) / len(sample))

    def note(self, task: str, kind: HabitKind, name: str, band: int, times: float, amount: float) -> None:
        sums = self._habits[task, kind, name, band]
        sums[0] += times
        sums[1] += amount

    async def save(self, connection: Connection, night: date, setups: Mapping[str, str]) -> None:
        """`setups` has each task's label. What a lost connection takes with it is not sent again."""
        sums: dict[Any, Any] = self._timings
        rows = [Timing(task, night, setups[task], *key, *totals) for (task, *key), totals in sums.items()]
        habits = [
            Habit(task, night, kind, name, band, *n) for (task, kind, name, band), n in self._habits.items()
        ]
        recent = {task: list(samples) for task, samples in self._recent.items()}
        self._timings.clear()
        self._habits.clear()
        self._recent.clear()
        await timings.add(connection, rows, habits, recent)

    def _add(self, attempt: FinishedAttempt, weight: float) -> None:
        outcome, task, band, ended = (
            attempt.outcome,
            attempt.job.task.name,
            band_of(attempt.job.size),
            _ended(attempt),
        )
        (compute, wait), write = _work(attempt), attempt.write_seconds
        key = task, attempt.job.yields, ended, band, bucket_of(compute + wait)
        sums = self._timings.setdefault(key, [0.0] * 7)
        for place, amount in enumerate((1, attempt.job.size or 0, compute, wait, write)):
            sums[place] += weight * amount
        sums[5] += outcome.delay if ended == "snoozed" else 0
        sums[6] = max(sums[6], compute + wait + write)
        if ended == "done":
            self._recent[task].append(Sample(attempt.job.size, compute, wait))
            for kind, name, amount in _returned(attempt):
                self.note(task, kind, name, band, weight, weight * amount)


def _work(attempt: FinishedAttempt) -> tuple[float, float]:
    """Computing and waiting. Work that a checkpoint has kept counts once, with the attempt that ends the job."""
    outcome = attempt.outcome
    if attempt.has_advanced and outcome.kind != "done":
        return 0.0, 0.0
    own = outcome.duration - outcome.worked_before
    # A job that computes on several cores at once is planned as one that keeps one core busy.
    compute = min(outcome.compute, own)
    if outcome.kind != "done" or not outcome.worked_before:
        return compute, outcome.wait
    compute = outcome.duration * (compute / own if own > 0 else 1)
    return compute, max(0.0, outcome.duration - compute)


def _ended(attempt: FinishedAttempt) -> Ended:
    if attempt.outcome.kind == "done":
        return "done"
    if attempt.next_state.state == "waiting" and attempt.next_state.charged and not attempt.has_advanced:
        return "retried-again" if attempt.job.failures else "retried"
    return "snoozed" if attempt.outcome.kind == "snooze" else "other"


def _returned(attempt: FinishedAttempt) -> Iterator[tuple[HabitKind, str, float]]:
    for write in attempt.writes:
        if isinstance(write, PackedGraph):
            graph = _graph(write.graph)
            yield from _follow_ups(graph.jobs, write.join)
            yield from describe_stages(
                [job.task for job in graph.jobs], graph.downstreams, graph.upstreams, write.join
            )
        elif isinstance(write, PackedJobs):
            yield from _follow_ups(_children(write.jobs))


def _follow_ups(children: list[_Child], join: int | None = None) -> Iterator[tuple[HabitKind, str, float]]:
    for place, child in enumerate(children):
        kind: HabitKind = "follow-up" if child.size is None else "sized-follow-up"
        yield "join" if place == join else kind, child.task, child.size or 0
