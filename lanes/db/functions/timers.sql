-- Lets go a batch of the jobs whose time has come. Returns the seconds until there is more to do, if ever.
create or replace function lanes.release_due(batch integer) returns float8
language sql as $$
    with released as (
        update lanes.unfinished set waits_for = 'place'
        where id = any(array(
            select id from lanes.unfinished where waits_for = 'time' and run_at <= now()
            order by run_at limit batch for update skip locked
        ))
        returning task
    )
    select case when (select count(*) from released) = batch then 0
                else (select date_part('epoch', min(run_at) - now()) from lanes.unfinished
                      where waits_for = 'time' and run_at > now()) end
    from (select count(lanes.announce(task)::text) as announced from (select distinct task from released) tasks) notices
    where announced is not null
$$;
