-- lanes.calls now holds every write that a job sends to a partner. See policy/idempotency_keys.py.
delete from lanes.calls c where not exists (select from lanes.jobs where id = c.job_id and state <> 'done');

alter table lanes.calls
    drop unstamped,
    add generation integer,
    add name       text,
    add path       text,
    add label      text not null default 'a call from before the upgrade',
    add state      text not null default 'errored'
                   check (state in ('unsent', 'unapplied', 'errored', 'lost', 'applied')),
    -- The first sending that may have been applied.
    add sent_at    timestamptz,
    -- How many checkpoints the job had yielded when it made the call. Null while it waits for a repeat.
    add step       bigint;

-- Earlier versions recorded only some calls. A row with an empty key stands for the others, in each job that
-- has begun and may run again. Its time is that of the first attempt that may have had an effect.
with begun as (
    select id, generation, claimed_at, state = 'running' as cut_off from lanes.jobs
    where attempt > 0 and state <> 'done' and args is not null
    union all
    select id, generation, r.claimed_at, true
    from lanes.reservations r join lanes.jobs on id = any(r.jobs) where attempt = 0 and state = 'waiting'
), dated as (
    select id, generation, least(
        case when cut_off then claimed_at end,
        (select min(started_at) from lanes.attempts a
         where a.job_id = b.id and a.generation = b.generation and outcome <> 'snooze'
           and coalesce(error, '') !~ '^PartnerError: .*(was not sent|got no connection|got status 4)')
    ) as sent_at
    from begun b
)
insert into lanes.calls (job_id, generation, key, address, body, state, sent_at)
select id, generation, '', '', '', case when sent_at is null then 'unapplied' else 'errored' end, sent_at
from dated on conflict do nothing;

update lanes.calls c
set generation = j.generation, path = address,
    sent_at = case when c.key = '' then c.sent_at else coalesce(
        (select min(started_at) from lanes.attempts a where a.job_id = j.id and a.generation = j.generation),
        j.claimed_at, now()
    ) end
from lanes.jobs j where j.id = c.job_id;

alter table lanes.calls
    alter generation set not null, alter path set not null, alter label drop default, alter state drop default,
    add constraint applied_is_dated check ((state in ('unsent', 'unapplied')) = (sent_at is null));
