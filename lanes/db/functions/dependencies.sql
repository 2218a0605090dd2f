-- How a job's end reaches the jobs that wait for it.
--
-- Each edge remembers how its upstream job stood when it was last looked at. `propagate` looks again, and holds back
-- or lets go the dependents. Only one transaction does so at a time, under the advisory lock (1818324598, 0), and it
-- waits for nothing: what it cannot do now goes into `graph_changes`, for a node to do. A dependent is checked once
-- more after its claim, by `read_upstream`, so an edge that is out of date never lets a job start early.
--
-- Updates join by ctid, since a plan that was made while a table was small would otherwise read all of it.

-- How the upstream job of an edge stands now. One that split is replaced by its join.
create or replace function lanes.upstream_of(upstream bigint, kind lanes.edge_kind, waived boolean)
returns table (id bigint, state text, standing lanes.standing, done_job bigint, done_generation integer)
language sql stable as $$
    select f.id, s.state,
           case when s.state = 'done' then 'met' when s.state in ('waiting', 'running') and not s.blocked then 'open'
                when waived then 'met' else 'stuck' end::lanes.standing,
           case when s.state = 'done' then f.id end, case when s.state = 'done' then o.generation end
    from lanes.end_of(upstream, kind) f
    left join lateral (select generation, pruned from lanes.operations where id = f.id offset 0) o on true
    left join lateral (select id, claim, waits_for from lanes.unfinished where id = f.id offset 0) u on true,
    lateral (
        select case when u.claim is not null then 'running' when u.id is not null then 'waiting'
                    else coalesce((select state from lanes.history where job_id = f.id and coalesce(is_final, false))::text,
                                  (o.pruned).state::text, 'missing') end as state,
               u.claim is null and u.waits_for = 'blocked' as blocked
        offset 0
    ) s
$$;

-- What a job must wait for, given whether any upstream job is open or stuck. Null if it need not.
create or replace function lanes.hold(allow_failed boolean, at_latest timestamptz, any_open boolean, any_stuck boolean)
returns lanes.wait_reason
language plpgsql as $$
begin
    return case when at_latest <= clock_timestamp() then null
                when any_stuck and not allow_failed and at_latest is null then 'blocked'
                when any_open or (any_stuck and not allow_failed) then 'upstream' end::lanes.wait_reason;
end $$;

create or replace function lanes.note_change(ended bigint[], linked bigint[]) returns void
language plpgsql as $$
begin
    if ended <> '{}' or linked <> '{}' then
        insert into lanes.graph_changes (ended, linked) values (note_change.ended, note_change.linked);
        perform pg_notify('lanes', 'graph');
    end if;
end $$;

-- Looks again at the edges from the `ended` jobs, and at those into and from the `linked` ones. It leaves the rest to
-- a node once it would pass `most` edges. Returns whether it had to leave anything.
create or replace function lanes.propagate(ended bigint[], linked bigint[] default '{}', most integer default null)
returns boolean
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
declare
    changed bigint[] := ended || linked;
    dependents bigint[];
    busy bigint[];
    postponed bigint[] := '{}';
begin
    while changed <> '{}' loop
        dependents := array(select downstream from lanes.edges_from(changed) limit most + 1);
        exit when dependents = '{}' and linked = '{}';
        most := most - cardinality(dependents);
        if most < 0 or not pg_try_advisory_xact_lock(1818324598, 0) then
            perform lanes.note_change(changed, linked || postponed);
            return true;
        end if;
        dependents := array(select distinct unnest(dependents || linked));
        -- Others may hold these for long, such as a producer that replaces them.
        busy := array(
            select d from unnest(dependents) d
            where not exists (select from lanes.unfinished where id = d for no key update skip locked)
              and (exists (select from lanes.unfinished where id = d offset 0)
                   or (exists (select from lanes.operations where id = d offset 0)
                       and not exists (select from lanes.operations where id = d for share skip locked)))
        );
        postponed := postponed || busy;

        with seen as materialized (
            select e.ctid, e.downstream, e.kind, now.*,
                   (e.done_job, e.done_generation) is distinct from (now.done_job, now.done_generation) as other_result
            from (select e.* from lanes.stood_for(changed) up, lateral (select ctid, * from lanes.edges where upstream = up offset 0) e
                  union
                  select e.* from unnest(linked) d, lateral (select ctid, * from lanes.edges where downstream = d offset 0) e
                 ) e, lanes.upstream_of(e.upstream, e.kind, e.waived) now
            where e.downstream not in (select unnest(busy))
              and (e.standing, e.done_job, e.done_generation) is distinct from (now.standing, now.done_job, now.done_generation)
        ), outdated as (
            insert into lanes.outdated
            select j.id, j.generation, j.attempt, cause
            from (select downstream, min(id) from seen where other_result and kind <> 'rerun' group by 1) d (id, cause),
                 lanes.if_begun(d.id) j
        )
        update lanes.edges e set standing = s.standing, done_job = s.done_job, done_generation = s.done_generation
        from seen s where e.ctid = s.ctid;

        with judged as materialized (
            select u.ctid, u.id, u.task, u.stream, u.at_latest, u.waits_for as was, coalesce(
                lanes.hold(u.allow_failed, u.at_latest,
                           exists (select from lanes.edges where downstream = d and standing = 'open' offset 0),
                           exists (select from lanes.edges where downstream = d and standing = 'stuck' offset 0)),
                case when u.waits_for in ('upstream', 'blocked') then lanes.reason_at(u.run_at, clock_timestamp())
                     else u.waits_for end
            ) as reason
            from unnest(dependents) d, lateral (select ctid, * from lanes.unfinished where id = d offset 0) u
            where d not in (select unnest(busy)) and u.claim is null and u.waits_for <> 'after'
        ), moved as (
            update lanes.unfinished u
            set waits_for = j.reason, lock = null,
                run_at = case when j.reason = 'place' then clock_timestamp() else u.run_at end
            from judged j where u.ctid = j.ctid and j.reason <> j.was
        )
        -- Also those that were ready before, since a claim may have passed over them while they were locked.
        select array(select id from judged where (was = 'blocked') <> (reason = 'blocked')),
               (select count(lanes.announce(task, reason, stream)::text)
                from (select distinct task, reason, stream from judged
                      where reason in ('place', 'time') or at_latest is not null) kinds)
        into changed;
        linked := '{}';
    end loop;
    perform lanes.note_change('{}', postponed);
    return postponed <> '{}';
end $$;

-- For jobs that are back in the line. A node gives them their place in the order, and holds back their dependents.
create or replace function lanes.relink(jobs bigint[]) returns void
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off set jit = off
as $$
begin
    perform lanes.note_change('{}', array(
        select id from unnest(jobs) given (id)
        where (select has_upstream or deadline is not null from lanes.operations where id = given.id)
           or exists (select from lanes.edges where upstream = given.id offset 0)
           or exists (select from lanes.splits where join_id = given.id offset 0)
    ));
end $$;

-- The job at the root of what blocks this one, or else the job itself.
create or replace function lanes.root_cause(job bigint) returns bigint
language plpgsql stable set enable_seqscan = off as $$
declare
    cause bigint;
begin
    for step in 1..100000 loop
        exit when not exists (select from lanes.unfinished where id = job and claim is null);
        select up.id into cause from lanes.edges e, lanes.upstream_of(e.upstream, e.kind, e.waived) up
        where e.downstream = job and e.standing = 'stuck' limit 1;
        exit when not found;
        job := cause;
    end loop;
    return job;
end $$;
