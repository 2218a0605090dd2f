-- What a task's jobs take of CPU and memory, for each band of sizes. They outlive the attempts.
create table lanes.footprints (
    task    text collate "C" not null,
    band    integer not null,
    count   float8 not null,
    compute float8 not null,
    seconds float8 not null,
    peak    bigint not null,
    primary key (task, band)
);
