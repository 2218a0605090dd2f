create table lanes.backfills (
    id          bigint generated always as identity primary key,
    task        text collate "C" not null,
    source      text not null,
    -- The same for the same command, which is how it finds the backfill to go on with.
    fingerprint text not null,
    -- Of the rows. `loaded` counts those of them that are enqueued, and commits with them.
    digest      text not null,
    total       bigint not null,
    loaded      bigint not null default 0,
    new         bigint not null default 0,
    duplicates  bigint not null default 0,
    conflicts   bigint not null default 0,
    replaced    bigint not null default 0,
    -- With --replace, the one wave of all its jobs. A key that it has replaced is not replaced again.
    wave        bigint not null,
    night       date not null,
    -- The name of the node that the command last ran for it.
    runner      text,
    created_at  timestamptz not null default now(),
    reported    boolean not null default false,
    cancelled   boolean not null default false
);

create index backfills_fingerprint on lanes.backfills (fingerprint);

-- Jobs that a backfill asked for while they were on a route of someone else's.
create table lanes.backfill_shares (
    backfill bigint not null,
    job_id   bigint not null,
    primary key (backfill, job_id)
);

create index backfill_shares_job on lanes.backfill_shares (job_id);

create function lanes.backfill_of(route text) returns bigint
language sql immutable as $$
    select substring(route from '^(?:backfill|shared):(\d+)$')::bigint
$$;

create function lanes.backfill_jobs(wanted bigint) returns setof lanes.jobs
language sql stable as $$
    select * from lanes.jobs where route <> '' and route in ('backfill:' || wanted, 'shared:' || wanted)
    union all
    select j.* from lanes.backfill_shares s join lanes.jobs j on j.id = s.job_id
    where s.backfill = wanted and j.route not in ('backfill:' || wanted, 'shared:' || wanted)
$$;

-- A job on the route `held` was enqueued again for the route `offered`. Both then follow it, and it has
-- the better of their ranks.
create function lanes.share_job(job bigint, held text, offered text, was lanes.job_state, replaced boolean)
returns void
language plpgsql as $$
declare
    holder constant bigint := lanes.backfill_of(held);
    asker constant bigint := lanes.backfill_of(offered);
    owner constant bigint := case when not replaced then holder
                                  when not starts_with(offered, 'node:') then coalesce(asker, holder) end;
    both_yield constant boolean := starts_with(held, 'backfill:') and starts_with(offered, 'backfill:');
begin
    if replaced and was not in ('waiting', 'running') then
        update lanes.jobs set route = offered where id = job;
        return;
    end if;
    insert into lanes.backfill_shares
    select follower, job from unnest(array[holder, asker]) follower where follower is distinct from owner
        and follower is not null
    on conflict do nothing;
    if replaced or (starts_with(held, 'backfill:') and not both_yield) then
        -- A producer must not wait for a job that is being claimed or committed.
        update lanes.jobs
        set route = coalesce(case when both_yield then 'backfill:' else 'shared:' end || owner, offered)
        where id = (select id from lanes.jobs where id = job for update skip locked);
    end if;
end $$;
