-- A claim on many tiny jobs of one task, none of which has been tried. Marking each as running would cost more
-- than running it, so their rows stay `waiting`, and other claims pass over them. A job leaves `jobs` when it is
-- done. If it ends otherwise, takes long, is cancelled or has a hand in a split, it is first firmed up: its row
-- gets the claim after all.
create table lanes.reservations (
    claim      bigint primary key,
    node_id    bigint not null,
    claimed_at timestamptz not null,
    -- No id in `jobs` is greater. Jobs mostly go in the order of their ids, so this saves reading the list.
    last_job   bigint not null,
    task       text collate "C" not null,
    jobs       bigint[] not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500,
        toast.autovacuum_vacuum_scale_factor = 0, toast.autovacuum_vacuum_threshold = 5000);

alter table lanes.reservations alter jobs set storage external;

-- Whoever could use the queue before can still do so.
do $$
declare
    given record;
begin
    for given in
        select privilege_type, case when grantee = 0 then 'public' else grantee::regrole::text end as role
        from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) where oid = 'lanes.jobs'::regclass
    loop
        execute format('grant %s on lanes.reservations to %s', given.privilege_type, given.role);
    end loop;
end $$;

-- A function, so that no statistics can talk the planner out of hashing its rows.
create function lanes.reserved(tasks text[]) returns setof bigint
language plpgsql stable rows 100 as $$
begin
    return query select unnest(jobs) from lanes.reservations where task = any(tasks);
end $$;

-- Being volatile, it sees reservations that committed after the calling statement began. Whoever makes one holds
-- its jobs' row locks until then, so the answer is final for jobs that the caller has locked.
create function lanes.reserved_among(ids bigint[], tasks text[]) returns bigint[]
language plpgsql volatile as $$
declare
    reserved constant bigint[] := array(
        select unnest(jobs) from lanes.reservations
        where task = any(tasks) and last_job >= (select min(id) from unnest(ids) id)
    );
begin
    return case when reserved = '{}' then reserved else array(select unnest(ids) intersect select unnest(reserved)) end;
end $$;

create function lanes.unreserve(held lanes.reservations, ids bigint[]) returns void
language plpgsql as $$
declare
    kept constant bigint[] := array(select unnest(held.jobs) except select unnest(ids));
begin
    if kept = '{}' then
        delete from lanes.reservations where claim = held.claim;
    else
        update lanes.reservations set jobs = kept where claim = held.claim;
    end if;
end $$;

-- Does for reserved jobs that are done what lanes.settle does for any. Returns the places, from 1, of those that
-- it left to lanes.settle, because they have been replaced or firmed up.
--
-- `tokens` are all the reservations that the transaction will touch. They are locked last, so that sessions
-- can finish parts of one at the same time, and in one order.
create function lanes.finish(
    node text, tokens bigint[], ids bigint[], claims bigint[], tasks text[], results text[], ages float8[],
    queued real[], elapsed real[], compute real[], stalled real[], write real[], peaks bigint[], workers smallint[]
) returns integer[]
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
declare
    holder constant bigint := (select min(node_id) from lanes.reservations where claim = any(tokens));
    moment constant timestamptz := clock_timestamp();
    accepted bigint[];
    places integer[];
    refused integer[] := '{}';
    held lanes.reservations;
begin
    with done as (
        update lanes.jobs j
        set state = 'done', finished_at = moment, attempt = 1, node_id = holder, result = g.result::jsonb
        from (select unnest(ids), unnest(claims), unnest(results), generate_series(1, cardinality(ids)))
             g (id, claim, result, place)
        -- This is the fence. coalesce hides it from the partial indexes, which stale statistics would favour.
        where j.id = g.id and coalesce(
            j.state = 'waiting' and j.attempt = 0 and j.generation = 1
            and (g.id, g.claim) in (select unnest(jobs), claim from lanes.reservations where claim = any(tokens)),
            false)
        returning j.id, g.place
    )
    select coalesce(array_agg(id), '{}'), array_agg(place) into accepted, places from done;
    if cardinality(accepted) < cardinality(ids) then
        refused := array(select generate_series(1, cardinality(ids)) except select unnest(places));
    end if;

    insert into lanes.attempts (job_id, claim, generation, number, task, node, worker, outcome, charged,
                                started_at, queued, elapsed, compute, wait, stalled, write, peak_memory)
    select g.id, g.claim, 1, 1, g.task, finish.node, g.worker, 'done', false, moment - make_interval(secs => g.age),
           g.queued, g.elapsed, g.compute, greatest(g.elapsed - g.compute - g.stalled, 0), g.stalled, g.write, g.peak
    from (select unnest(ids), unnest(claims), unnest(tasks), unnest(ages), unnest(finish.queued),
                 unnest(finish.elapsed), unnest(finish.compute), unnest(finish.stalled), unnest(finish.write),
                 unnest(peaks), unnest(workers), generate_series(1, cardinality(ids)))
         g (id, claim, task, age, queued, elapsed, compute, stalled, write, peak, worker, place)
    where g.place <> all(refused);

    for held in select * from lanes.reservations where claim = any(tokens) order by claim for update loop
        perform lanes.unreserve(held, accepted);
    end loop;
    return refused;
end $$;

-- Moves these claims, if they are reservations, onto their jobs' rows. A job that was replaced meanwhile becomes
-- what it would have been had its row held the claim all along.
create function lanes.firm_up(ids bigint[], claims bigint[]) returns void
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    held lanes.reservations;
    given bigint[];
begin
    for held in select * from lanes.reservations where claim = any(claims) order by claim for update loop
        given := array(select id from unnest(ids, claims) g (id, claim) where claim = held.claim
                       intersect select unnest(held.jobs));
        update lanes.jobs
        set state = 'running', claim = held.claim, claimed_at = held.claimed_at, node_id = held.node_id,
            attempt = 1, generation = 1, replaced = generation > 1
        where id = any(given) and coalesce(state = 'waiting' and attempt = 0, false);
        perform lanes.unreserve(held, given);
    end loop;
end $$;

-- Firms up those of these jobs that are reserved, and says whether any was.
create function lanes.firm_up_jobs(ids bigint[]) returns boolean
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    found_ids bigint[];
    claims bigint[];
begin
    -- With their rows locked, none can be reserved unseen.
    perform from lanes.jobs where id = any(ids) order by id for update;
    select array_agg(job), array_agg(claim) into found_ids, claims
    from lanes.reservations, unnest(jobs) job where coalesce(job in (select unnest(ids)), false);
    perform lanes.firm_up(found_ids, claims);
    return found_ids is not null;
end $$;

-- Firms up what a node reserved before `made_before`, passing over what others have locked.
create function lanes.firm_up_node(node bigint, made_before timestamptz) returns void
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    held lanes.reservations;
    free bigint[];
begin
    for held in
        select * from lanes.reservations where node_id = node and claimed_at < made_before for update skip locked
    loop
        free := array(select id from lanes.jobs where id = any(held.jobs) for update skip locked)
                || array(select unnest(held.jobs) except select id from lanes.jobs where id = any(held.jobs));
        perform lanes.firm_up(free, array_fill(held.claim, array[cardinality(free)]));
    end loop;
end $$;

alter function lanes.take_back rename to take_back_running;

-- Takes back all that a node holds, and returns how many jobs that was.
create function lanes.take_back(dead_node bigint, reason text) returns integer
language sql as $$
    select lanes.firm_up_node(dead_node, 'infinity');
    select lanes.take_back_running(dead_node, reason);
$$;
