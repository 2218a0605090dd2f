create type lanes.new_job as (
    task text, key text, args jsonb, size float8, estimate float8, priority integer, urgent boolean,
    run_at timestamptz, delay float8, replace boolean, night date, wave bigint, route text
);

create type lanes.enqueued as (id bigint, outcome text, state lanes.job_state, finished_at timestamptz);

create function lanes.hash_args(args jsonb) returns bytea
language sql stable as $$ select sha256(convert_to(args::text, 'UTF8')) $$;

create function lanes.due(run_at timestamptz, delay float8) returns timestamptz
language sql stable as $$
    select greatest(run_at, statement_timestamp() + make_interval(secs => coalesce(delay, 0)))
$$;

-- Whether a delayed job is worth waiting for: any retry, a snooze of under an hour, or a minute's delay.
create function lanes.is_soon(run_at timestamptz, attempt integer, failures integer) returns boolean
language sql stable as $$
    select failures > 0 or run_at < now() + case when attempt > 0 then interval '1 hour' else '1 minute' end
$$;

-- Tells the nodes of a waiting job. PostgreSQL sends equal notices of one transaction once.
create function lanes.announce(task text, ready boolean, urgent boolean default false) returns void
language sql as $$
    select pg_notify('lanes', case when not ready then 'delayed' when urgent then 'urgent:' || task
                                   else 'ready:' || task end)
$$;

-- Gives a job new arguments. A running job keeps its claim, and starts afresh when that attempt ends.
create function lanes.replace_job(job_id bigint, given lanes.new_job) returns lanes.job_state
language plpgsql as $$
declare
    due constant timestamptz := lanes.due(given.run_at, given.delay);
    new_state lanes.job_state;
begin
    update lanes.jobs j
    set args = given.args, args_hash = null, args_bytes = pg_column_size(given.args),
        size = given.size, estimate = given.estimate, night = given.night,
        priority = coalesce(given.priority, 0), urgent = coalesce(given.urgent, false), overdue = 0,
        enqueued_at = statement_timestamp(), run_at = due, ready = due <= statement_timestamp() and not j.awaits,
        wave = case when given.replace then nextval('lanes.waves') else given.wave end,
        finished_at = null, result = null, error = null, failures = 0, suspect = false, blocked_by = '',
        replaced = j.claim is not null,
        state = case when j.claim is null then 'waiting' else j.state end,
        generation = j.generation + (j.claim is null)::int,
        attempt = case when j.claim is null then 0 else j.attempt end
    where j.id = job_id
    returning j.state into new_state;
    if not found then
        raise serialization_failure using message = 'a key was forgotten while it was being replaced';
    end if;
    perform lanes.announce(given.task, due <= statement_timestamp(), given.urgent);
    return new_state;
end $$;

-- The rows for new jobs. They come by key, so that batches do not deadlock.
create function lanes.rows_of(ids bigint[], jobs jsonb)
returns table (id bigint, task text, key text, args jsonb, args_bytes integer, size float8, estimate float8,
               priority integer, urgent boolean, night date, wave bigint, route text, enqueued_at timestamptz,
               run_at timestamptz, ready boolean)
language sql stable as $$
    select id, task, key, args, pg_column_size(args), size, estimate, coalesce(priority, 0),
           coalesce(urgent, false), night, coalesce(wave, 0), coalesce(route, ''), statement_timestamp(),
           lanes.due(run_at, delay), lanes.due(run_at, delay) <= statement_timestamp()
    from rows from (unnest(ids), jsonb_populate_recordset(null::lanes.new_job, jobs)) g (id)
    order by task collate "C", key collate "C", id
$$;

-- Takes a JSON array of lanes.new_job that the client has checked. Returns a row for each job whose key
-- was taken, and with report_new for the others too. `place` counts from 1.
-- It takes jsonb because records are filled from that three times faster than from json.
create function lanes.enqueue_batch(jobs jsonb, report_new boolean default false)
returns table (place integer, id bigint, outcome text, state lanes.job_state, finished_at timestamptz)
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
declare
    ids bigint[];
    inserted bigint;
    known record;
    last_replaced bigint;
