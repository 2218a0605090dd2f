-- Adds rows to attempts' logs, and deletes those that they push out. It is safe to repeat.
-- The fence does not apply: the log of an attempt that lost its claim is what tells why.
create or replace function lanes.save_logs(
    jobs bigint[], generations integer[], attempts integer[], dropped_from bigint[], dropped_until bigint[],
    -- For each row, the place of its attempt in the arrays above.
    places integer[], starts bigint[], times float8[], levels text[], loggers text[], texts text[]
) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    kept bigint[];
    gap record;
begin
    -- The commit of the attempt's end, which follows, waits for the disk.
    perform set_config('synchronous_commit', 'off', true);
    -- A job that has ended may be pruned or forgotten at any moment, and must leave no rows behind.
    kept := array(
        select id from unnest(jobs) id
        where case when exists (select from lanes.unfinished u where u.id = id.id offset 0) then true
                   else exists (select from lanes.operations o where o.id = id.id and o.args is not null
                                for key share skip locked) end);
    for gap in select * from unnest(jobs, generations, attempts, dropped_from, dropped_until)
                             g (job, generation, attempt, first, until) where first < until loop
        delete from lanes.logs l
        where (l.job_id, l.generation, l.attempt) = (gap.job, gap.generation, gap.attempt)
          and l.start >= gap.first and l.start < gap.until;
    end loop;
    insert into lanes.logs (job_id, start, logged_at, generation, attempt, level, logger, text)
    select jobs[place], start, to_timestamp(time), generations[place], attempts[place], level, logger, text
    from unnest(places, starts, times, levels, loggers, texts) r (place, start, time, level, logger, text)
    where jobs[place] in (select unnest(kept))
    on conflict do nothing;
end $$;
