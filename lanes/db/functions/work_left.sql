-- The one answer to "is work left?". A delayed job is `due` if it is worth waiting for: any retry, a snooze of
-- under an hour, or a minute's delay. So is a job whose `at_latest` is a minute away.
create or replace view lanes.outlook as
select id, task, run_at, night, urgent, overdue, yields, backfill, case when pinned then node end as for_node,
       case when claim is not null then 'running'
            when waits_for = 'blocked' then 'blocked'
            when waits_for = 'upstream'
                 and (at_latest is null or greatest(at_latest, run_at) > now() + interval '1 minute') then 'upstream'
            when waits_for = 'after' and yields and exists (
                select from lanes.backfills b where b.id = backfill and loaded < total and not cancelled) then 'loading'
            when waits_for <> 'time' or failures > 0
                 or run_at < now() + case when attempt > 0 then interval '1 hour' else '1 minute' end then 'due'
            else 'later' end as outlook
from lanes.unfinished;
