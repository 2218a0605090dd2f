-- Gives a job new arguments. A running job keeps its claim, and starts afresh when that attempt ends.
create or replace function lanes.replace_job(job bigint, given lanes.new_job) returns lanes.job_state
language plpgsql as $$
declare
    due constant timestamptz := lanes.due(given.run_at, given.delay);
    was lanes.unfinished;
    asked lanes.operations;
    lined_up record;
begin
    perform from lanes.operations where id = job for no key update;
    if not found then
        raise serialization_failure using message = 'a key was forgotten while it was being replaced';
    end if;
    select * into was from lanes.unfinished where id = job for update;
    if not found then
        perform lanes.reopen(array[job]);
    end if;
    update lanes.operations
    set args = given.args, args_hash = null, pruned = null, size = given.size, estimate = given.estimate,
        night = given.night, priority = coalesce(given.priority, 0), urgent = coalesce(given.urgent, false),
        enqueued_at = statement_timestamp(), run_at = due, generation = coalesce(was.generation, generation) + 1,
        rerun_id = case when given.replace then nextval('lanes.rerun_ids') else given.rerun_id end
    where id = job returning * into asked;

    insert into lanes.unfinished as u (id, task, generation, run_at, args_bytes, priority, urgent, size, estimate, night,
                                       backfill, yields, node, pinned, is_join, waits_for)
    select job, asked.task, asked.generation, due, pg_column_size(given.args), asked.priority, asked.urgent, asked.size,
           asked.estimate, asked.night, asked.backfill, asked.yields, asked.node, asked.node is not null, is_join,
           case when is_join then 'upstream' else lanes.reason_at(due, statement_timestamp()) end
    from (select exists (select from lanes.joins where job_id = job) as is_join) kind
    on conflict (id) do update
    set (run_at, args_bytes, priority, urgent, size, estimate, night, node, waits_for) =
        (due, excluded.args_bytes, asked.priority, asked.urgent, asked.size, asked.estimate, asked.night, asked.node,
         excluded.waits_for),
        overdue = 0, sampled = false, error = null, failures = 0, suspect = false, lock = null, killed_at = null,
        replaced = u.claim is not null,
        generation = case when u.claim is null then asked.generation else u.generation end,
        attempt = case when u.claim is null then 0 else u.attempt end
    returning waits_for, stream into lined_up;
    perform lanes.announce(asked.task, lined_up.waits_for, lined_up.stream);
    if (asked.node, asked.backfill, asked.yields) is distinct from (given.node, given.backfill, given.yields is true) then
        if was.id is null then
            perform lanes.move_job(job, given.backfill, given.yields is true, given.node);
        else
            perform lanes.share_job(job, given, replaced => true);
        end if;
    end if;
    return case when was.claim is null then 'waiting' else 'running' end;
end $$;

-- Takes back the ends of finished jobs, which their history keeps. The caller has locked their operations.
create or replace function lanes.reopen(ids bigint[]) returns void
language plpgsql as $$
begin
    with reopened as (
        update lanes.history set is_final = false
        where job_id = any(ids) and coalesce(is_final, false) returning task, state
    )
    insert into lanes.finished_counts select task, state, -count(*) from reopened group by 1, 2;
end $$;
