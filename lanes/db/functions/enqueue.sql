create or replace function lanes.due(run_at timestamptz, delay float8) returns timestamptz
language sql stable as $$
    select greatest(run_at, statement_timestamp() + make_interval(secs => coalesce(delay, 0)))
$$;

create or replace function lanes.reason_at(run_at timestamptz, moment timestamptz) returns lanes.wait_reason
language sql immutable as $$ select case when run_at <= moment then 'place'::lanes.wait_reason else 'time' end $$;

-- What a job waits for as it joins the line.
create or replace function lanes.first_wait(
    task text, after_known boolean, has_upstream boolean, run_at timestamptz, moment timestamptz
) returns lanes.wait_reason
language plpgsql stable as $$
begin
    return case when not after_known and (select declares from lanes.tasks where name = task collate "C") then 'after'
                when has_upstream then 'upstream' else lanes.reason_at(run_at, moment) end;
end $$;

-- Tells the nodes of a waiting job. PostgreSQL sends equal notices of one transaction once.
create or replace function lanes.announce(task text, waits_for lanes.wait_reason default 'place', stream text default null)
returns void
language sql as $$
    select pg_notify('lanes', case when waits_for = 'after' then 'graph' when waits_for <> 'place' then 'delayed'
                                   when stream = '' then 'plain:' || task when stream = 'p' then 'ordered:' || task
                                   when stream ^@ 'u' then 'urgent:' || task else 'ready:' || task end)
$$;

-- Takes a JSON array of lanes.new_job that the client has checked. Returns a row for each job whose key
-- was taken, and with report_new for the others too. `place` counts from 1.
-- It takes jsonb because records are filled from that three times faster than from json.
create or replace function lanes.enqueue_jobs(jobs jsonb, report_new boolean default false)
returns table (place integer, id bigint, outcome text, state lanes.job_state, finished_at timestamptz)
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
declare
    ids bigint[] := '{}';
    added bigint;
    known record;
    last_replaced bigint;
    reopened bigint[] := '{}';
    parents bigint[];
    offered lanes.new_job;
    by_rerun boolean;
