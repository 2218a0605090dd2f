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
    ), given_up as (
        update lanes.unfinished set waits_for = lanes.reason_at(run_at, now()), run_at = greatest(run_at, now())
        where id = any(array(
            select id from lanes.unfinished where waits_for = 'upstream' and at_latest <= now() and claim is null
            order by at_latest limit batch for update skip locked
        ))
        returning task
    )
    select case when (select count(*) from released) = batch or exists (table given_up) then 0
                else date_part('epoch', least(
                    (select min(run_at) from lanes.unfinished where waits_for = 'time' and run_at > now()),
                    (select min(at_latest) from lanes.unfinished where waits_for = 'upstream' and at_latest > now())
                ) - now()) end
    from (select count(lanes.announce(task)::text) as announced from (table released union table given_up) tasks) notices
    where announced is not null
$$;
