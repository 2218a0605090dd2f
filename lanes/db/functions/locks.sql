-- The advisory lock (1818324596, 0) keeps a release from passing a job that is just being blocked.

-- Of the jobs given, in claim order, claims up to `most` with their locks. Those whose lock is taken leave the
-- claim index. A job whose generation has moved on may need another lock, and is passed over.
create or replace function lanes.claim_with_locks(
    taker bigint, lane text, most integer, ids bigint[], generations integer[], names text[]
) returns setof lanes.claimed_job
language plpgsql set lock_timeout = 0 as $$
declare
    token constant bigint := nextval('lanes.claim_tokens');
    winners record;
    unused text;
begin
    perform pg_advisory_xact_lock(1818324596, 0);
    with offered as materialized (
        select g.id, g.name, g.place, j.*, exists (select from lanes.locks where name = g.name collate "C") as taken
        from unnest(ids, generations, names) with ordinality g (id, generation, name, place),
             lateral (select task, stream, rank, shortness from lanes.unfinished
                      where id = g.id and coalesce(waits_for = 'place' and claim is null and generation = g.generation, false)
                      for update skip locked) j
    ), won as materialized (
        select * from (select distinct on (name) * from offered where not taken order by name, place) firsts
        order by place limit most
    ), held as (
        insert into lanes.locks select name, id, token, taker, task from won
    ), blocked as (
        update lanes.unfinished j set waits_for = 'lock', lock = o.name
        from offered o
        where j.id = o.id and o.id <> all(array(select id from won))
          and (o.taken or o.name = any(array(select name from won)))
    )
    select array_agg(task) as tasks, array_agg(stream) as streams, array_agg(rank) as ranks, array_agg(id) as ids,
           array_agg(shortness) as shortnesses, array_agg(name) as names, array_agg(1) as ones
    into winners from won;
    return query select * from lanes.claim(taker, lane, winners.tasks, winners.streams, winners.ranks,
                                           winners.shortnesses, winners.ids, winners.ranks, winners.ones, token);
    -- The claim refuses a job that is paused, and a node that is drained.
    for unused in
        delete from lanes.locks l
        where name = any(winners.names)
          and not exists (select from lanes.unfinished where id = l.job_id and claim = token offset 0)
        returning name
    loop
        perform lanes.unblock(unused);
    end loop;
end $$;

-- Lets go the first job that waits for a lock in each stream, since any may be paused or have no node. Those that
-- do not get the lock wait for it again.
create or replace function lanes.unblock(lock text) returns void
language plpgsql as $$
declare
    last_task text := '';
    last_stream text := '';
begin
    loop
        update lanes.unfinished set waits_for = 'place', lock = null
        where id = (
            select id from lanes.unfinished u
            where waits_for = 'lock' and u.lock = $1 collate "C"
              and (task, stream) > (last_task collate "C", last_stream collate "C")
            order by task, stream, rank, shortness, id limit 1 for update skip locked
        )
        returning task, stream into last_task, last_stream;
        exit when not found;
        perform lanes.announce(last_task);
    end loop;
end $$;

create or replace function lanes.release_locks(names text[], claims bigint[]) returns void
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

-- Releases the locks of stopped nodes, and moves up the jobs behind one that was let go and never ran.
-- For each task, it returns one job that it found behind a free lock.
create or replace function lanes.sweep_locks() returns table (of_task text, behind text, arguments text)
language plpgsql as $$
declare
    wanted text := '';
    first_id bigint;
    first_task text;
    samples jsonb := '{}';
begin
    perform lanes.release_locks(array_agg(name), array_agg(claim)) from lanes.locks l
    where not exists (select from lanes.nodes where id = l.node_id and stopped_at is null)
      and not exists (select from lanes.unfinished where id = l.job_id and claim = l.claim offset 0)
    having count(*) > 0;
    loop
        select lock, id, task into wanted, first_id, first_task from lanes.unfinished
        where waits_for = 'lock' and lock > wanted collate "C" order by lock limit 1;
        exit when not found;
        continue when exists (select from lanes.locks where name = wanted collate "C");
        samples := samples || jsonb_build_object(first_task, jsonb_build_array(wanted, first_id));
        perform lanes.unblock(wanted);
    end loop;
    return query select s.key, s.value ->> 0, j.args::text
                 from jsonb_each(samples) s join lanes.operations j on j.id = (s.value ->> 1)::bigint
                 where j.args is not null;
end $$;
