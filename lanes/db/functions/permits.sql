-- Advisory locks of the class 1818324595 guard a partner's permits.

-- Gives a node up to `target` permits out of those that are free, and never takes the `keep` that it uses.
create or replace function lanes.lease_permits(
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
create or replace function lanes.share_health(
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

-- Takes the seconds since that, and returns the same for the other nodes.
create or replace function lanes.share_success(name text, node bigint, ago float8) returns float8
language sql as $$
    update lanes.permits set served_at = now() - make_interval(secs => ago)
    where partner = name and node_id = node and ago is not null;
    select date_part('epoch', now() - max(served_at)) from lanes.permits where partner = name and node_id <> node;
$$;
