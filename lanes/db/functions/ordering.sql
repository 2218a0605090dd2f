-- What nodes read and write to put the jobs of graphs in order. See policy/critical_path.py.

-- The unfinished jobs among these and upstream of them, each with the unfinished jobs that it waits for.
create or replace function lanes.upstream_closure(jobs bigint[]) returns table (id bigint, upstream bigint[])
language plpgsql stable
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
begin
    return query
    with recursive given as materialized (
        select u.id, array(select id from lanes.waited_for(u.id)) as upstream from lanes.unfinished u where id = any(jobs)
    ), further (id) as (
        select above from given, unnest(upstream) above where above not in (select id from given)
        union
        select w.id from further f, lanes.waited_for(f.id) w where w.id not in (select id from given)
    )
    table given union all select f.id, array(select id from lanes.waited_for(f.id)) from further f;
end $$;

create or replace function lanes.waited_for(job bigint) returns table (id bigint)
language sql stable as $$
    select f.id
    from (select from lanes.unfinished where id = job and has_upstream and claim is null offset 0) waiting,
         lateral (select * from lanes.edges where downstream = job offset 0) e,
         lanes.end_of(e.upstream, e.kind) f
    where exists (select from lanes.unfinished where id = f.id offset 0)
$$;

-- Returns the jobs that it could not lock. Once a job is `awaited`, its commit looks for dependents.
create or replace function lanes.set_order(
    ids bigint[], paths float8[], priorities integer[], urgents boolean[], yielding boolean[], needed float8[]
) returns bigint[]
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
declare
    passed_over bigint[];
begin
    with ordered as (
        update lanes.unfinished u
        set awaited = true, path = g.path, priority = g.priority, urgent = g.urgent, yields = g.yields,
            needed_by = to_timestamp(g.needed_by)
        from unnest(ids, paths, priorities, urgents, yielding, needed) g (id, path, priority, urgent, yields, needed_by),
             lateral (select ctid from lanes.unfinished where id = g.id for no key update skip locked) free
        where u.ctid = free.ctid
        returning u.id, u.task, u.stream, u.waits_for = 'place' and u.claim is null as ready
    )
    select array(select unnest(ids) except select id from ordered),
           (select count(lanes.announce(task, 'place', stream)::text) from (select distinct task, stream from ordered where ready) kinds)
    into passed_over;
    return passed_over;
end $$;
