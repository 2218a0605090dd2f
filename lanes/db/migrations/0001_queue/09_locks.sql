-- The locks that jobs run under. A node releases one when the job has committed, or has been stopped, so
-- ending a job that has no lock touches nothing here. The advisory lock (1818324596, 0) keeps a release
-- from passing a job that is just being blocked.
create table lanes.locks (
    name    text collate "C" primary key,
    job_id  bigint not null,
    claim   bigint not null,
    node_id bigint not null,
    task    text collate "C" not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);

-- Of the jobs given, in claim order, returns up to `most` that have now got their lock. Those whose lock is
-- taken leave the claim index. A job whose generation has moved on may need another lock, and is passed over.
create function lanes.take_locks(
    node bigint, token bigint, most integer, ids bigint[], generations integer[], names text[]
) returns bigint[]
language plpgsql set lock_timeout = 0 as $$
declare
    winners bigint[];
begin
    if not exists (select from lanes.nodes where id = node and stopped_at is null and not draining) then
        return '{}';
    end if;
    perform pg_advisory_xact_lock(1818324596, 0);
    with offered as materialized (
        select g.id, g.name, g.place, j.task, exists (select from lanes.locks where name = g.name collate "C") as taken
        from unnest(ids, generations, names) with ordinality g (id, generation, name, place),
             lateral (select task from lanes.jobs
                      where id = g.id and coalesce(state = 'waiting' and ready and generation = g.generation, false)
                      for update skip locked) j
    ), won as materialized (
        select * from (select distinct on (name) * from offered where not taken order by name, place) firsts
        order by place limit most
    ), held as (
        insert into lanes.locks select name, id, token, node, task from won
    ), blocked as (
        update lanes.jobs j set ready = false, blocked_by = o.name
        from offered o
        where j.id = o.id and o.id <> all(array(select id from won))
          and (o.taken or o.name = any(array(select name from won)))
    )
    select array(select id from won) into winners;
    return winners;
end $$;

-- Makes ready the first job that waits for a lock, of each task and route, since any may be paused or have
-- no node. Those that do not get the lock are blocked again.
create function lanes.unblock(lock text) returns void
language plpgsql as $$
declare
    last_task text := '';
    last_route text := '';
begin
    loop
        update lanes.jobs set ready = true, blocked_by = ''
        where id = (
            select id from lanes.jobs
            where state = 'waiting' and blocked_by <> '' and blocked_by = lock collate "C"
              and (task, route) > (last_task collate "C", last_route collate "C")
            order by task, route, rank, shortness, id limit 1 for update skip locked
        )
        returning task, route into last_task, last_route;
        exit when not found;
        perform lanes.announce(last_task, true);
    end loop;
end $$;

create function lanes.release_locks(names text[], claims bigint[]) returns void
language plpgsql set lock_timeout = 0 as $$
declare
    freed text;
begin
    -- A release that a crash loses is made again, when the node next compares its locks with these.
    perform set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock(1818324596, 0);
    for freed in
        delete from lanes.locks l using unnest(names, claims) g (name, claim)
        where l.name = g.name collate "C" and l.claim = g.claim returning l.name
    loop
        perform lanes.unblock(freed);
    end loop;
end $$;

-- Releases the locks of stopped nodes, and moves up the jobs behind one that was made ready and never ran.
-- For each task, it returns one job that it found behind a free lock.
create function lanes.sweep_locks() returns table (of_task text, behind text, arguments text)
language plpgsql as $$
declare
    lock text := '';
    first_id bigint;
    first_task text;
    samples jsonb := '{}';
begin
    perform lanes.release_locks(array_agg(name), array_agg(claim)) from lanes.locks l
    where not exists (select from lanes.nodes where id = l.node_id and stopped_at is null)
      and not exists (select from lanes.jobs where id = l.job_id and claim = l.claim)
    having count(*) > 0;
    loop
        select blocked_by, id, task into lock, first_id, first_task from lanes.jobs
        where state = 'waiting' and blocked_by <> '' and blocked_by > lock collate "C" order by blocked_by limit 1;
        exit when not found;
        continue when exists (select from lanes.locks where name = lock collate "C");
        samples := samples || jsonb_build_object(first_task, jsonb_build_array(lock, first_id));
        perform lanes.unblock(lock);
    end loop;
    return query select s.key, s.value ->> 0, j.args::text
                 from jsonb_each(samples) s join lanes.jobs j on j.id = (s.value ->> 1)::bigint
                 where j.args is not null;
end $$;
