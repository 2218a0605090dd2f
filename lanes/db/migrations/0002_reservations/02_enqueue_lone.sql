-- Does what lanes.enqueue_batch does, for a batch of one, with less to set up when its key is new.
create function lanes.enqueue_lone(jobs jsonb, report_new boolean)
returns table (place integer, id bigint, outcome text, state lanes.job_state, finished_at timestamptz)
language plpgsql as $$
declare
    job constant lanes.new_job := jsonb_populate_record(null::lanes.new_job, jobs -> 0);
    due constant timestamptz := lanes.due(job.run_at, job.delay);
begin
    insert into lanes.jobs as j (id, task, key, args, args_bytes, size, estimate, priority, urgent, night, wave, route,
                                 enqueued_at, run_at, ready)
    values (nextval('lanes.job_ids'), job.task, job.key, job.args, pg_column_size(job.args), job.size, job.estimate,
            coalesce(job.priority, 0), coalesce(job.urgent, false), job.night, coalesce(job.wave, 0),
            coalesce(job.route, ''), statement_timestamp(), due, due <= statement_timestamp())
    on conflict (task, key) do nothing
    returning 1, j.id, 'new', j.state, lanes.announce(j.task, j.ready, j.urgent) into place, id, outcome, state;
    if not found then
        return query select * from lanes.enqueue_batch(jobs, report_new);
    elsif report_new then
        return next;
    end if;
end $$;
