-- Sums over each night's attempts, by size and by duration: see model/snapshot.py. They outlive the attempts.
create table lanes.timings (
    task     text collate "C" not null,
    night    date not null,
    -- The hardware and the lane's size.
    setup    text not null,
    backfill boolean not null,
    ended    text not null,
    band     integer not null,
    bucket   integer not null,
    attempts float8 not null,
    size     float8 not null,
    compute  float8 not null,
    wait     float8 not null,
    write    float8 not null,
    delay    float8 not null,
    longest  float8 not null,
    primary key (task, night, setup, backfill, ended, band, bucket)
);

-- What tasks do without declaring it: the partners that they call, and the jobs that they return.
create table lanes.habits (
    task   text collate "C" not null,
    night  date not null,
    kind   text not null,
    name   text not null,
    band   integer not null,
    times  float8 not null,
    amount float8 not null,
    primary key (task, night, kind, name, band)
);

-- Each task's last few jobs, as size (-1 for none), compute and wait in a row.
create table lanes.recent_timings (
    task    text collate "C" primary key,
    seen_at timestamptz not null default now(),
    samples float8[] not null
);

-- The machine, lanes and tasks that each node last had.
create table lanes.setups (
    node     text primary key,
    saved_at timestamptz not null default now(),
    setup    jsonb not null
);

create table lanes.forecasts (
    night         date not null,
    made_at       timestamptz not null,
    starts_at     timestamptz not null,
    finish_at     timestamptz not null,
    finish_p95_at timestamptz not null,
    deadline      timestamptz not null,
    verdict       text not null check (verdict in ('fits', 'tight', 'misses', 'unknown')),
    bottleneck    text,
    cause         text not null,
    -- For each lane: jobs, work_seconds, finish_seconds and finish_p95_seconds, the last two from starts_at.
    lanes         jsonb not null,
    warnings      text[] not null,
    primary key (night, made_at)
);

-- Whichever node moves next_at on makes the next forecast. It may at early_at, once job ids have reached early_id.
create table lanes.forecast_turn (
    next_at  timestamptz not null,
    early_at timestamptz,
    early_id bigint,
    -- Who had the last turn, and when.
    node_id  bigint,
    began_at timestamptz,
    ended_at timestamptz
);
insert into lanes.forecast_turn values ('-infinity');

-- The node whose insert succeeds raises the alert. `send_at` is null once nothing is owed to the webhook.
create table lanes.alerts (
    night     date not null,
    kind      text not null check (kind in ('danger', 'recovered', 'missed', 'summary')),
    episode   integer not null,
    raised_at timestamptz not null default now(),
    text      text not null,
    send_at   timestamptz,
    tries     integer not null default 0,
    primary key (night, kind, episode)
);

create index alerts_owed on lanes.alerts (send_at) where send_at is not null;
