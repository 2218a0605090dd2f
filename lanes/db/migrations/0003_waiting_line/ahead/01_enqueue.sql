-- A call that waits behind the migration would wake inside the old enqueue_batch, with its table gone.
-- From now on it waits before that, and names its node in the words of both versions.
do $$
begin
    execute regexp_replace(
        pg_get_functiondef('lanes.enqueue'::regproc),
        $re$end if;\s+(select b\.id.*?)('route',)$re$,
        $to$end if; perform from lanes.jobs limit 0; \1 'node', node, \2$to$
    );
end $$;
