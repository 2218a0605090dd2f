-- Under a publication for all tables, one with no key cannot be updated.
alter table lanes.forecast_turn replica identity full;

-- With no backslash, which a session with standard_conforming_strings off would drop.
create or replace function lanes.backfill_of(route text) returns bigint
language sql immutable as $$
    select substring(route from '^(?:backfill|shared):([0-9]+)$')::bigint
$$;
