-- Limits that hold over all nodes. Advisory locks of the class 1818324594 are numbered write turns, and
-- those of 1818324595 guard a partner's permits.

-- Waits for one of `most` turns to apply writes, and keeps it to the end of the transaction.
-- Only the first in line looks for a free one, so no session is overtaken.
create function lanes.take_write_turn(most integer) returns void
language plpgsql set lock_timeout = 0 as $$
declare
    turns constant integer := 1818324594;
    pause float8 := 0.0005;
begin
    perform pg_advisory_lock(turns, 0);
    <<looking>> loop
        for turn in 1..most loop
            exit looking when pg_try_advisory_xact_lock(turns, turn);
        end loop;
        perform pg_sleep(pause);
        pause := least(pause * 1.2, 0.05);
    end loop;
    perform pg_advisory_unlock(turns, 0);
exception when others or query_canceled then
    perform pg_advisory_unlock(turns, 0);
    raise;
end $$;

-- How many of a partner's permits each node holds, and how many it could use.
create table lanes.permits (
    partner    text not null,
    node_id    bigint not null,
    -- Counts the node's reports, so that one that arrives late changes nothing.
    serial     bigint not null,
    held       integer not null,
    wanted     integer not null,
    -- The limit in this node's config. The lowest among the nodes at work is the one in force.
    most       integer not null,
    -- The node sends nothing after this, unless it has reported again.
    good_until timestamptz not null,
    timeout    interval not null,
    -- The longest of its recent requests.
    slowest    interval not null,
    primary key (partner, node_id)
);

create table lanes.partners (
    name         text primary key,
    paused_until timestamptz,
    down_since   timestamptz,
    cause        text,
    -- The one node that may try a partner that is down.
    prober       bigint,
    probes_until timestamptz
);

-- The last turns of a partner's rate that were booked.
create table lanes.partner_turns (
    partner  text primary key,
    start_at timestamptz not null,
    turns    integer not null
);

-- Gives a node up to `target` permits out of those that are free, and never takes the `keep` that it uses.
create function lanes.lease_permits(
    name text, node bigint, report bigint, keep integer, target integer, demand integer, own_limit integer,
    good_for float8, request_timeout float8, slowest_request float8,
    out granted integer, out limit_in_force integer, out rivals bigint[], out demands integer[]
)
language plpgsql as $$
declare
    before lanes.permits;
    taken integer;
begin
    perform pg_advisory_xact_lock(1818324595, hashtext(name));
    select * into before from lanes.permits where partner = name and node_id = node;
    granted := 0; limit_in_force := own_limit; rivals := '{}'; demands := '{}';
    if before.serial >= report or not exists (select from lanes.nodes where id = node and stopped_at is null) then
        return;
    end if;
    -- A dead node's last request may be at the partner until its timeout.
    delete from lanes.permits p
    where partner = name and good_until + timeout * least(held, 1) < now()
      and not exists (select from lanes.nodes where id = p.node_id and stopped_at is null);

    select coalesce(sum(held), 0), least(own_limit, min(most) filter (where active)),
           coalesce(array_agg(node_id order by node_id) filter (where active), '{}'),
           coalesce(array_agg(wanted order by node_id) filter (where active), '{}')
    into taken, limit_in_force, rivals, demands
    from (select *, wanted > 0 and good_until > now() as active
          from lanes.permits where partner = name and node_id <> node) others;

    granted := greatest(least(keep, coalesce(before.held, 0)), least(target, limit_in_force - taken));
    insert into lanes.permits
    values (name, node, report, granted, demand, own_limit, clock_timestamp() + make_interval(secs => good_for),
            make_interval(secs => request_timeout), make_interval(secs => slowest_request))
    on conflict (partner, node_id) do update
    set (serial, held, wanted, most, good_until, timeout, slowest) =
        (report, granted, demand, own_limit, excluded.good_until, excluded.timeout, excluded.slowest);
    if granted < before.held and cardinality(rivals) > 0
       or demand > greatest(granted, before.wanted) and taken > 0 then
        perform pg_notify('lanes', 'partner:' || name);
    end if;
end $$;

-- Takes a node's news of a partner, and answers with what all nodes know. Times are seconds from now.
-- `probe_for` asks to be the prober for that long, which is granted if no other node is.
create function lanes.share_health(
    partner text, node bigint, new_pause float8, new_outage float8, recovered boolean, probe_for float8,
    new_cause text,
    out pause float8, out down_for float8, out probed_elsewhere boolean, out last_cause text
)
language plpgsql as $$
declare
    known lanes.partners;
begin
    if new_pause is not null or new_outage is not null then
        insert into lanes.partners (name) values (partner) on conflict do nothing;
    end if;
    -- An outage that nobody has looked at for an hour is no news.
    update lanes.partners set down_since = null, prober = null, probes_until = null
    where name = partner and (recovered or probes_until < now() - interval '1 hour');
    update lanes.partners
    set paused_until = greatest(paused_until, now() + make_interval(secs => new_pause)),
        down_since = coalesce(down_since, now() - make_interval(secs => new_outage)), cause = new_cause
    where name = partner and (new_pause is not null or new_outage is not null);
    update lanes.partners set prober = node, probes_until = now() + make_interval(secs => probe_for)
    where name = partner and down_since is not null and probe_for is not null
      and (prober is null or prober = node or probes_until < now());
    if new_pause is not null or new_outage is not null or recovered then
        perform pg_notify('lanes', 'partner:' || partner);
    end if;

    select * into known from lanes.partners where name = partner;
    pause := greatest(date_part('epoch', known.paused_until - clock_timestamp()), 0);
    down_for := date_part('epoch', now() - known.down_since);
    probed_elsewhere := coalesce(known.prober <> node and known.probes_until >= now(), false);
    last_cause := coalesce(known.cause, '');
end $$;
