-- Equal arguments are a duplicate however they are spelt. Only the task's signature tells a decimal from a text
-- that looks like one, so a job from Python brings it along. See model/signature_json.py for its form.
alter type lanes.new_job add attribute signature text;

-- For jobs from SQL and for pruning: each task's signature, as the node that started last has it.
create table lanes.signatures (
    task      text collate "C" primary key,
    signature jsonb not null
);

-- Whoever could use the queue before can still do so.
do $$
declare
    given record;
begin
    for given in
        select privilege_type, case when grantee = 0 then 'public' else grantee::regrole::text end as role
        from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) where oid = 'lanes.jobs'::regclass
    loop
        execute format('grant %s on lanes.signatures to %s', given.privilege_type, given.role);
    end loop;
end $$;

-- One way to write arguments down. A null leaves that kind of value as it was given.
create type lanes.spelling as (
    -- The least number of decimal places of a decimal, and of a number that is whole.
    decimal_places integer,
    number_places  integer,
    utc_offset     interval,
    -- Sets are sorted, and times, durations and UUIDs are written in one way.
    is_canonical   boolean,
    -- The fields to leave out where they have their defaults, each as container.name.
    omitted        text[]
);

create function lanes.canonical(omitted text[] default '{}') returns lanes.spelling
language sql immutable as $$ select 0, 0, interval '0', true, omitted $$;

-- Text that is not of its kind stays as it is.
create function lanes.spell_text(given text, kind text, spelling lanes.spelling) returns text
language plpgsql stable as $$
declare
    zoned constant boolean := given ~ $re$([zZ]|[-+]\d\d:?\d\d)\Z$re$;
    shift constant interval := spelling.utc_offset;
begin
    if kind = 'decimal' and spelling.decimal_places is not null then
        return round(given::numeric, greatest(min_scale(given::numeric), spelling.decimal_places));
    elsif kind = 'datetime' and shift is not null and given ~ $re$^\d{4}-\d\d-\d\d.\d\d:$re$ then
        return replace(to_char(case when zoned then given::timestamptz at time zone shift else given::timestamp end,
                               'YYYY-MM-DD"T"HH24:MI:SS.US'), '.000000', '')
               || case when not zoned then '' when shift = '0' then 'Z'
                       when shift > '0' then to_char(shift, '+HH24:MI') else to_char(-shift, '-HH24:MI') end;
    elsif not spelling.is_canonical then
        return given;
    elsif kind = 'time' and given ~ $re$^\d\d:$re$ then
        return case when zoned then extract(epoch from given::timetz) || 'Z' else given::time::text end;
    elsif kind = 'duration' and given ~* '^[-+]?P' then
        return extract(epoch from upper(ltrim(given, '+-'))::interval) * case when given ^@ '-' then -1 else 1 end;
    elsif kind = 'uuid' then
        return given::uuid;
    end if;
    return given;
exception when data_exception then
    return given;
end $$;

-- Rewrites a value that stands at `node` of the signature, and fills in its defaults.
create function lanes.spell(given jsonb, node jsonb, signature jsonb, spelling lanes.spelling) returns jsonb
language plpgsql stable as $$
declare
    kind constant text := jsonb_typeof(given);
    place integer;
    container jsonb;
    number numeric;
