create or replace function lanes.final_job(job bigint) returns bigint
language plpgsql stable set enable_seqscan = off as $$
declare
    successor bigint;
begin
    -- record_split refuses a circle, but cannot see one that two transactions close at once.
    for step in 1..100000 loop
        select s.join_id into successor from lanes.splits s
        where s.job_id = job and s.generation = (select generation from lanes.operations where id = job);
        exit when not found;
        job := successor;
    end loop;
    return job;
end $$;

-- Each part as it stands: one that split again is replaced by its join. `holds` says that the join must wait.
create or replace view lanes.part_ends as
select p.join_id, p.place, f.id, j.task, j.key, coalesce(j.state::text, 'forgotten') as state, j.error,
       j.result, j.args is null as pruned, j.id is null or j.finished_at is not null as ended,
       coalesce(not (j.state = 'done' or (j.finished_at is not null and n.allow_failed)), true) as holds
from lanes.parts p
join lanes.joins n on n.job_id = p.join_id
cross join lateral (select lanes.final_job(p.job_id) as id offset 0) f
left join lateral (select * from lanes.jobs where id = f.id limit 1) j on true;

create or replace function lanes.first_holdup(job bigint, from_place integer) returns integer
language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off as $$
begin
    return (select place from lanes.part_ends where join_id = job and place >= from_place and holds
            order by place limit 1);
end $$;

-- 'blocked' by a part that ended badly, waiting for 'parts', or 'due'.
create or replace function lanes.join_status(job bigint) returns text
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
    return (select case when bool_or(ended) then 'blocked' when count(*) > 0 then 'parts' else 'due' end
            from lanes.part_ends where join_id = job and holds);
end $$;

-- Returns what is wrong with the split, if anything. `fresh` says that the join is new or was replaced.
create or replace function lanes.record_split(parent bigint, joiner bigint, members bigint[], lenient boolean, fresh boolean)
returns text
language plpgsql set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
as $$
declare
    begun boolean;
begin
    perform from lanes.operations where id = joiner for no key update;
    perform from lanes.unfinished where id = joiner for update;
    select not fresh and state in ('running', 'done') into begun from lanes.jobs where id = joiner;
    if fresh then
        delete from lanes.parts where join_id = joiner;
    else
        members := array(
            select id from unnest(members) with ordinality m (id, place)
            where not exists (select from lanes.parts where job_id = m.id and join_id = joiner) order by place
        );
    end if;
    if joiner = parent or exists (
        with recursive awaited (id) as (
            select unnest(members || joiner)
            union
            select next.id from awaited a, lateral (
                select job_id from lanes.parts where join_id = a.id
                union all
                select s.join_id from lanes.splits s
                where s.job_id = a.id and s.generation = (select generation from lanes.operations where id = a.id)
            ) next (id)
        )
        select from awaited a
        where a.id = parent or (a.id = joiner and joiner = any(members))
           or exists (select from lanes.parts where join_id = a.id and job_id = joiner)
           or (select join_id from lanes.splits where job_id = a.id) = joiner
    ) then
        return 'circle';
    end if;
    if begun and exists (select from lanes.jobs where id = any(members) and state <> 'done') then
        return 'begun';
    end if;
    insert into lanes.splits select id, generation, joiner from lanes.jobs where id = parent
    on conflict (job_id) do update set generation = excluded.generation, join_id = excluded.join_id;
    if not begun then
        insert into lanes.joins values (joiner, lenient)
        on conflict (job_id) do update set allow_failed = lenient and (fresh or joins.allow_failed), checked = 0;
        insert into lanes.parts
        select joiner, place + (select coalesce(max(place), 0) from lanes.parts where join_id = joiner), id
        from unnest(members) with ordinality m (id, place);
        update lanes.unfinished set is_join = true, waits_for = 'upstream', lock = null where id = joiner;
        perform lanes.announce('', 'upstream');
    end if;
    return null;
end $$;

-- Lets go the joins whose parts have ended, and returns how many still wait. Any node may call it at any time.
create or replace function lanes.release_joins() returns integer
language plpgsql set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
as $$
declare
    pending record;
    holdup integer;
    waiting integer := 0;
begin
    for pending in
        select j.id, j.task, (select checked from lanes.joins where job_id = j.id) as checked
        from lanes.unfinished j where j.waits_for = 'upstream' and j.claim is null
    loop
        holdup := lanes.first_holdup(pending.id, pending.checked);
        if holdup is null then
            perform from lanes.unfinished where id = pending.id and coalesce(waits_for = 'upstream' and claim is null, false)
            for update skip locked;
            -- Once more from the start, since a part that was passed may have been replaced or retried.
            holdup := case when found then lanes.first_holdup(pending.id, 0) else pending.checked end;
        end if;
        if holdup is null then
            update lanes.unfinished
            set waits_for = lanes.reason_at(run_at, clock_timestamp()), run_at = greatest(run_at, now()),
                args_bytes = least(2 ^ 30, (select pg_column_size(args) from lanes.operations where id = pending.id) + (
                    select coalesce(sum(100 + coalesce(octet_length(result::text), 0)), 0)
                    from lanes.part_ends where join_id = pending.id
                ))
            where id = pending.id;
            perform lanes.announce(pending.task);
            continue;
        end if;
        waiting := waiting + 1;
        if holdup <> pending.checked then
            update lanes.joins set checked = holdup
            where job_id = (select job_id from lanes.joins where job_id = pending.id for update skip locked);
        end if;
    end loop;
    return waiting;
end $$;

-- Whether a join that has not ended is still to read this job.
create or replace function lanes.is_awaited(job bigint) returns boolean
language sql stable as $$
    with recursive stands_for (id) as (
        select job union select s.job_id from lanes.splits s join stands_for on s.join_id = stands_for.id
    )
    select exists (select from stands_for join lanes.parts p on p.job_id = stands_for.id
                   join lanes.unfinished u on u.id = p.join_id)
$$;

-- The one answer to "is work left?". A delayed job is `due` if it is worth waiting for: any retry, a snooze of
-- under an hour, or a minute's delay.
create or replace view lanes.outlook as
select id, task, run_at, night, urgent, overdue, yields, backfill, case when pinned then node end as for_node,
       case when claim is not null then 'running'
            when waits_for = 'upstream' then lanes.join_status(id)
            when waits_for <> 'time' or failures > 0
                 or run_at < now() + case when attempt > 0 then interval '1 hour' else '1 minute' end then 'due'
            else 'later' end as outlook
from lanes.unfinished;
