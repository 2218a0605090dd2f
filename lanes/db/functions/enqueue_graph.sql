-- The id of the job with this key. If there is none, the key is kept for it, so that an edge can name it.
create or replace function lanes.ref(task text, key text) returns bigint
language plpgsql set enable_seqscan = off as $$
#variable_conflict use_column
declare
    found_id bigint;
begin
    if (length(task) between 1 and 128 and octet_length(key) <= 1024) is not true then
        raise invalid_parameter_value
        using message = 'lanes.ref: task must have 1 to 128 characters, and key at most 1,024 bytes';
    end if;
    loop
        select id into found_id from lanes.operations where task = ref.task collate "C" and key = ref.key collate "C";
        exit when found;
        insert into lanes.operations (id, enqueued_at, run_at, generation, task, key)
        values (nextval('lanes.job_ids'), now(), now(), 0, ref.task, ref.key)
        on conflict (task, key) do nothing returning id into found_id;
        exit when found;
    end loop;
    return found_id;
end $$;

-- Enqueues jobs and the edges between them, all or nothing. `chunks` are JSON arrays of lanes.new_job, and the refs
-- only name jobs. An edge is the places of a dependent and of its upstream job, counted from 1 through the jobs and
-- then the refs, and whether a task's `after=` made it. `joining` is the place of a split's join.
--
-- It returns a row for each of the first `answers` jobs. After a conflict it returns only the conflicts, and the
-- outcome is `late` for a job that has begun without an edge that it is now given.
create or replace function lanes.enqueue_graph(
    chunks text[], answers integer, ref_tasks text[], ref_keys text[], downstreams integer[], upstreams integer[],
    declared boolean[], joining integer default null
) returns table (place integer, id bigint, outcome text, state lanes.job_state, finished_at timestamptz)
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
declare
    chunk jsonb;
    part record;
    ids bigint[] := '{}';
    -- Whether each is new or replaced.
    fresh boolean[] := '{}';
    told lanes.answer[] := '{}';
    refused lanes.answer[] := '{}';
    -- What is asked of jobs that were there before, and the places of those among them that get new edges.
    asked jsonb := '{}';
    growing integer[];
    members bigint[];
begin
    begin
        foreach chunk in array chunks loop
            select array_agg(e.id order by e.place) as ids, array_agg(outcome in ('new', 'replaced') order by e.place) as fresh,
                   array_agg(answer) filter (where (answer).place <= answers) as told,
                   array_agg(answer) filter (where outcome = 'conflict') as refused,
                   jsonb_object_agg((answer).place, job - 'args' - 'signature')
                       filter (where outcome = 'duplicate' and job ? 'upstream') as asked
            into part
            from lanes.enqueue_jobs(chunk, true) e, lateral (
                select (cardinality(ids) + e.place, e.id, outcome, state, finished_at)::lanes.answer, chunk -> e.place - 1
            ) given (answer, job);
            ids := ids || part.ids; fresh := fresh || part.fresh;
            told := told || part.told; refused := refused || part.refused; asked := asked || coalesce(part.asked, '{}');
        end loop;
        ids := ids || array(select lanes.ref(task, key) from unnest(ref_tasks, ref_keys) refs (task, key));
        fresh := fresh || array_fill(false, array[cardinality(ref_keys)]);
        if exists (select from (select distinct unnest(upstreams)) named (at) where not fresh[at]
                   and not exists (select from lanes.operations where id = ids[at] for key share)) then
            raise serialization_failure using message = 'a key was forgotten while an edge to it was being enqueued';
        end if;

        growing := array(select distinct d from lanes.new_edges(ids, fresh, downstreams, upstreams, declared) where not fresh[d]);
        perform from lanes.operations where id = any(array(select ids[d] from unnest(growing) d)) order by id for no key update;
        perform from lanes.unfinished where id = any(array(select ids[d] from unnest(growing) d)) order by id for no key update;
        refused := refused || array(
            select distinct (d, j.id, 'late', j.state, j.finished_at)::lanes.answer
            from lanes.new_edges(ids, fresh, downstreams, upstreams, declared),
                 lateral (select * from lanes.jobs where id = ids[d] and growing <> '{}' and not fresh[d] offset 0) j
            where kind = 'job' and not lanes.was_spared(j.id, coalesce((asked -> d::text -> 'rerun_id')::bigint, 0)) and case
                -- A join takes more parts until it has run, and after that those that it need not wait for.
                when d = joining then j.state in ('running', 'done') and (select state from lanes.jobs where id = ids[u]) <> 'done'
                else (j.attempt > 0 and not j.replaced) or j.state = 'done' end
        );
        if refused <> '{}' then
            raise sqlstate 'LN001';
        end if;
    exception when sqlstate 'LN001' then
        return query select * from unnest(refused);
        return;
    end;

    perform lanes.widen_wait(ids[d], jsonb_populate_record(null::lanes.new_job, asked -> d::text))
    from unnest(growing) d where asked ? d::text;
    insert into lanes.edges (downstream, kind, place, upstream, standing, done_job, done_generation)
    select ids[d], kind, row_number() over (partition by ids[d], kind order by number) + case when fresh[d] then 0 else (
               select coalesce(max(place), 0) from lanes.edges where downstream = ids[d] and kind = n.kind
           ) end,
           ids[u], coalesce(up.standing, 'open'), up.done_job, up.done_generation
    from lanes.new_edges(ids, fresh, downstreams, upstreams, declared) n
    left join lateral (
        select * from lanes.upstream_of(ids[u], kind, false) where not fresh[u] offset 0
    ) up on true;

    -- They wait until a node has given them their places in the order, so that the first to start are the right ones.
    members := array(select id from unnest(ids, fresh) given (id, is_fresh) where is_fresh
                     union select ids[at] from unnest(growing) at);
    update lanes.unfinished u
    set awaited = true, lock = null, waits_for = coalesce(lanes.hold(
        allow_failed, at_latest, true, exists (select from lanes.edges where downstream = u.id and standing = 'stuck' offset 0)
    ), 'upstream')
    where id = any(members) and claim is null and coalesce(waits_for <> 'after', false);
    perform lanes.note_change('{}', members);
    return query select * from unnest(told);
end $$;

-- Of the edges given to enqueue_graph, those that are not there yet.
create or replace function lanes.new_edges(
    ids bigint[], fresh boolean[], downstreams integer[], upstreams integer[], declared boolean[]
) returns table (number integer, d integer, u integer, kind lanes.edge_kind)
language sql stable as $$
    select number, d, u, case when by_task then 'task' else 'job' end::lanes.edge_kind
    from (select generate_series(1, cardinality(downstreams)), unnest(downstreams), unnest(upstreams), unnest(declared)
         ) given (number, d, u, by_task)
    where fresh[d] or (ids[d], ids[u]) not in (
        select downstream, upstream
        from (select distinct unnest(downstreams)) known (at),
             lateral (select * from lanes.edges where downstream = ids[at] and kind <> 'rerun' and not fresh[at] offset 0) e
    )
$$;

-- A job that was there before is given more to wait for. It allows failures only if all who asked do.
create or replace function lanes.widen_wait(job bigint, given lanes.new_job) returns void
language sql as $$
    with widened as (
        update lanes.operations
        set has_upstream = true, at_latest = least(at_latest, given.at_latest),
            allow_failed = given.allow_failed is true
                           and (allow_failed or not exists (select from lanes.edges where (downstream, kind) = (job, 'job')))
        where id = job returning at_latest, allow_failed
    )
    update lanes.unfinished u set has_upstream = true, at_latest = w.at_latest, allow_failed = w.allow_failed
    from widened w where u.id = job
$$;
