-- Ends attempts. A job changes only if it still carries the given claim: this is the fence.
-- Returns the places, from 1, of those that it refused.
--
-- The arrays run in parallel. A null outcome gives back a job that never started. `ages` are the seconds
-- since each start, so that no node's clock is ever stored. `nights` pins a job to its night before a
-- retry moves run_at.
--
-- The join names no state on purpose: with one, stale statistics lead the planner to the partial index on
-- running jobs, and the update turns quadratic.
create function lanes.settle(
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
        returning g.*, j.task, j.ready, j.state = 'waiting' as waits
    ), recorded as (
        insert into lanes.attempts (job_id, claim, generation, number, task, node, worker, outcome, charged,
                                    started_at, queued, elapsed, compute, wait, stalled, write, peak_memory,
                                    error, traceback)
        select id, claim, generation, number, task, settle.node, worker, outcome, charged,
               moment - make_interval(secs => age), queued, elapsed, compute, wait, stalled, write, peak,
               error, traceback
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

-- Takes back all that a node holds. Nothing is charged unless the job had committed its start.
-- Returns how many jobs it took.
create function lanes.take_back(dead_node bigint, reason text) returns integer
language sql as $$
    with held as (
        select * from lanes.jobs where state = 'running' and node_id = dead_node for update skip locked
    )
    select count(*)::int - cardinality(lanes.settle(
        (select name from lanes.nodes where id = dead_node),
        ids => coalesce(array_agg(id), '{}'), claims => array_agg(claim),
        generations => array_agg(generation), numbers => array_agg(attempt),
        states => array_agg(coalesce(if_cut_off, 'waiting')::text), outcomes => array_agg('lost'::text),
        charges => array_agg(if_cut_off is not null),
        errors => array_agg(reason || case when if_cut_off in ('waiting', 'failed')
                                           then ' No other async job was running on it.' else '' end),
        ages => array_agg(extract(epoch from clock_timestamp() - claimed_at)::float8),
        delays => null, results => null, tracebacks => null, queued => null, elapsed => null, compute => null,
        wait => null, stalled => null, write => null, peaks => null, workers => null
    ))
    from held
$$;
