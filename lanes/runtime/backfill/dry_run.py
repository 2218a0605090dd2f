"""What a backfill would do, and how long that would take."""

import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from lanes.model.app import App
from lanes.runtime.backfill.request import Request
from lanes.runtime.budgeting.survey import take_survey
from lanes.runtime.learning import Learner
from lanes.store import backfills, nodes
from lanes.store.tally import Tally
from lanes.store.types import Connection

_NEWEST_WAVE = 2**63 - 1


@dataclass(frozen=True)
class Preview:
    """`seconds` is None if the task has no history and no estimate."""

    rows: int
    new: int
    duplicates: int
    conflicts: int
    replaced: int
    to_run: int
    at_a_time: int
    seconds: float | None


async def preview(connection: Connection, request: Request, app: App) -> Preview:
    learner = Learner()
    await learner.exchange(connection)
    estimate = learner.fit(request.task).estimate
    if earlier := await backfills.find_unfinished(connection, request.fingerprint):
        batches = request.batches(earlier.id, earlier.night, earlier.wave)
    else:
        night = request.config.window.night_of(await nodes.clock(connection))
        batches = request.batches(0, night, _NEWEST_WAVE if request.replace else 0)
    counts, work, longest = Counter[str](), 0.0, 0.0
    with closing(Tally()) as seen:
        for jobs in batches:
            for job, (outcome, unfinished) in zip(
                jobs, await backfills.foresee(connection, jobs), strict=True
            ):
                if outcome != "conflicts":
                    repeated = seen.count(job.key.encode()) > 1
                    same = seen.count(b"\0".join((job.key.encode(), job.args))) > 1
                    if repeated:
                        outcome = "duplicates" if same else "conflicts"
                    elif unfinished or outcome == "replaced":
                        counts["to_run"] += 1
                        seconds = estimate(job.size)
                        work, longest = work + seconds, max(longest, seconds)
                counts[outcome] += 1
    config, task = request.config, request.task
    budget = (await take_survey(connection, config)).budget(config, app, learner.footprints)
    places = budget.lanes[task.lane].workers
    if task.rules.partner:
        places = min(places, config.partners[task.rules.partner].concurrency)
    tallies = {name: counts[name] for name in ("new", "duplicates", "conflicts", "replaced", "to_run")}
    return Preview(len(request.rows), **tallies, at_a_time=places, seconds=forecast(work, longest, places))


def forecast(work: float, longest: float, places: int) -> float | None:
    """The seconds that the jobs need with their lane to themselves."""
    return None if math.isinf(work) else max(work / places, longest)
