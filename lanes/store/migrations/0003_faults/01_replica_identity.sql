-- Under a publication for all tables, one with no key cannot be updated.
alter table lanes.forecast_turn replica identity full;
