-- A job was enqueued again, for another backfill or node than it had, or for none. Both backfills then follow it,
-- and it has the better of their ranks.
create or replace function lanes.share_job(job bigint, offered lanes.new_job, replaced boolean) returns void
language plpgsql as $$
declare
    held constant lanes.operations := (select o from lanes.operations o where id = job);
    owner constant bigint := case when replaced then coalesce(offered.backfill, held.backfill) else held.backfill end;
    both_yield constant boolean := held.yields and offered.yields is true;
begin
    insert into lanes.backfill_shares
    select follower, job from unnest(array[held.backfill, offered.backfill]) follower
    where follower is distinct from owner and follower is not null
    on conflict do nothing;
    if replaced then
        perform lanes.move_job(job, owner, both_yield, offered.node);
    elsif held.yields and not both_yield and lanes.try_lock_job(job) then
        perform lanes.move_job(job, owner, false, held.node);
    end if;
end $$;

-- For those who must not wait for a job that is being claimed or committed.
create or replace function lanes.try_lock_job(job bigint) returns boolean
language sql as $$
    select exists (select from lanes.operations where id = job for no key update skip locked)
       and (exists (select from lanes.unfinished where id = job for update skip locked)
            or not exists (select from lanes.unfinished where id = job))
$$;

create or replace function lanes.move_job(job bigint, backfill bigint, yields boolean, node text) returns void
language sql as $$
    update lanes.operations set backfill = $2, yields = $3, node = $4 where id = job;
    update lanes.unfinished set backfill = $2, yields = $3, node = $4, pinned = $4 is not null where id = job;
$$;

create or replace function lanes.backfill_members(wanted bigint) returns setof bigint
language sql stable as $$
    select id from lanes.operations where backfill = wanted
    union all
    select job_id from lanes.backfill_shares
    where backfill = wanted and (select backfill from lanes.operations where id = job_id) is distinct from wanted
$$;
