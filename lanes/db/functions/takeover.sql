-- Takes back all that a node holds, and returns how many jobs that was. Nothing is charged unless the job had
-- committed its start. A first death makes a job `suspect`, which changes nothing. Each further one halves its width.
create or replace function lanes.take_back(dead_node bigint, reason text) returns integer
language plpgsql set enable_seqscan = on as $$
declare
    ids constant bigint[] := array(select id from lanes.unfinished where node_id = dead_node for update skip locked);
begin
    if ids = '{}' then
        return 0;
    end if;
    delete from lanes.suspects where job_id = any(array(
        select job_id from lanes.suspects
        where not coalesce((select suspect from lanes.unfinished where id = job_id), false) for update skip locked
    ));
    -- It died before its next heartbeat was due, which is well within a third of the lease.
    insert into lanes.suspects as known (job_id, lost_on, width, probation)
    select u.id, dead_node, greatest(count(*) over () / 2, 1),
           1.5 * date_part('epoch', greatest(n.heartbeat_at - u.claimed_at, '0') + n.lease / 3)
    from lanes.unfinished u, lanes.nodes n
    where u.id = any(ids) and u.suspect and n.id = dead_node
      and not exists (select from lanes.suspects s where s.job_id = u.id and s.claim is distinct from u.claim)
    on conflict (job_id) do update
    set lost_on = dead_node, width = least(known.width / 2, excluded.width),
        probation = greatest(known.probation, excluded.probation);
    perform lanes.cut_off(ids, 'lost', reason);
    return cardinality(ids);
end $$;
