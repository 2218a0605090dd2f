-- A hash of the app's source files, as the node pinned them at its start.
alter table lanes.nodes add app_version text;
alter table lanes.attempts add app_version text;

-- These two now record it. The attempts of one call are all of one node.
create or replace function lanes.settle(
    node text, ids bigint[], claims bigint[], generations integer[], numbers integer[], states text[],
    outcomes text[], charges boolean[], delays float8[], results text[], errors text[], tracebacks text[],
    ages float8[], queued real[], elapsed real[], compute real[], wait real[], stalled real[], write real[],
    peaks bigint[], workers smallint[], nights date[] default null
) returns integer[]
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    accepted integer[];
    announced bigint;
begin
    with settled as (
        update lanes.jobs j
        set claim = null, if_cut_off = null, replaced = false,
            state = case when j.replaced then 'waiting' else g.state::lanes.job_state end,
            finished_at = case when not j.replaced and g.state <> 'waiting' then moment end,
            generation = j.generation + j.replaced::int,
            attempt = case when j.replaced then 0 else j.attempt - (g.outcome is null)::int end,
            failures = case when j.replaced then 0 else j.failures + g.charged::int end,
            run_at = case when j.replaced or g.delay is null then j.run_at
                          else moment + make_interval(secs => g.delay) end,
            ready = not j.awaits and case when j.replaced then j.run_at <= moment else coalesce(g.delay, 0) = 0 end,
            suspect = g.outcome is not distinct from 'lost'
                      or (j.suspect and coalesce(g.outcome, 'interrupted') = 'interrupted'),
            night = case when j.replaced then j.night else coalesce(j.night, g.night) end,
            result = case when not j.replaced then g.result::jsonb end,
            error = case when j.replaced then null when g.outcome is null then j.error else g.error end
        -- In a select list the arrays are read in step. In FROM, each would first be copied.
        from (select unnest(ids), unnest(claims), unnest(generations), unnest(numbers), unnest(states),
                     unnest(outcomes), unnest(charges), unnest(delays), unnest(results), unnest(errors),
                     unnest(tracebacks), unnest(ages), unnest(settle.queued), unnest(settle.elapsed),
                     unnest(settle.compute), unnest(settle.wait), unnest(settle.stalled), unnest(settle.write),
                     unnest(peaks), unnest(workers), unnest(nights), generate_series(1, cardinality(ids)))
             g (id, claim, generation, number, state, outcome, charged, delay, result, error,
                traceback, age, queued, elapsed, compute, wait, stalled, write, peak, worker, night, place)
        where j.id = g.id and j.claim = g.claim
        returning g.*, j.task, j.node_id, j.ready, j.state = 'waiting' as waits
    ), recorded as (
        insert into lanes.attempts (job_id, claim, generation, number, task, node, worker, outcome, charged,
                                    started_at, queued, elapsed, compute, wait, stalled, write, peak_memory,
                                    error, traceback, app_version)
        select id, claim, generation, number, task, settle.node, worker, outcome, charged,
               moment - make_interval(secs => age), queued, elapsed, compute, wait, stalled, write, peak,
               error, traceback,
               (select app_version from lanes.nodes where id = (select node_id from settled limit 1))
        from settled where outcome is not null
    )
    select array(select place from settled),
           (select count(lanes.announce(task, ready)::text)
            from (select distinct task, ready from settled where waits) kinds)
    into accepted, announced;

    if cardinality(accepted) = cardinality(ids) then
        return '{}';
    end if;
    return array(select generate_series(1, cardinality(ids)) except select unnest(accepted));
end $$;

create or replace function lanes.finish(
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
                                started_at, queued, elapsed, compute, wait, stalled, write, peak_memory,
                                app_version)
    select g.id, g.claim, 1, 1, g.task, finish.node, g.worker, 'done', false, moment - make_interval(secs => g.age),
           g.queued, g.elapsed, g.compute, greatest(g.elapsed - g.compute - g.stalled, 0), g.stalled, g.write, g.peak,
           (select app_version from lanes.nodes where id = holder)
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
