-- The partner calls of jobs that send several bodies to one address, so that a retry which skips or
-- reorders them gives each its own key again. See policy/call_keys.py.
create table lanes.calls (
    job_id    bigint not null,
    place     bigint generated always as identity,
    address   text not null,
    key       text collate "C" not null,
    body      text not null,
    unstamped text not null,
    primary key (job_id, key)
);
