-- Waits for one of `most` turns to apply writes, and keeps it to the end of the transaction.
-- Only the first in line looks for a free one, so no session is overtaken. The turns are advisory locks.
create or replace function lanes.take_write_turn(most integer) returns void
language plpgsql set lock_timeout = 0 as $$
declare
    turns constant integer := 1818324594;
    pause float8 := 0.0005;
begin
    perform pg_advisory_lock(turns, 0);
    <<looking>> loop
        for turn in 1..most loop
            exit looking when pg_try_advisory_xact_lock(turns, turn);
        end loop;
        perform pg_sleep(pause);
        pause := least(pause * 1.2, 0.05);
    end loop;
    perform pg_advisory_unlock(turns, 0);
exception when others or query_canceled then
    perform pg_advisory_unlock(turns, 0);
    raise;
end $$;
