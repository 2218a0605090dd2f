"""Pieces of SQL that several statements share."""

# Of a row of lanes.nodes.
IS_LIVE = "stopped_at is null and heartbeat_at + lease > now()"
# A table of `node_id` and `running`. It reads the whole line, since no index holds the claims.
JOBS_HELD = (
    "(select node_id, count(*) as running from lanes.unfinished where claim is not null group by 1) held"
)
