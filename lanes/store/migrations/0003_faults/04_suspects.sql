-- The jobs that were running at more than one death of a node. A row counts only while its job is `suspect`.
create table lanes.suspects (
    job_id    bigint primary key,
    -- How many suspects may run on a node with it, itself included. At 0, no other job of any kind may.
    width     integer not null,
    -- The seconds after which it has outlived the attempts that were lost, and holds no other job back.
    probation float8 not null,
    -- The last claim under which it was let in, and the back-off if that attempt is charged.
    claim     bigint,
    backoff   float8
);

do $$
declare
    given record;
begin
    for given in
        select privilege_type, case when grantee = 0 then 'public' else grantee::regrole::text end as role
        from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) where oid = 'lanes.jobs'::regclass
    loop
        execute format('grant %s on lanes.suspects to %s', given.privilege_type, given.role);
    end loop;
end $$;

-- A first death makes a job `suspect`, which changes nothing. Each further one halves its width.
-- Nothing is charged unless the job had committed its start.
create or replace function lanes.take_back_running(dead_node bigint, reason text) returns integer
language plpgsql as $$
declare
    ids constant bigint[] := array(
        select id from lanes.jobs where state = 'running' and node_id = dead_node for update skip locked
    );
    dead lanes.nodes;
begin
    if ids = '{}' then
        return 0;
    end if;
    select * into dead from lanes.nodes where id = dead_node;

    delete from lanes.suspects where job_id = any(array(
        select job_id from lanes.suspects
        where not coalesce((select suspect and finished_at is null from lanes.jobs where id = job_id), false)
        for update skip locked
    ));
    -- It died before its next heartbeat was due, which is well within a third of the lease.
    insert into lanes.suspects as known (job_id, width, probation)
    select j.id, greatest(count(*) over () / 2, 1),
           1.5 * date_part('epoch', greatest(dead.heartbeat_at - j.claimed_at, '0') + dead.lease / 3)
    from lanes.jobs j
    where j.id = any(ids) and j.suspect
      and not exists (select from lanes.suspects s where s.job_id = j.id and s.claim is distinct from j.claim)
    on conflict (job_id) do update
    set width = least(known.width / 2, excluded.width), probation = greatest(known.probation, excluded.probation);

    return (
        select count(*)::int - cardinality(lanes.settle(
            dead.name, ids => array_agg(id), claims => array_agg(claim),
            generations => array_agg(generation), numbers => array_agg(attempt),
            states => array_agg(case when doubt is null then coalesce(if_cut_off, 'waiting')::text else 'uncertain' end),
            outcomes => array_agg('lost'::text),
            charges => array_agg(if_cut_off is not null),
            errors => array_agg(reason || case when if_cut_off in ('waiting', 'failed')
                                               then ' No other job was running on it.' else '' end
                                       || coalesce(doubt, '')),
            ages => array_agg(extract(epoch from clock_timestamp() - claimed_at)::float8),
            delays => array_agg(case when if_cut_off = 'waiting'
                                     then (select backoff from lanes.suspects where job_id = id) end),
            results => null, tracebacks => null, queued => null, elapsed => null, compute => null,
            wait => null, stalled => null, write => null, peaks => null, workers => null
        ))
        from lanes.jobs j left join lateral (
            select format(' %s may have been applied. Find out whether the partner applied it, '
                          'then retry the job by its id or leave it.', label) as doubt
            from lanes.calls c
            where j.if_cut_off = 'failed' and (c.job_id, c.generation, c.state) = (j.id, j.generation, 'lost')
            order by place limit 1
        ) lost on true
        where id = any(ids)
    );
end $$;