begin
    if jobs -> 0 ? 'parent' then
        -- One that is returned with `replace=False` does not follow its parent.
        parents := array(select case when job -> 'replace' is distinct from 'false' then (job -> 'parent')::bigint end
                         from jsonb_array_elements(jobs) job);
        perform lanes.drop_earlier_children(parents);
    end if;
    -- Ids follow the order given, which breaks ties at the claim.
    for number in 1..jsonb_array_length(jobs) loop
        ids[number] := nextval('lanes.job_ids');
    end loop;
    with named as (
        insert into lanes.operations (id, enqueued_at, run_at, rerun_id, priority, urgent, yields, task, key, args,
                                      size, estimate, night, node, backfill, after_known, has_upstream, allow_failed,
                                      at_latest, deadline)
        select id, statement_timestamp(), lanes.due(run_at, delay), coalesce(rerun_id, 0), coalesce(priority, 0),
               coalesce(urgent, false), coalesce(yields, false), task, key, args, size, estimate, night, node, backfill,
               after_known is true, has_upstream is true, allow_failed is true, at_latest, deadline
        from rows from (unnest(ids), jsonb_populate_recordset(null::lanes.new_job, jobs)) g (id)
        -- By key, so that batches do not deadlock.
        order by task collate "C", key collate "C", id
        on conflict (task, key) do nothing
        returning id, run_at, pg_column_size(args) as args_bytes, priority, urgent, yields, task, size, estimate,
                  backfill, night, node, has_upstream, allow_failed, at_latest, after_known
    ), lined_up as (
        insert into lanes.unfinished (id, run_at, args_bytes, priority, urgent, yields, task, size, estimate, backfill,
                                      night, node, has_upstream, allow_failed, at_latest, pinned, waits_for)
        select id, run_at, args_bytes, priority, urgent, yields, task, size, estimate, backfill, night, node,
               has_upstream, allow_failed, at_latest, node is not null,
               -- As first_wait does, with no call for each job.
               case when not after_known and task = any(array(select name from lanes.tasks where declares)) then 'after'
                    when has_upstream then 'upstream' else lanes.reason_at(run_at, statement_timestamp()) end
        from named order by id
        returning task, waits_for, stream
    )
    select coalesce(sum(count), 0), count(lanes.announce(task, waits_for, stream)::text) into added
    from (select task, waits_for, stream, count(*) from lined_up group by 1, 2, 3) kinds;

    if added = cardinality(ids) then
        outcome := 'new'; state := 'waiting';
        for number in 1..(case when report_new then added else 0 end) loop
            place := number; id := ids[number];
            return next;
        end loop;
        if parents is not null then
            perform lanes.add_children(parents, ids);
        end if;
        return;
    end if;

    -- By id, so that batches lock the rows that they replace in one order.
    for known in
        select g.ordinality as place, g.id as offered_id, g.replace, g.rerun_id as offered_rerun, g.task, g.signature,
               g.args as offered_args, g.backfill as offered_backfill,
               coalesce(g.yields, false) as offered_yields,
               o.id, coalesce(o.returned_in, o.rerun_id) as rerun_id, o.args, o.args_hash, o.backfill, o.yields, j.state, j.finished_at
        from rows from (unnest(ids), jsonb_populate_recordset(null::lanes.new_job, jobs)) with ordinality g (id)
        -- The limits keep these single probes of an index, even in a plan made while the tables were empty.
        left join lateral (
            select * from lanes.operations where task = g.task collate "C" and key = g.key collate "C" limit 1
        ) o on true
        left join lateral (select state, finished_at from lanes.jobs where id = o.id limit 1) j on true
        order by o.id, g.ordinality
    loop
        if known.id = last_replaced or known.state is null then
            -- The key stands again in this batch, or was only kept for a job that another may be enqueuing too.
            perform from lanes.operations where id = known.id for no key update;
            select j.state, j.finished_at, coalesce(o.returned_in, o.rerun_id), o.args, o.backfill, o.yields
            into known.state, known.finished_at, known.rerun_id, known.args, known.backfill, known.yields
            from lanes.operations o, lanes.jobs j where o.id = known.id and j.id = known.id;
        end if;
        place := known.place; id := known.id; state := known.state; finished_at := known.finished_at;
        ids[place] := id;
        if known.id is null then
            raise serialization_failure using message = 'a key was forgotten while it was being enqueued';
        elsif known.id = known.offered_id then
            continue when not report_new;
            outcome := 'new';
        elsif known.state is null or coalesce(known.replace, known.offered_rerun > known.rerun_id) then
            outcome := case when known.state is null then 'new' else 'replaced' end;
            last_replaced := id; by_rerun := false;
            offered := jsonb_populate_record(null::lanes.new_job, jobs -> (place - 1));
            if offered.parent is not null and known.offered_rerun > known.rerun_id then
                by_rerun := exists (select from lanes.reruns where id = offered.rerun_id);
            end if;
            if not (by_rerun and lanes.spare_job(id, offered)) then
                finished_at := null; reopened := reopened || id;
                state := lanes.replace_job(id, offered, by_rerun);
            end if;
            continue when outcome = 'new' and not report_new;
        elsif known.args = known.offered_args then
            outcome := 'duplicate';
        else
            outcome := case when lanes.same_args(known.task, known.args, known.args_hash, known.offered_args,
                                                 known.signature::jsonb)
                                 or lanes.was_spared(id, coalesce(known.offered_rerun, 0))
                            then 'duplicate' else 'conflict' end;
        end if;
        if outcome = 'duplicate' and parents[place] is not null and known.offered_rerun between 1 and known.rerun_id - 1 then
            perform lanes.outdate_child(id, parents[place]);
        end if;
        if outcome = 'duplicate' and known.state <> 'done'
           and (known.backfill, known.yields) is distinct from (known.offered_backfill, known.offered_yields) then
            perform lanes.share_job(id, jsonb_populate_record(null::lanes.new_job, jobs -> (place - 1)), false);
        end if;
        return next;
    end loop;
    if reopened <> '{}' then
        perform lanes.outdate_dependents(reopened), lanes.relink(reopened);
    end if;
    if parents is not null then
        perform lanes.add_children(parents, ids);
    end if;
end $$;

