"""Pieces of SQL that several statements share."""

# Of a row of lanes.jobs.
IS_BACKFILL = "starts_with(route, 'backfill:')"
# Of a row of lanes.nodes.
IS_LIVE = "stopped_at is null and heartbeat_at + lease > now()"
# Whether the node `n` has claimed any job, and how many.
HOLDS_JOBS = """(exists (select from lanes.jobs j where j.state = 'running' and j.node_id = n.id)
                 or n.id in (select node_id from lanes.reservations))"""
JOBS_HELD = """((select count(*) from lanes.jobs j where j.state = 'running' and j.node_id = n.id)
               + (select coalesce(sum(cardinality(jobs)), 0) from lanes.reservations r where r.node_id = n.id))"""
