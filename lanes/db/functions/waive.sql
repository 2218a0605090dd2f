-- The edges of a job that lead to upstream jobs which have ended badly or do not exist.
create or replace function lanes.waivable(job bigint) returns setof lanes.edges
language sql stable as $$
    select e.* from lanes.edges e, lanes.upstream_of(e.upstream, e.kind, e.waived) up
    where e.downstream = job and up.standing = 'stuck' and up.state <> 'waiting'
$$;

-- The caller has locked the jobs' operations, and then their rows in the line.
create or replace function lanes.waive(ids bigint[]) returns void
language plpgsql as $$
begin
    update lanes.edges e set waived = true
    from unnest(ids) job, lateral (select * from lanes.waivable(job) offset 0) w
    where (e.downstream, e.kind, e.place) = (w.downstream, w.kind, w.place);
    perform lanes.propagate('{}', ids), lanes.relink(ids);
end $$;