-- For producers in any language. A null key makes a new operation. `after` has the ids of its upstream jobs.
create or replace function lanes.enqueue(
    task text, key text, args jsonb default '{}', size float8 default null, priority integer default 0,
    run_at timestamptz default null, estimate float8 default null, urgent boolean default false,
    replace boolean default false, node text default null, after bigint[] default null,
    allow_failed boolean default false, at_latest timestamptz default null, deadline timestamptz default null
) returns lanes.enqueued
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    fault constant text := case
        when task is null or length(task) not between 1 and 128 then 'task must have 1 to 128 characters'
        when octet_length(key) > 1024 then 'key is over the limit of 1,024 bytes'
        when jsonb_typeof(args) is distinct from 'object' then 'args must be a JSON object of named arguments'
        when octet_length(args::text) > 1048576 then 'args is over the limit of 1 MiB'
        when jsonb_path_exists(args, 'strict $.**{64} ? (@.type() == "array" || @.type() == "object")')
            then 'args is nested deeper than 64 levels'
        when size not between 0 and 1e18 then 'size must be a number from 0 to 10^18'
        when estimate not between 0 and 3153600000 then 'estimate must be seconds, from 0 to 100 years'
        when priority not between -1000000 and 1000000 then 'priority must be from -1,000,000 to 1,000,000'
        when run_at > '9000-01-01' then 'run_at must be before the year 9000'
        when length(node) not between 1 and 255 then 'node must have 1 to 255 characters'
        when greatest(at_latest, deadline) > '9000-01-01' or least(at_latest, deadline) < '1970-01-01'
            then 'at_latest and deadline must be from the year 1970 to 8999'
        when after is null and (allow_failed or at_latest is not null) then 'allow_failed and at_latest need after'
        when cardinality(after) > 5000000 then 'after is over the limit of 5,000,000 jobs'
    end;
    job jsonb;
    named record;
    answer lanes.enqueued;
begin
    if fault is not null then
        raise invalid_parameter_value using message = 'lanes.enqueue: ' || fault;
    end if;
    job := jsonb_build_object(
        'task', task, 'key', coalesce(key, gen_random_uuid()::text), 'args', args, 'size', size,
        'priority', priority, 'run_at', run_at, 'estimate', estimate, 'urgent', urgent, 'replace', replace,
        'node', node,
        'signature', (select s.signature::text from lanes.signatures s where s.task = enqueue.task collate "C")
    );
    if after is null and deadline is null then
        select b.id, b.outcome, b.state, b.finished_at into answer from lanes.enqueue_jobs(jsonb_build_array(job), true) b;
    else
        select coalesce(array_agg(o.task order by n), '{}') as tasks, coalesce(array_agg(o.key order by n), '{}') as keys,
               count(*)::int as edges, min(coalesce(a.id::text, 'null')) filter (where o.id is null) as unknown
        into named
        from unnest(after) with ordinality a (id, n)
        left join lateral (select * from lanes.operations where id = a.id offset 0) o on true;
        if named.unknown is not null then
            raise invalid_parameter_value using message = format(
                'lanes.enqueue: after holds %s, which is no job''s id. Take each from lanes.enqueue or lanes.ref', named.unknown);
        end if;
        job := job || jsonb_strip_nulls(jsonb_build_object(
            'upstream', case when after is not null then '[]'::jsonb end, 'has_upstream', nullif(after is not null, false),
            'allow_failed', allow_failed, 'at_latest', at_latest, 'deadline', deadline));
        select b.id, b.outcome, b.state, b.finished_at into answer
        from lanes.enqueue_graph(array[jsonb_build_array(job)::text], 1, named.tasks, named.keys,
                                 array_fill(1, array[named.edges]), array(select generate_series(2, named.edges + 1)),
                                 array_fill(false, array[named.edges])) b
        order by b.outcome limit 1;
    end if;
    if answer.outcome = 'conflict' then
        raise warning 'lanes.enqueue: % % is already job % with other arguments', task, quote_literal(key), answer.id;
    elsif answer.outcome = 'late' then
        answer.outcome := 'conflict';
        raise warning 'lanes.enqueue: % % is job %, which has begun without waiting for these', task, quote_literal(key), answer.id;
    end if;
    return answer;
end $$;