begin
    -- Ids follow the order given, which breaks ties at the claim.
    ids := array(select nextval('lanes.job_ids') from generate_series(1, jsonb_array_length(jobs)));

    -- ON CONFLICT costs a fifth more, so a large batch first tries without it.
    if cardinality(ids) >= 1000 then
        begin
            with added as (
                insert into lanes.jobs (id, task, key, args, args_bytes, size, estimate, priority, urgent, night,
                                        wave, route, enqueued_at, run_at, ready)
                select * from lanes.rows_of(ids, jobs) returning task, ready, urgent
            )
            select sum(count), count(announced) into inserted
            from (select count(*), lanes.announce(task, ready, bool_or(urgent))::text as announced
                  from added group by task, ready) kinds;
        exception when unique_violation then null;
        end;
    end if;
    if inserted is null then
        with added as (
            insert into lanes.jobs (id, task, key, args, args_bytes, size, estimate, priority, urgent, night,
                                    wave, route, enqueued_at, run_at, ready)
            select * from lanes.rows_of(ids, jobs) on conflict (task, key) do nothing returning task, ready, urgent
        )
        select coalesce(sum(count), 0), count(announced) into inserted
        from (select count(*), lanes.announce(task, ready, bool_or(urgent))::text as announced
              from added group by task, ready) kinds;
    end if;

    if inserted = cardinality(ids) then
        outcome := 'new'; state := 'waiting';
        for number in 1..(case when report_new then inserted else 0 end) loop
            place := number; id := ids[number];
            return next;
        end loop;
        return;
    end if;

    -- By id, so that batches lock the rows that they replace in one order.
    for known in
        select g.ordinality as place, g.id as offered_id, g.replace, g.wave as offered_wave,
               j.id, j.state, j.finished_at, j.wave, j.route, coalesce(g.route, '') as offered_route,
               coalesce(j.args = g.args, j.args_hash = lanes.hash_args(g.args)) as same
        from rows from (unnest(ids), jsonb_populate_recordset(null::lanes.new_job, jobs)) with ordinality g (id)
        -- The limit keeps this one probe of the key's index, even in a plan made while the table was empty.
        left join lateral (
            select * from lanes.jobs where task = g.task collate "C" and key = g.key collate "C" limit 1
        ) j on true
        order by j.id, g.ordinality
    loop
        if known.id = last_replaced then
            -- The key stands again in this batch, and its row has changed since it was read.
            select j.state, j.finished_at, j.wave, j.args = (jobs -> (known.place::int - 1) -> 'args')
            into known.state, known.finished_at, known.wave, known.same
            from lanes.jobs j where j.id = known.id;
        end if;
        place := known.place; id := known.id; state := known.state; finished_at := known.finished_at;
        if known.id is null then
            raise serialization_failure using message = 'a key was forgotten while it was being enqueued';
        elsif known.id = known.offered_id then
            continue when not report_new;
            outcome := 'new';
        elsif known.replace or known.offered_wave > known.wave then
            outcome := 'replaced'; finished_at := null; last_replaced := id;
            state := lanes.replace_job(id, jsonb_populate_record(null::lanes.new_job, jobs -> (place - 1)));
        else
            outcome := case when known.same then 'duplicate' else 'conflict' end;
        end if;
        if known.route <> known.offered_route
           and (outcome = 'replaced' or (outcome = 'duplicate' and known.state <> 'done')) then
            perform lanes.share_job(id, known.route, known.offered_route, known.state, outcome = 'replaced');
        end if;
        return next;
    end loop;
end $$;

-- For producers in any language. A null key makes a new operation.
create function lanes.enqueue(
    task text, key text, args jsonb default '{}', size float8 default null, priority integer default 0,
    run_at timestamptz default null, estimate float8 default null, urgent boolean default false,
    replace boolean default false, node text default null
) returns lanes.enqueued
language plpgsql as $$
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
    end;
    answer lanes.enqueued;
begin
    if fault is not null then
        raise invalid_parameter_value using message = 'lanes.enqueue: ' || fault;
    end if;
    select b.id, b.outcome, b.state, b.finished_at into answer
    from lanes.enqueue_batch(jsonb_build_array(jsonb_build_object(
        'task', task, 'key', coalesce(key, gen_random_uuid()::text), 'args', args, 'size', size,
        'priority', priority, 'run_at', run_at, 'estimate', estimate, 'urgent', urgent, 'replace', replace,
        'route', 'node:' || node
    )), true) b;
    if answer.outcome = 'conflict' then
        raise warning 'lanes.enqueue: % % is already job % with other arguments', task, quote_literal(key), answer.id;
    end if;
    return answer;
end $$;
