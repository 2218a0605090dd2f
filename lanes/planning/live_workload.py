"""Turns a snapshot of the live queue into a workload."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lanes.config.file import Config
from lanes.model.task import Backoff
from lanes.planning.condensing import condense
from lanes.planning.history import Child, History, Times, reply_p95
from lanes.planning.job_graph import JobGraph
from lanes.planning.node_setup import Declared, Setup
from lanes.planning.node_speed import Appetite, cores_got, gap_between, handover
from lanes.planning.plan import Frame
from lanes.planning.snapshot import ONE_BY_ONE, Queued, QueuedGraph, Snapshot
from lanes.planning.workload import Batch, Behaviour, Link, Obstacle, Site, Workload
from lanes.policy.critical_path import seconds_on_path
from lanes.policy.footprints import learned_peak
from lanes.policy.order import TINY_SECONDS

_GENERATIONS = 8
_MOST_BATCHES = 20_000
# A job is a giant if it takes this many times as long as the next of its task.
_GIANT = 4
# Well before this, a node gives back the tiny jobs that it has claimed and not started.
_HUNG_SECONDS = 5.0
# A forecast that lasted longer than this was giving way.
_FORECAST_CPU_SECONDS = 2.0
NO_NODE = "cannot be forecast: no node runs that task"
_ENDLESS = "cannot be forecast: each round of follow-ups brings another"
_UNRESOLVED = "cannot be forecast: no node has yet worked out what their `after=` waits for"
_NO_HISTORY = "cannot be forecast: the task has no timings yet. `lanes measure` takes some"


def live_workload(config: Config, snapshot: Snapshot, setups: Sequence[Setup], frame: Frame) -> Workload:
    return _Reader(config, snapshot, setups, frame).read()


class _Reader:
    def __init__(self, config: Config, snapshot: Snapshot, setups: Sequence[Setup], frame: Frame) -> None:
        self._config, self._snapshot = config, snapshot
        # Seconds from now to the start of the plan, and to the deadline.
        self._lead, self._deadline = (
            (at - snapshot.now).total_seconds() for at in (frame.start, frame.deadline)
        )
        self._serving = [setup for setup in setups if not setup.draining]
        self._setups = self._serving or setups
        self._declared = {name: task for setup in reversed(setups) for name, task in setup.tasks.items()}
        self._histories = dict(self._read_histories())
        self._largest = {r.task: r.largest for r in sorted(snapshot.queued, key=lambda r: r.largest or 0)}
        self._oldest_claims = {
            (r.task, r.node): r.running_for for r in sorted(snapshot.rows, key=lambda r: r.running_for)
        }
        self._batches: list[Batch] = []
        self._unknown: Counter[tuple[str, str]] = Counter()
        self._stuck: Counter[tuple[str, str, str | None]] = Counter()

    def read(self) -> Workload:
        for row in self._snapshot.queued:
            self._add(row)
        self._mark_giants()
        if self._snapshot.graph:
            self._add_graph(self._snapshot.graph)
        for name, jobs in self._snapshot.unresolved.items():
            if (task := self._declared.get(name)) and task.has_after and name in self._histories:
                self._unknown[name, _UNRESOLVED] += jobs
        self._add_follow_ups()
        down = {name: seconds for setup in self._setups for name, seconds in setup.down.items()}
        workload = Workload(
            self._config,
            tuple(setup.site for setup in self._setups),
            {
                name: self._behaviour(name, task)
                for name, task in sorted(self._declared.items())
                if self._labels(name)
            },
            tuple(self._batches),
            tuple(Obstacle(task, jobs, reason) for (task, reason), jobs in self._unknown.items()),
            tuple(Obstacle(task, jobs, reason, name) for (task, reason, name), jobs in self._stuck.items()),
            # With nothing else to go by, an outage lasts as long again.
            {name: seconds - self._lead for name, seconds in down.items() if seconds > self._lead},
            reply_p95(self._snapshot.habits),
            notes=tuple(dict.fromkeys(self._doubts())),
        )
        sites = (self._with_cores(s, b.cores) for s, b in zip(workload.sites, workload.budgets, strict=True))
        workload = replace(workload, sites=tuple(sites), batches=tuple(self._within_budget(workload)))
        return replace(workload, batches=_uncrowded(workload))

    def _within_budget(self, workload: Workload) -> Iterator[Batch]:
        """A learned peak may be that of one job that failed for it. The others are given all there is."""
        for batch in workload.batches:
            most = workload.largest_jobs[batch.task]
            learned = not self._declared[batch.task].memory
            yield replace(batch, memory=most) if learned and batch.memory > most else batch

    def _read_histories(self) -> Iterator[tuple[str, History]]:
        rows, habits = _by_task(self._snapshot.timings), _by_task(self._snapshot.habits)
        # The tail of a run that is over says less than that run's sums do.
        under_way = any(row.node for row in self._snapshot.rows)
        for name in self._declared:
            if any(row.ended == "done" for row in rows[name]):
                recent = self._snapshot.recent.get(name, ()) if under_way else ()
                yield name, History(rows[name], habits[name], recent, self._labels(name))

    def _labels(self, task: str) -> set[str]:
        """Of the setups that are planned to run it."""
        return {setup.label(setup.tasks[task].lane) for setup in self._setups if task in setup.tasks}

    def _behaviour(self, name: str, task: Declared) -> Behaviour:
        partners = self._config.partners
        holds = task.partner if task.partner in partners else None
        plain = Behaviour(task.lane, holds=holds, attempts=task.attempts, backoff=Backoff(*task.backoff))
        if (history := self._histories.get(name)) is None:
            return plain
        on_lane = {other for other, declared in self._declared.items() if declared.lane == task.lane}
        setbacks: dict[str, Any] = history.setbacks()
        return replace(
            plain,
            uses=tuple(use for use in history.uses() if use.partner in partners),
            shape=history.shape,
            doubt=history.doubt,
            gap=gap_between(sample for sample in self._snapshot.samples if sample.task in on_lane),
            handover=handover(sample for sample in self._snapshot.samples if sample.task in on_lane),
            offloads=history.offloads,
            longest_seen=history.longest,
            **setbacks,
        )

    def _add_graph(self, queued: QueuedGraph) -> None:
        exact = sum(kind.like.jobs for kind in queued.members) <= ONE_BY_ONE
        by_size: dict[tuple[str, float | None], float] = {}

        def estimate(name: str, size: float | None, given: float | None) -> float:
            if given is not None:
                return given
            if size and not exact:
                size = 2 ** (round(16 * math.log2(size)) / 16)
            if (name, size) not in by_size:
                task = self._declared.get(name)
                times = task and self._times(Queued(name, 1, size=size), task)
                by_size[name, size] = seconds_on_path(times.busy if times else math.inf, size)
            return by_size[name, size]

        graph = JobGraph(queued, estimate, self._deadline)
        for (name, reason), jobs in graph.leave_out(self._obstacle).items():
            self._count_out(name, reason, jobs)
        places: list[frozenset[int]] = []
        for row, after, path, at_latest, chains, key in condense(graph):
            links = tuple(
                link._replace(batches=found)
                for link in after
                if (found := frozenset().union(*(places[group] for group in link.batches)))
            )
            at_latest = None if at_latest is None else max(0.0, at_latest - self._lead)
            places.append(self._add(row, after=links, path=path, at_latest=at_latest, chains=chains, key=key))

    def _add(self, row: Queued, **ties: Any) -> frozenset[int]:
        """`ties` are the fields of a batch that place it among others. Returns the batches that it made."""
        first = len(self._batches)
        if obstacle := self._obstacle(row):
            if not row.backfill and (not row.node or obstacle == NO_NODE):
                self._count_out(row.task, obstacle, row.jobs)
            return frozenset()
        task = self._declared[row.task]
        if row.task not in self._histories and not (row.backfill or row.resumes or row.left is not None):
            self._unknown[row.task, _NO_HISTORY] += row.jobs
        if row.jobs > 1 and row.size and row.largest and row.size < row.largest == self._largest[row.task]:
            rest = (row.size * row.jobs - row.largest) / (row.jobs - 1)
            self._append(row._replace(jobs=1, size=row.largest), task, ties)
            row = row._replace(jobs=row.jobs - 1, size=max(0.0, rest))
        self._append(row, task, ties)
        return frozenset(range(first, len(self._batches)))

    def _count_out(self, name: str, reason: str, jobs: int) -> None:
        if task := self._declared.get(name):
            self._stuck[name, reason, f"lane:{task.lane}"] += jobs
        else:
            self._unknown[name, NO_NODE] += jobs

    def _append(self, row: Queued, task: Declared, ties: dict[str, Any]) -> None:
        times = self._times(row, task)
        if times is None and "after" not in ties:
            return
        # In a graph, a job of unknown length still holds its dependents behind its upstream jobs.
        times = times or Times(0.0, 0.0, 0.0)
        lane_memory = any(s.site.lanes[task.lane].memory for s in self._setups if task.lane in s.site.lanes)
        bands = self._snapshot.footprints.get(row.task, {})
        batch = Batch(
            *(row.task, row.jobs, *times, row.rank, row.estimate),
            memory=task.memory or (0 if lane_memory else learned_peak(bands, row.size)),
            due=max(0.0, row.due - self._lead),
            failures=row.failures,
            backfill=row.backfill,
            pinned=row.pinned,
            lock=row.lock,
            size=row.size,
            **ties,
        )
        if row.needed_by is not None:
            path = self._deadline - row.needed_by + batch.expected if batch.path is None else batch.path
            batch = replace(batch, needed_by=row.needed_by - self._lead, path=path)
        if started := self._started(row, times):
            paced = row.left is not None
            spent = 0.0 if paced else row.running_for * self._headway(row.task)
            self._batches.append(
                replace(batch, count=started, node=row.node, spent=spent, paced=paced, chains=None)
            )
        if started < row.jobs:
            self._batches.append(replace(batch, count=row.jobs - started))

    def _started(self, row: Queued, times: Times) -> int:
        """Tiny jobs are claimed by the hundred, ahead of their start. A claim that lasts has one that hangs."""
        if row.node is None:
            return 0
        if times.busy > TINY_SECONDS or row.left is not None:
            return row.jobs
        if row.running_for > _HUNG_SECONDS and row.running_for == self._oldest_claims.get(
            (row.task, row.node)
        ):
            del self._oldest_claims[row.task, row.node]
            return 1
        return 0

    def _obstacle(self, row: Queued) -> str | None:
        if (task := self._declared.get(row.task)) is None:
            return NO_NODE
        able = [setup.site.name for setup in self._serving if row.task in setup.tasks]
        if not able:
            return "cannot start: each node that runs the task is draining. `lanes nodes` lists them"
        working = {setup.site.name for setup in self._serving if task.lane not in setup.without_workers}
        if not working.intersection([row.pinned] if row.pinned in able else able):
            return f"cannot start: the lane {task.lane} has no workers. `lanes status` says why"
        if row.pinned and row.pinned not in able and self._snapshot.setups:
            return f"cannot start: they were sent to node {row.pinned}, which is not there to take them"
        paused = {("task", row.task), ("lane", task.lane)}.intersection(self._snapshot.paused)
        return "cannot start while paused. `lanes resume` ends that" if paused and not row.node else None

    def _times(self, row: Queued, task: Declared) -> Times | None:
        given = row.estimate if row.left is None else row.left
        if (history := self._histories.get(row.task)) is None:
            guess = task.estimate if given is None else given
            if guess is None:
                return None
            lane = next(s.site.lanes[task.lane] for s in self._setups if task.lane in s.site.lanes)
            return Times(0.0, guess, 0.0) if lane.kind == "async" else Times(guess, 0.0, 0.0)
        times = history.times(row.size)
        is_measured = row.resumes or row.left is not None
        if given is None or (history.knows_sizes(row.size) and not is_measured) or not times.busy:
            return times
        scale = given / times.busy
        return Times(times.compute * scale, times.wait * scale, times.write)

    def _headway(self, task: str) -> float:
        """The share of their time in which the task's latest jobs were not queuing for a core or a permit."""
        samples = [sample for sample in self._snapshot.samples if sample.task == task]
        return 1 - sum(sample.stalled for sample in samples) / (
            sum(sample.elapsed for sample in samples) or 1
        )

    def _mark_giants(self) -> None:
        places: defaultdict[str, list[int]] = defaultdict(list)
        for index in sorted(range(len(self._batches)), key=lambda index: -self._batches[index].busy):
            places[self._batches[index].task].append(index)
        for first, second in (indexes[:2] for indexes in places.values() if len(indexes) > 1):
            longest = self._batches[first]
            if longest.count == 1 and longest.busy > _GIANT * self._batches[second].busy:
                self._batches[first] = replace(longest, giant=True)

    def _add_follow_ups(self) -> None:
        """A night whose jobs bring more jobs must not be said to fit without them."""
        first, owed = 0, defaultdict[tuple[str, bool], float](float)
        joins: dict[int, frozenset[int]] = {}
        for _ in range(_GENERATIONS):
            parents, first = range(first, len(self._batches)), len(self._batches)
            for index in parents:
                if join := self._add_children(index, owed):
                    joins[index] = join
            if len(self._batches) > _MOST_BATCHES:
                break
        for batch in self._batches[first:]:
            if not batch.backfill and self._children(batch):
                self._unknown[batch.task, _ENDLESS] += batch.count
        # A join stands for the job that split. Its own join was added after it.
        for index in reversed(joins):
            joins[index] = joins[index].union(*(joins.get(join, ()) for join in joins[index]))
        for index, batch in enumerate(self._batches if joins else ()):
            more = [
                link._replace(batches=found)
                for link in batch.after
                if (found := frozenset().union(*(joins.get(other, ()) for other in link.batches)))
            ]
            self._batches[index] = replace(batch, after=(*batch.after, *more)) if more else batch

    def _children(self, batch: Batch) -> list[Child]:
        history = self._histories.get(batch.task)
        return history.children(batch.size) if history else []

    def _add_children(self, index: int, owed: defaultdict[tuple[str, bool], float]) -> frozenset[int]:
        """Returns the batches of its joins. `owed` keeps the fractions of jobs that earlier batches left over."""
        batch, made, joins = self._batches[index], dict[str, frozenset[int]](), frozenset[int]()
        for child in self._children(batch):
            owed[child.task, batch.backfill] += child.per_job * batch.count
            if (jobs := int(owed[child.task, batch.backfill] + 0.5)) <= 0:
                continue
            owed[child.task, batch.backfill] -= jobs
            waits, depth = (dict.fromkeys(made, True), 1.0) if child.is_join else child.stage or ({}, 1.0)
            # Several parents each return a graph of their own, and those do not wait for each other.
            after = tuple(
                Link(made[task], float(for_all and batch.count == 1))
                for task, for_all in waits.items()
                if made.get(task)
            )
            chains = math.ceil(jobs / depth) if depth > 1 else None
            ties = {"after": after, "chains": chains} if child.is_join or child.stage else {}
            row = Queued(child.task, jobs, batch.rank if batch.backfill else 0, batch.backfill, child.size)
            added = self._add(row, parent=index, **ties)
            made[child.task] = made.get(child.task, frozenset()) | added
            joins |= added if child.is_join else frozenset()
            if child.task in self._histories and self._declared[child.task].has_after and not batch.backfill:
                self._unknown[child.task, _UNRESOLVED] += jobs
        return joins

    def _doubts(self) -> Iterator[str]:
        tonight = [batch for batch in self._batches if not batch.backfill]
        if expected := sum(batch.count for batch in tonight if batch.parent is not None):
            yield f"{expected:,} follow-up jobs are counted, as past nights suggest."
        if yielding := sum(row.jobs for row in self._snapshot.queued if row.backfill) + sum(
            batch.count for batch in self._batches if batch.backfill and batch.path is not None
        ):
            yield f"{yielding:,} jobs of backfills yield to the night, and are no part of the deadline."
        for batch in tonight:
            task, history = batch.task, self._histories.get(batch.task)
            if history and history.elsewhere:
                yield f"The timings of {task} come from other hardware or lane sizes: {history.elsewhere}."
            if self._declared[task].locks:
                yield f"Jobs of {task} take locks. Waiting for one is counted only once a job has met it."
            if history and batch.size and history.largest_size and batch.size > 2 * history.largest_size:
                yield f"Some jobs of {task} are over twice the largest size that was measured."

    def _with_cores(self, site: Site, budgeted: float) -> Site:
        """Only process jobs show how long they queued for a core, and only those that queue for nothing else."""
        clean = {
            name
            for name, task in self._declared.items()
            if not task.partner and site.runs(name, task.lane) and site.lanes[task.lane].kind == "process"
        }
        appetites = []
        for s in self._snapshot.samples:
            if s.node == site.name:
                share = (s.compute + s.stalled * (s.task in clean)) / s.elapsed
                measured = s.task in clean and s.start >= self._snapshot.samples_from
                appetites.append(
                    Appetite(s.start, s.start + s.elapsed, share, s.compute if measured else None)
                )
        for row in self._snapshot.rows:
            if row.node != site.name:
                continue
            # A job of an unknown task is taken to compute.
            history = self._histories.get(row.task)
            times = history.times(row.size) if history else Times(1.0, 0.0, 0.0)
            if times.busy > TINY_SECONDS:
                appetites.append(Appetite(-row.running_for, 0.0, row.jobs * times.compute / times.busy))
        if span := self._snapshot.forecasting.get(site.name):
            # It took a core for a moment. In a short sample, that would pass for a lasting load.
            appetites.append(
                Appetite(*span, _FORECAST_CPU_SECONDS / max(span[1] - span[0], _FORECAST_CPU_SECONDS))
            )
        got = cores_got(appetites, budgeted)
        # A limit that the config sets is planned on even where nothing enforces it.
        most = budgeted if site.node.cpus or site.node.reserve_cpus else site.machine.cpus.amount
        return replace(site, measured_cores=got and min(got, most))


def _uncrowded(workload: Workload) -> tuple[Batch, ...]:
    """A reported speed already has the queuing for cores in it, which the simulation would add again."""
    wanted = defaultdict[tuple[str, str | None], float](float)
    for batch in workload.batches:
        if batch.node and batch.busy:
            for lane in (None, workload.tasks[batch.task].lane):
                wanted[batch.node, lane] += batch.count * batch.compute / batch.busy
    sites = {site.name: (site, cores) for site, cores in zip(workload.sites, workload.cores, strict=True)}

    def alone(batch: Batch) -> Batch:
        if not batch.paced or batch.node not in sites:
            return batch
        (site, cores), lane = sites[batch.node], workload.tasks[batch.task].lane
        cap = (lane in site.lanes and site.lanes[lane].max_cpus) or math.inf
        crowding = max(1.0, wanted[site.name, None] / cores, wanted[site.name, lane] / cap)
        return replace(batch, compute=batch.compute / crowding)

    return tuple(map(alone, workload.batches))


def _by_task(rows: Sequence[Any]) -> defaultdict[str, list[Any]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.task].append(row)
    return grouped
