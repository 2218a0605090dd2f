-- The join of a split stands for the job that split, for as long as that job keeps its generation.

create or replace function lanes.final_job(job bigint) returns bigint
language plpgsql stable set enable_seqscan = off as $$
declare
    successor bigint;
begin
    -- A split refuses a circle, but cannot see one that two transactions close at once.
    for step in 1..100000 loop
        select s.join_id into successor from lanes.splits s
        where s.job_id = job and s.generation = (select generation from lanes.operations where id = job);
        exit when not found;
        job := successor;
    end loop;
    return job;
end $$;

-- The job whose end an edge waits for. It is a set of one, since only such a function can be inlined with its subquery.
create or replace function lanes.end_of(upstream bigint, kind lanes.edge_kind) returns table (id bigint)
language sql stable as $$
    select case when kind <> 'rerun' and exists (select from lanes.splits where job_id = upstream offset 0)
                then lanes.final_job(upstream) else upstream end offset 0
$$;

-- These jobs, and all that they stand for.
create or replace function lanes.stood_for(jobs bigint[]) returns setof bigint
language sql stable as $$
    with recursive found (id) as (
        select unnest(jobs)
        union
        select s.job_id from found, lateral (
            select job_id from lanes.splits s
            where join_id = found.id and generation = (select generation from lanes.operations where id = s.job_id)
            offset 0
        ) s
    )
    select id from found
$$;

-- The edges that lead from these jobs to their dependents.
create or replace function lanes.edges_from(jobs bigint[]) returns setof lanes.edges
language sql stable as $$
    select e.* from lanes.stood_for(jobs) named, lateral (select * from lanes.edges where upstream = named offset 0) e
$$;
