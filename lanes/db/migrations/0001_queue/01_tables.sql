create type lanes.job_state as enum ('waiting', 'running', 'done', 'failed', 'cancelled', 'uncertain');

-- Tells this queue from others that are served from the same host.
create table lanes.queue (id uuid primary key);
insert into lanes.queue values (gen_random_uuid());

create sequence lanes.job_ids;
create sequence lanes.claim_tokens;
create sequence lanes.waves;

-- One row an operation. Pruning empties a row but keeps it, so one unique index guards every key.
-- Columns that cannot be null come first: an update compares each indexed column, and walks to any past a null.
create table lanes.jobs (
    id          bigint primary key,
    enqueued_at timestamptz not null,
    run_at      timestamptz not null,
    -- The replacement that this job stems from. A follow-up replaces only jobs of an earlier wave,
    -- so follow-ups that form a cycle come to an end.
    wave        bigint not null default 0,
    -- Both ascend in claim order, so that one row comparison can serve as a cursor.
    rank        bigint not null generated always as
                    (starts_with(route, 'backfill:')::int * 1099511627776
                     - (((urgent or route = 'measure')::int * 4194304 + priority)::bigint * 65536 + overdue)) stored,
    shortness   float8 not null generated always as (-coalesce(estimate, size, 'infinity')) stored,
    state       lanes.job_state not null default 'waiting',
    priority    integer not null default 0,
    generation  integer not null default 1,
    -- Claims in this generation, and how many of them were charged.
    attempt     integer not null default 0,
    failures    integer not null default 0,
    args_bytes  integer not null,
    -- Whole windows spent waiting.
    overdue     smallint not null default 0,
    urgent      boolean not null default false,
    -- run_at has come. Jobs that wait for it stay out of the index that claims read.
    ready       boolean not null,
    -- New arguments arrived during the running attempt, and start a generation when it ends.
    replaced    boolean not null default false,
    -- It was on a node that died, and has not run to an end since.
    suspect     boolean not null default false,
    -- It is the `then` of a split, and it is held back until the parts have ended.
    is_join     boolean not null default false,
    awaits      boolean not null default false,
    task        text collate "C" not null,
    key         text collate "C" not null,
    -- Which nodes take it: see model/routes.py.
    route       text collate "C" not null default '',
    -- The lock that it found taken. It is not ready until that is released.
    blocked_by  text collate "C" not null default '',
    finished_at timestamptz,
    size        float8,
    estimate    float8,
    -- The fence. Only a statement that names this token may end the running attempt.
    claim       bigint,
    -- Or when a waiting job was dealt to a node.
    claimed_at  timestamptz,
    node_id     bigint,
    night       date,
    -- Committed before a start that must leave a trace: what the node's death would make of the job.
    if_cut_off  lanes.job_state,
    args        jsonb,
    args_hash   bytea,
    result      jsonb,
    error       text,
    constraint running_is_claimed check ((state = 'running') = (claim is not null)),
    constraint final_is_dated check ((state in ('waiting', 'running')) = (finished_at is null)),
    constraint only_finished_is_pruned check (args is not null or (args_hash is not null and finished_at is not null))
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 20000);

create unique index jobs_key on lanes.jobs (task, key);
create index jobs_ready on lanes.jobs (task, route, (estimate is not null), rank, shortness, id)
    where state = 'waiting' and ready;
-- What may pass while the window is closed, so that looking for it does not read the jobs that are held.
create index jobs_passing on lanes.jobs (task, route, (estimate is not null), rank, shortness, id)
    where state = 'waiting' and ready and (urgent or overdue > 0);
create index jobs_delayed on lanes.jobs (awaits, blocked_by, run_at) where state = 'waiting' and not ready;
create index jobs_blocked on lanes.jobs (blocked_by, task, route, rank, shortness, id)
    where state = 'waiting' and blocked_by <> '';
create index jobs_routed on lanes.jobs (route, state, task) where route <> '';
create index jobs_running on lanes.jobs (node_id) where state = 'running';
create index jobs_finished on lanes.jobs (state, finished_at, task)
    where finished_at is not null and args is not null;

-- One row a run, written when it ends. Times are in seconds, and null where the node died unheard.
create table lanes.attempts (
    job_id      bigint not null,
    claim       bigint not null,
    started_at  timestamptz not null,
    peak_memory bigint,
    generation  integer not null,
    number      integer not null,
    queued      real,
    elapsed     real,
    compute     real,
    wait        real,
    stalled     real,
    write       real,
    worker      smallint,
    charged     boolean not null,
    outcome     text not null,
    task        text collate "C" not null,
    node        text not null,
    error       text,
    traceback   text,
    primary key (job_id, claim)
);

create index attempts_started on lanes.attempts using brin (started_at) with (autosummarize = on);

-- One row for each start of a supervisor.
create table lanes.nodes (
    id           bigint generated always as identity primary key,
    name         text not null,
    host         text not null,
    pid          integer not null,
    version      text not null,
    tasks        text[] not null,
    lease        interval not null,
    started_at   timestamptz not null default now(),
    heartbeat_at timestamptz not null default now(),
    stopped_at   timestamptz,
    tags         text[] not null default '{}',
    -- It claims nothing. The next node of its name starts so too.
    draining     boolean not null default false,
    -- See model/load.py.
    load         jsonb
);

create unique index nodes_name on lanes.nodes (name) where stopped_at is null;

create view lanes.serving_nodes as
select id, name, tasks, load from lanes.nodes
where stopped_at is null and heartbeat_at + lease > now() and not draining;

-- The lane and tags of each task, as the node that started last has them.
create table lanes.tasks (
    name text collate "C" primary key,
    lane text not null,
    tags text[] not null default '{}'
);

-- Running means of a task's durations, one for each band of sizes. They outlive the attempts.
create table lanes.durations (
    task    text collate "C" not null,
    band    integer not null,
    count   float8 not null,
    size    float8,
    seconds float8 not null,
    primary key (task, band)
);

create table lanes.pauses (
    kind      text not null check (kind in ('lane', 'task')),
    name      text collate "C" not null,
    paused_at timestamptz not null default now(),
    primary key (kind, name)
);
