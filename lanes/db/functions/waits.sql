-- What the waiting jobs of graphs wait for, whether or not a node has passed on the latest changes.

create or replace function lanes.waits_in_graph(has_upstream boolean, waits_for lanes.wait_reason) returns boolean
language sql immutable as $$
    select has_upstream or waits_for in ('upstream', 'blocked')
$$;

-- `wait` is 'upstream', 'blocked', or 'free' if no job holds it back. `blockers` are its stuck upstream jobs, unless
-- it allows failures. With `at_latest`, a job can have some and not be blocked.
create or replace function lanes.waits()
returns table (id bigint, task text, run_at timestamptz, wait text, blockers bigint[])
language plpgsql stable set jit = off set enable_seqscan = off set enable_bitmapscan = off set work_mem = '32MB' as $$
#variable_conflict use_column
begin
    if not exists (select from lanes.graph_changes) then
        return query
        select u.id, u.task::text, u.run_at,
               case when u.waits_for in ('upstream', 'blocked') and (u.at_latest <= now()) is not true
                    then u.waits_for::text else 'free' end,
               case when u.waits_for = 'blocked' or (u.at_latest > now() and not u.allow_failed) then (
                   select array_agg(f.id) from lanes.edges e, lanes.end_of(e.upstream, e.kind) f
                   where e.downstream = u.id and e.standing = 'stuck'
               ) end
        from lanes.unfinished u where u.claim is null and lanes.waits_in_graph(u.has_upstream, u.waits_for);
        return;
    end if;
    return query
    with recursive line as materialized (
        select u.id, u.task, u.run_at, u.allow_failed, u.at_latest, up.unfinished, up.ended_badly
        from lanes.unfinished u, lateral (
            select count(*) filter (where state = 'unfinished') as unfinished,
                   array_agg(id) filter (where state not in ('unfinished', 'done') and not waived) as ended_badly
            from (
                select f.id, e.waived,
                       case when exists (select from lanes.unfinished where id = f.id offset 0) then 'unfinished'
                            else (select state from lanes.upstream_of(f.id, e.kind, false)) end as state
                from (select * from lanes.edges where downstream = u.id offset 0) e, lanes.end_of(e.upstream, e.kind) f
                offset 0
            ) ends
        ) up
        where u.claim is null and lanes.waits_in_graph(u.has_upstream, u.waits_for)
    ), blocked (id) as (
        select id from line where ended_badly is not null and not allow_failed and at_latest is null
        union
        select e.downstream from blocked b, lanes.edges_ending_at(b.id) e
        where not e.waived and (select claim is null and not allow_failed and at_latest is null
                                from lanes.unfinished where id = e.downstream)
    ), behind_blocked as (
        select e.downstream as id, count(*) as edges, array_agg(b.id) filter (where not e.waived) as unwaived
        from blocked b, lanes.edges_ending_at(b.id) e group by 1
    )
    select l.id, l.task::text, l.run_at,
           case when l.at_latest <= now() then 'free'
                when s.stuck is not null and l.at_latest is null then 'blocked'
                when s.stuck is not null or l.unfinished > coalesce(b.edges, 0) then 'upstream' else 'free' end,
           s.stuck
    -- A full join is never planned as a nested loop, whatever the statistics say.
    from line l full join behind_blocked b on b.id = l.id, lateral (
        select case when not l.allow_failed and (l.at_latest <= now()) is not true then l.ended_badly || b.unwaived end
    ) s (stuck)
    where coalesce(l.id, 0) > 0;
end $$;

-- The edges that wait for this job's own end. Unlike `edges_from`, it is cheap to call for one job after another.
create or replace function lanes.edges_ending_at(job bigint) returns table (downstream bigint, kind lanes.edge_kind, waived boolean)
language sql stable as $$
    select downstream, kind, waived from lanes.edges where upstream = job
    union all
    select e.downstream, e.kind, e.waived
    from (select array_agg(job_id) from lanes.splits s
          where join_id = job and generation = (select generation from lanes.operations where id = s.job_id)
          having count(*) > 0) split (ids), lanes.edges_from(split.ids) e
    where e.kind <> 'rerun'
    offset 0
$$;
