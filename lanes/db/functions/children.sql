-- A job's children are the jobs that it returned when it was last done.

-- A generation that returns no job does not touch the table, so the rows of an earlier one may still be there.
create or replace function lanes.last_done(job bigint) returns table (generation integer)
language sql stable as $$
    select coalesce(max(generation), 0) from lanes.history where job_id = job and coalesce(state = 'done', false)
$$;

create or replace function lanes.children_of(job bigint) returns table (id bigint)
language sql stable as $$
    select child from lanes.children
    where parent = job and generation >= (select generation from lanes.last_done(job)) offset 0
$$;

create or replace function lanes.parents_of(job bigint) returns table (id bigint)
language sql stable as $$
    select parent from lanes.children c
    where child = job and generation >= (select generation from lanes.last_done(c.parent)) offset 0
$$;

-- For running jobs that are about to return others. A child that is not returned again is no longer outdated by them.
create or replace function lanes.drop_earlier_children(parents bigint[]) returns void
language plpgsql as $$
begin
    with dropped as (
        delete from lanes.children where ctid = any(array(
            select c.ctid from (select distinct unnest(parents)) p (id),
                 lateral (select generation from lanes.unfinished where id = p.id and generation > 1 offset 0) running,
                 lateral (select ctid from lanes.children where parent = p.id and generation < running.generation offset 0) c
        ))
        returning parent, child
    )
    delete from lanes.outdated where ctid = any(array(
        select o.ctid from dropped d,
             lateral (select ctid from lanes.outdated where (job_id, cause) = (d.child, d.parent) offset 0) o
    ));
end $$;

-- The arrays run in parallel.
create or replace function lanes.add_children(parents bigint[], returned bigint[]) returns void
language plpgsql as $$
begin
    insert into lanes.children
    select parent, child, generation
    from (select unnest(parents), unnest(returned)) given (parent, child),
         lateral (select generation from lanes.unfinished where id = parent offset 0) running
    where parent <> child
    on conflict do nothing;
end $$;
