-- Checks claimed jobs against their upstream jobs as they stand now, and returns those that may start. The others
-- must be given back. Those that are `curious` get their parts.
create or replace function lanes.read_upstream(jobs bigint[], claims bigint[], curious boolean[], most_bytes integer)
returns table (job bigint, parts text)
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set enable_bitmapscan = off
set jit = off set plan_cache_mode = force_generic_plan
as $$
#variable_conflict use_column
declare
    -- Locked by someone else, or no longer under the given claim.
    busy bigint[];
begin
    -- What a crash undoes here is done again, and at worst shows a job as stale.
    perform set_config('synchronous_commit', 'off', true);
    busy := array(select unnest(jobs) except
                  select id from unnest(jobs, claims) given (job, token), lateral (
                      select id from lanes.unfinished where id = given.job and claim = token for no key update skip locked
                  ) free);
    return query
    with ends as materialized (
        select e.ctid, e.downstream, e.kind, up.*,
               (e.standing, e.done_job, e.done_generation) is distinct from (up.standing, up.done_job, up.done_generation) as is_news
        from unnest(jobs) given, lateral (select ctid, * from lanes.edges where downstream = given offset 0) e,
             lanes.upstream_of(e.upstream, e.kind, e.waived) up
        where given not in (select unnest(busy))
    ), judged as materialized (
        select u.ctid, id, is_curious,
               exists (select from lanes.checkpoints c where (job_id, c.generation) = (u.id, u.generation) offset 0) as resumes,
               lanes.hold(
                   allow_failed, at_latest, id in (select downstream from ends where standing = 'open'),
                   id in (select downstream from ends where standing = 'stuck')) is null as clear
        from unnest(jobs, curious) given (job, is_curious),
             lateral (select ctid, * from lanes.unfinished where id = given.job offset 0) u
        where id not in (select unnest(busy))
    ), held as (
        update lanes.unfinished set waits_for = 'upstream'
        where ctid = any(array(select ctid from judged where not clear)) and coalesce(waits_for <> 'after', false)
    ), noted as (
        -- Only what changes after this look makes it stale, unless it resumes what an earlier attempt began.
        update lanes.edges e set standing = n.standing, done_job = n.done_job, done_generation = n.done_generation
        from ends n where n.is_news and n.kind <> 'rerun' and e.ctid = n.ctid
          and n.downstream not in (select id from judged where resumes)
    ), unmarked as (
        delete from lanes.outdated where job_id = any(array(select id from judged where not resumes))
    ), unordered as (
        delete from lanes.edges
        where ctid = any(array(select ctid from ends where kind = 'rerun' and downstream in (select id from judged where clear)))
    )
    select id, null from judged where clear and not is_curious
    union all
    select * from lanes.parts_of(array(select id from judged where clear and is_curious), most_bytes);
end $$;

-- How each upstream job ended, as `Part` of model/split.py reads it. It leaves out the remaining jobs once it has read
-- `most_bytes`. Being stable, it sees what its caller sees.
create or replace function lanes.parts_of(jobs bigint[], most_bytes integer) returns table (job bigint, parts text)
language plpgsql stable as $$
declare
    bytes bigint := 0;
begin
    foreach job in array jobs loop
        select coalesce(json_agg(json_build_array(
                   coalesce(task, ''), coalesce(key, ''), state, error, case when not too_large then result end,
                   case when pruned and state = 'done' then 'pruned' when too_large and result is not null then 'too-large' end
               ) order by kind, place), '[]')::text
        into parts
        from (
            select e.kind, e.place, up.state, o.task, o.key, o.args is null as pruned, j.result,
                   case when up.state = 'waiting' and up.standing <> 'open' then (
                       select format('It is blocked by %s %L.', task, key) from lanes.operations
                       where id = (select lanes.root_cause(up.id))
                   ) else j.error end as error,
                   sum(octet_length(j.result::text)) over () > most_bytes as too_large
            from lanes.edges e cross join lanes.upstream_of(e.upstream, e.kind, e.waived) up
            left join lateral (select task, key, args from lanes.operations where id = up.id offset 0) o on true
            left join lateral (select result, error from lanes.jobs where id = up.id offset 0) j on true
            where e.downstream = job and e.kind <> 'rerun'
        ) ends;
        return next;
        bytes := bytes + octet_length(parts);
        exit when bytes > most_bytes;
    end loop;
end $$;
