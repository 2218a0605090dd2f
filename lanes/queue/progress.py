"""Storing how far running jobs are, and reading how far any job is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.units import format_seconds

# An attempt that has lost its claim must not overwrite what the next one says.
_SAVE = """
    insert into lanes.progress as p (job_id, claim, share, seconds_left, moved_at, stops_at)
    select id, claim, share, seconds_left, now() - quiet * interval '1s', now() + (patience - quiet) * interval '1s'
    from unnest($1::bigint[], $2::bigint[], $3::float8[], $4::float8[], $5::float8[], $6::float8[])
             g (id, claim, share, seconds_left, quiet, patience)
    where g.claim = (select u.claim from lanes.unfinished u where u.id = g.id) order by id
    on conflict (job_id) do update
    set (claim, share, seconds_left, moved_at, stops_at) =
        (excluded.claim, excluded.share, excluded.seconds_left, excluded.moved_at, excluded.stops_at),
        saved_at = now()
    where p.claim <= excluded.claim
"""
# Of the row `p`. It counts down between two saves, but not for a node that has gone silent.
SECONDS_LEFT = "(p.seconds_left - least(date_part('epoch', now() - p.saved_at), 2, p.seconds_left))"
_READ = f"""
    select o.id, o.task, o.key, coalesce(p.share, c.progress),
           case when u.claim is null then case when u.id is not null then c.remaining end
                when p.stops_at > now() then {SECONDS_LEFT} end,
           case when p.stops_at <= now() then date_part('epoch', now() - p.moved_at) end
    from unnest({{}}) given (job)
    cross join lateral (select id, task, key, generation from lanes.operations where id = job offset 0) o
    left join lateral (select id, claim, generation from lanes.unfinished where id = job offset 0) u on true
    left join lateral (select * from lanes.progress where job_id = job and claim = u.claim offset 0) p on true
    left join lateral (select progress, remaining from lanes.checkpoints
                       where job_id = job and generation = coalesce(u.generation, o.generation) offset 0) c on true
    where p.job_id is not null or c.progress is not null or c.remaining is not null
"""
_REPORTING = """array(select job_id from lanes.progress p
                      where claim = (select claim from lanes.unfinished where id = p.job_id))"""


class Report(NamedTuple):
    """`quiet` is the seconds since it last moved. For the rest, see `Pace` in policy/progress.py."""

    job_id: int
    claim: int
    share: float | None
    seconds_left: float | None
    quiet: float
    patience: float


@dataclass(frozen=True)
class Progress:
    """For a job that waits to resume, `seconds_left` is the work that remains."""

    share: float | None
    seconds_left: float | None
    # For how many seconds it has stood still, if that is far longer than its steps take.
    stopped_for: float | None

    def describe(self) -> str:
        # Rounded down, so that only all of it is 100%.
        parts = [] if self.share is None else [f"{int(100 * self.share + 1e-9)}%"]
        if self.stopped_for is not None:
            parts.append(f"no progress for {format_seconds(self.stopped_for)}")
        elif self.seconds_left is not None:
            parts.append(f"{format_seconds(max(1, round(self.seconds_left)))} left")
        return ", ".join(parts)


@dataclass(frozen=True)
class RunningJob:
    id: int
    task: str
    key: str
    progress: Progress


async def save(connection: Connection, reports: Sequence[Report]) -> None:
    await connection.execute(_SAVE, *zip(*reports, strict=True))


async def drop_ended(connection: Connection) -> None:
    """Also what dead nodes have left."""
    await connection.execute(
        """delete from lanes.progress where job_id = any(array(
               select job_id from lanes.progress p
               where claim is distinct from (select claim from lanes.unfinished where id = p.job_id)
               for update skip locked))"""
    )


async def of_jobs(connection: Connection, ids: Sequence[int]) -> dict[int, Progress]:
    rows = await connection.fetch(_READ.format("$1::bigint[]"), ids)
    return {row[0]: progress for row in rows if (progress := Progress(*row[3:])).describe()}


async def of_running_jobs(connection: Connection) -> list[RunningJob]:
    """Those that have stopped come first, and then those with the most time left."""
    rows = await connection.fetch(
        _READ.format(_REPORTING) + "order by 6 desc nulls last, 5 desc nulls last, 1"
    )
    jobs = (RunningJob(row[0], row[1], row[2], Progress(*row[3:])) for row in rows)
    return [job for job in jobs if job.progress.describe()]
