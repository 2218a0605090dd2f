-- What each schedule has done. It is apart from the jobs, so that forgetting one fires nothing again.
create table lanes.schedules (
    name          text primary key,
    -- The cron expression and the time zone.
    timing        text not null,
    handled_until timestamptz not null,
    -- Ticks that have come, and wait for the queue to drain.
    held          timestamptz[] not null default '{}'
);
