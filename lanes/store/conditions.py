"""SQL conditions that several statements share."""

# Of a row of lanes.jobs.
IS_BACKFILL = "starts_with(route, 'backfill:')"
# Of a row of lanes.nodes.
IS_LIVE = "stopped_at is null and heartbeat_at + lease > now()"
