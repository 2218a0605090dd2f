-- The edges of a job that lead to upstream jobs which have ended badly or do not exist.
create or replace function lanes.waivable(job bigint) returns table (edge tid)
language sql stable as $$
    select e.ctid from lanes.edges e, lanes.upstream_of(e.upstream, e.kind, e.waived) up
    where e.downstream = job and up.standing = 'stuck' and up.state <> 'waiting'
$$;

-- The caller has locked the jobs' operations, and then their rows in the line.
create or replace function lanes.waive(ids bigint[]) returns void
language plpgsql as $$
begin
    update lanes.edges set waived = true
    where ctid = any(array(select edge from unnest(ids) job, lateral (select * from lanes.waivable(job) offset 0) w));
    perform lanes.propagate('{}', ids), lanes.relink(ids);
end $$;