begin
    if (kind = 'string' and node ? 'string') or (kind = 'number' and node @> '{"string": "decimal"}') then
        return to_jsonb(lanes.spell_text(given #>> '{}', node ->> 'string', spelling));
    elsif kind = 'number' and node ? 'loose' then
        number := given;
        -- As given means as an earlier release stored it: see `for_jsonb` in model/json_text.py.
        return to_jsonb(round(number, greatest(min_scale(number), coalesce(
            spelling.number_places, case when abs(number) >= 1e16 then 0 when number = 0 then least(scale(number), 1)
                                         else scale(number) end))));
    elsif kind not in ('array', 'object') then
        return given;
    elsif node ? kind then
        place := node -> kind;
        if signature -> place ? 'tag' then
            place := signature -> place -> 'tagged' ->> (given #>> array[signature -> place ->> 'tag']);
        end if;
        container := signature -> place;
    elsif node ? 'loose' and (spelling.number_places > 0 or given::text ~ $re$\.\d*0\M$re$) then
        container := '{"each": {"loose": true}}';
    end if;

    if container is null then
        return given;
    elsif kind = 'object' then
        return (
            select coalesce(jsonb_object_agg(
                       coalesce(case when container ? 'keys' then lanes.spell_text(key, container ->> 'keys', spelling) end, key),
                       case when part is null then value else lanes.spell(value, part, signature, spelling) end), '{}')
            from jsonb_each(coalesce(container -> 'defaults', '{}') || given),
                 coalesce(container -> 'fields' -> key, container -> 'each') part
            where case when place || '.' || key = any(spelling.omitted)
                       then lanes.spell(value, part, signature, lanes.canonical())
                            <> lanes.spell(container -> 'defaults' -> key, part, signature, lanes.canonical())
                       else true end
        );
    end if;
    return (
        with items as materialized (
            select n, lanes.spell(value, coalesce(container -> 'fields' -> n::text, container -> 'each'),
                                  signature, spelling) as item
            from (select ordinality - 1, value from jsonb_array_elements(given) with ordinality
                  union all
                  select key::int, value from jsonb_each(container -> 'defaults')
                  where key::int >= jsonb_array_length(given)) filled (n, value)
        )
        select coalesce(case when container ? 'set' and spelling.is_canonical
                             then (select jsonb_agg(item order by item::text collate "C")
                                   from (select distinct item from items) unique_items)
                             else (select jsonb_agg(item order by n) from items) end, '[]')
    );
end $$;

-- Without a signature, only numbers are rewritten.
create function lanes.spell_args(args jsonb, signature jsonb, spelling lanes.spelling) returns jsonb
language sql stable as $$
    select lanes.spell(args, case when signature is null then '{"loose": true}' else '{"object": 0}' end::jsonb,
                       signature, spelling)
$$;

-- What a pruned job keeps: 32 bytes for its arguments as they were spelt, which is all that earlier releases kept,
-- and then 16 for their canonical spelling, or 8 if the signature was not known.
create function lanes.pruned_hash(task text, args jsonb) returns bytea
language sql stable as $$
    select lanes.hash_args(args) || substr(lanes.hash_args(lanes.spell_args(args, signature, lanes.canonical())),
                                           1, case when signature is null then 8 else 16 end)
    from (select (select signature from lanes.signatures s where s.task = $1 collate "C")) known (signature)
$$;

-- The sets of fields that these arguments may have lacked before the fields were added. The smallest come first.
create function lanes.omissions(args jsonb, signature jsonb) returns setof text[]
language sql stable as $$
    with recursive defaulted as materialized (
        select name
        from jsonb_array_elements(signature) with ordinality c (container, n),
             jsonb_object_keys(container -> 'defaults') field, concat(n - 1, '.', field) name
        where lanes.spell_args(args, signature, lanes.canonical(array[name]))
              <> lanes.spell_args(args, signature, lanes.canonical())
    ), subsets (names) as (
        select '{}'::text[]
        union all
        select name || names from subsets, defaulted where names = '{}' or name < names[1]
    )
    (select names from subsets limit 256)
    union
    select array(select name from defaulted order by 1)
$$;

-- A hash cannot be read, so this tries the spellings that the arguments may have had.
create function lanes.matches_hash(hash bytea, args jsonb, signature jsonb) returns boolean
language plpgsql stable set jit = off as $$
declare
    as_spelt constant bytea := substr(hash, 1, 32);
    canonical constant bytea := substr(hash, 33);
    spelling lanes.spelling;
begin
    if lanes.hash_args(args) = as_spelt then
        return true;
    end if;
    if length(canonical) = 8 and canonical = substr(lanes.hash_args(lanes.spell_args(args, null, lanes.canonical())), 1, 8) then
        return true;
    end if;
    if length(canonical) = 16 then
        return exists (
            select from lanes.omissions(args, signature) omitted
            where canonical = substr(lanes.hash_args(lanes.spell_args(args, signature, lanes.canonical(omitted))), 1, 16)
        );
    end if;
    for spelling in
        select decimals, numbers, shift, false, omitted
        from lanes.omissions(args, signature) omitted,
             (select null::int union all
              select generate_series(0, 8) where signature @? '$.** ? (@ == "decimal")') d (decimals),
             (select null::int union all
              select generate_series(0, 1) where coalesce(signature @? '$.**.loose', true)) n (numbers),
             (select null::interval union all
              select generate_series(-24, 28) * interval '30 min' where signature @? '$.** ? (@ == "datetime")') z (shift)
        -- The usual spellings come first, and among them those that differ least.
        order by coalesce(decimals not in (0, 2), false) or coalesce(extract(minute from shift) <> 0, false),
                 num_nonnulls(decimals, numbers, shift) + cardinality(omitted), abs(extract(epoch from shift))
        -- Bounds the time that a true conflict takes.
        limit 4 + 200000 / greatest(octet_length(args::text), 100)
    loop
        if lanes.hash_args(lanes.spell_args(args, signature, spelling)) = as_spelt then
            return true;
        end if;
    end loop;
    return false;
end $$;

-- `stored` is null for a pruned job.
create function lanes.same_args(task text, stored jsonb, hash bytea, offered jsonb, signature jsonb) returns boolean
language plpgsql stable as $$
begin
    if stored is null then
        return lanes.matches_hash(hash, offered, signature);
    elsif stored = offered then
        return true;
    end if;
    -- A producer with older code leaves out a parameter that the nodes would fill in.
    select coalesce(jsonb_object_agg(key, value), '{}') || offered into offered
    from lanes.signatures s, jsonb_each(s.signature -> 0 -> 'defaults')
    where s.task = same_args.task collate "C" and stored ? key;
    return lanes.spell_args(stored, signature, lanes.canonical()) = lanes.spell_args(offered, signature, lanes.canonical());
end $$;

-- Takes a JSON array of lanes.new_job that the client has checked. Returns a row for each job whose key
-- was taken, and with report_new for the others too. `place` counts from 1.
-- It takes jsonb because records are filled from that three times faster than from json.
create or replace function lanes.enqueue_batch(jobs jsonb, report_new boolean default false)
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
               g.task, j.args, j.args_hash, g.args as offered_args, g.signature
        from rows from (unnest(ids), jsonb_populate_recordset(null::lanes.new_job, jobs)) with ordinality g (id)
        -- The limit keeps this one probe of the key's index, even in a plan made while the table was empty.
        left join lateral (
            select * from lanes.jobs where task = g.task collate "C" and key = g.key collate "C" limit 1
        ) j on true
        order by j.id, g.ordinality
    loop
        if known.id = last_replaced then
            -- The key stands again in this batch, and its row has changed since it was read.
            select j.state, j.finished_at, j.wave, j.args
            into known.state, known.finished_at, known.wave, known.args
            from lanes.jobs j where j.id = known.id;
        end if;
        place := known.place; id := known.id; state := known.state; finished_at := known.finished_at;
        if known.id is null then
            raise serialization_failure using message = 'a key was forgotten while it was being enqueued';
        elsif known.id = known.offered_id then
            continue when not report_new;
            outcome := 'new';
        elsif coalesce(known.replace, known.offered_wave > known.wave) then
            outcome := 'replaced'; finished_at := null; last_replaced := id;
            state := lanes.replace_job(id, jsonb_populate_record(null::lanes.new_job, jobs -> (place - 1)));
        elsif known.args = known.offered_args then
            outcome := 'duplicate';
        else
            outcome := case when lanes.same_args(known.task, known.args, known.args_hash, known.offered_args,
                                                 known.signature::jsonb)
                            then 'duplicate' else 'conflict' end;
        end if;
        if known.route <> known.offered_route
           and (outcome = 'replaced' or (outcome = 'duplicate' and known.state <> 'done')) then
            perform lanes.share_job(id, known.route, known.offered_route, known.state, outcome = 'replaced');
        end if;
        return next;
    end loop;
end $$;

-- For producers in any language. A null key makes a new operation.
create or replace function lanes.enqueue(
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
        'route', 'node:' || node,
        'signature', (select s.signature::text from lanes.signatures s where s.task = enqueue.task collate "C")
    )), true) b;
    if answer.outcome = 'conflict' then
        raise warning 'lanes.enqueue: % % is already job % with other arguments', task, quote_literal(key), answer.id;
    end if;
    return answer;
end $$;
