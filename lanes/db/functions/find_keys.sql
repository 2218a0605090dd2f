-- What a producer asks before it sends a graph. These are functions so that any session gets index plans.

create or replace function lanes.find_keys(tasks text[], keys text[]) returns table (place integer, id bigint, is_job boolean)
language plpgsql stable set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    return query
    select n::int, o.id, generation > 0 from unnest(tasks, keys) with ordinality given (task, key, n), lateral (
        select * from lanes.operations where task = given.task collate "C" and key = given.key collate "C" offset 0
    ) o;
end $$;

create or replace function lanes.any_awaited(tasks text[], keys text[]) returns boolean
language plpgsql stable set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    return exists (select from lanes.edges_from(array(select id from lanes.find_keys(tasks, keys))));
end $$;

-- The edges into these jobs and into all that is upstream of them, as far as those are waiting. A job that split has
-- one to its join.
create or replace function lanes.edges_above(tasks text[], keys text[])
returns table (of_task text, of_key text, upstream_task text, upstream_key text)
language plpgsql stable
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
begin
    return query
    with given as materialized (select id, lanes.final_job(id) as stand_in from lanes.find_keys(tasks, keys)), links as (
        select id, stand_in as upstream from given where id <> stand_in
        union all
        select c.id, f.id from lanes.upstream_closure(array(select stand_in from given)) c,
             lateral (select from lanes.unfinished where id = c.id and claim is null offset 0) waiting,
             lateral (select * from lanes.edges where downstream = c.id and kind <> 'rerun' offset 0) e,
             lanes.end_of(e.upstream, e.kind) f
    )
    select d.task::text, d.key::text, u.task::text, u.key::text
    from links l, lateral (select task, key from lanes.operations where id = l.id offset 0) d,
         lateral (select task, key from lanes.operations where id = l.upstream offset 0) u;
end $$;
