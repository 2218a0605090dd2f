-- Equal arguments are a duplicate however they are spelt. Only the task's signature tells a decimal from a text
-- that looks like one, so a job from Python brings it along. See model/signature_json.py for its form.

create or replace function lanes.hash_args(args jsonb) returns bytea
language sql stable as $$ select sha256(convert_to(args::text, 'UTF8')) $$;

create or replace function lanes.canonical(omitted text[] default '{}') returns lanes.spelling
language sql immutable as $$ select 0, 0, interval '0', true, omitted $$;

-- Text that is not of its kind stays as it is.
create or replace function lanes.spell_text(given text, kind text, spelling lanes.spelling) returns text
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
create or replace function lanes.spell(given jsonb, node jsonb, signature jsonb, spelling lanes.spelling) returns jsonb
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
create or replace function lanes.spell_args(args jsonb, signature jsonb, spelling lanes.spelling) returns jsonb
language sql stable as $$
    select lanes.spell(args, case when signature is null then '{"loose": true}' else '{"object": 0}' end::jsonb,
                       signature, spelling)
$$;

-- What a pruned job keeps: 32 bytes for its arguments as they were spelt, which is all that earlier releases kept,
-- and then 16 for their canonical spelling, or 8 if the signature was not known.
create or replace function lanes.pruned_hash(task text, args jsonb) returns bytea
language sql stable as $$
    select lanes.hash_args(args) || substr(lanes.hash_args(lanes.spell_args(args, signature, lanes.canonical())),
                                           1, case when signature is null then 8 else 16 end)
    from (select (select signature from lanes.signatures s where s.task = $1 collate "C")) known (signature)
$$;

-- The sets of fields that these arguments may have lacked before the fields were added. The smallest come first.
create or replace function lanes.omissions(args jsonb, signature jsonb) returns setof text[]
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
create or replace function lanes.matches_hash(hash bytea, args jsonb, signature jsonb) returns boolean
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
create or replace function lanes.same_args(task text, stored jsonb, hash bytea, offered jsonb, signature jsonb) returns boolean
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
