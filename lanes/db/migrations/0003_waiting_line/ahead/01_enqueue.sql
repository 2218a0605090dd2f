-- A call that waits behind the migration would wake inside the old enqueue_batch, with its table gone.
-- From now on it waits before that, and starts again in the new function if the migration has committed.
do $$
begin
    execute regexp_replace(
        pg_get_functiondef('lanes.enqueue'::regproc),
        $re$(fault;\s+end if;)\s+(select b\.id)$re$,
        $to$\1
    perform from lanes.jobs limit 0;
    if to_regclass('lanes.operations') is not null then
        return lanes.enqueue(task, key, args, size, priority, run_at, estimate, urgent, replace, node);
    end if;
    \2$to$
    );
end $$;
