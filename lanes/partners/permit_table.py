"""A partner's permits, rate and health, as all nodes share them."""

from typing import NamedTuple

from lanes.db.types import Connection


class Ask(NamedTuple):
    """The arguments of `lanes.lease_permits` that follow the partner and the node."""

    serial: int
    keep: int
    target: int
    wanted: int
    limit: int
    good_for: float
    timeout: float
    slowest: float


class News(NamedTuple):
    """Those of `lanes.share_health` and `lanes.share_success`."""

    pause: float | None
    down_for: float | None
    recovered: bool
    probe_for: float | None
    cause: str
    served_ago: float | None


class Lease(NamedTuple):
    held: int
    limit: int
    # What each of the other nodes wants.
    demands: dict[int, int]
    clock: float


class Health(NamedTuple):
    pause: float
    down_for: float | None
    probed_elsewhere: bool
    cause: str
    served_elsewhere_ago: float | None


async def exchange(
    connection: Connection, partner: str, node_id: int, ask: Ask, news: News
) -> tuple[Lease, Health]:
    ((held, limit, rivals, demands, clock, *health),) = await connection.fetch(
        """
        select l.*, date_part('epoch', now()), h.*, lanes.share_success($1, $2 + 0 * l.granted, $16)
        from lanes.lease_permits($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) l,
             -- It names l so that it runs second, under the partner's lock.
             lanes.share_health($1, $2 + 0 * l.granted, $11, $12, $13, $14, $15) h
        """,
        *(partner, node_id, *ask, *news),
    )
    return Lease(held, limit, dict(zip(rivals, demands, strict=True)), clock), Health(*health)


async def book_turns(connection: Connection, partner: str, turns: int, gap: float) -> float:
    """Books the next `turns` of the rate, `gap` seconds apart. Returns the seconds until the first."""
    seconds: float = await connection.fetchval(
        """
        insert into lanes.partner_turns as last values ($1, clock_timestamp(), $2)
        on conflict (partner) do update
        set start_at = greatest(clock_timestamp(), last.start_at + make_interval(secs => last.turns * $3::float8)),
            turns = $2
        -- Bookings come too often to wait for the disk, and a crash takes longer than the gap that it loses.
        returning date_part('epoch', start_at - clock_timestamp()), set_config('synchronous_commit', 'off', true)
        """,
        *(partner, turns, gap),
    )
    return seconds


async def outlive(connection: Connection, name: str, host: str) -> None:
    """For when the earlier nodes of this name and host are known to be dead, with their connections closed.

    The partner may not have noticed that, so their permits stay taken for as long as a request takes.
    """
    await connection.execute(
        """
        with dead as (select id from lanes.nodes where name = $1 and host = $2 and stopped_at is not null),
             resigned as (update lanes.partners set probes_until = least(probes_until, now())
                          where prober in (table dead))
        update lanes.permits set good_until = least(good_until, now()), timeout = least(timeout, slowest)
        where node_id in (table dead)
        """,
        name,
        host,
    )


async def give_up(connection: Connection, node_id: int) -> None:
    """For a node that has ended its last request."""
    await connection.execute(
        """
        with resigned as (update lanes.partners set probes_until = now() where prober = $1)
        delete from lanes.permits where node_id = $1 returning pg_notify('lanes', 'partner:' || partner)::text
        """,
        node_id,
    )
