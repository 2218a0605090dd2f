-- What a node last said of itself in each night: see model/gauges.py.
create table lanes.gauges (
    node         text not null,
    night        date not null,
    node_id      bigint not null,
    -- Counts this node's reports, so that one sent twice adds to the totals once.
    serial       bigint not null,
    published_at timestamptz not null default now(),
    gauges       jsonb not null,
    primary key (node, night)
);

-- Sums since the queue was made. Nothing prunes them.
create table lanes.totals (
    kind   text not null,
    name   text collate "C" not null,
    label  text not null,
    amount float8 not null,
    primary key (kind, name, label)
);
