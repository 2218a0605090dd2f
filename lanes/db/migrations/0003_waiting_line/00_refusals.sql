lock table lanes.jobs, lanes.attempts;

-- What a user has added to these two would vanish with them.
do $$
declare
    replaced constant regclass[] := '{lanes.jobs,lanes.attempts}';
    added text;
begin
    select string_agg(pg_describe_object(class, id, part), ', ') into added from (
        select classid, objid, 0 from pg_depend
        where refclassid = 'pg_class'::regclass and refobjid = any(replaced) and deptype = 'a'
          and classid = any('{pg_trigger,pg_rewrite,pg_policy,pg_publication_rel}'::regclass[])
        union
        select 'pg_class'::regclass, oid, 0 from pg_index join pg_class on oid = indexrelid
        where indrelid = any(replaced)
          and relname !~ '^(jobs_(pkey|key|ready|passing|delayed|blocked|routed|running|finished)|attempts_(pkey|started))$'
        union
        select 'pg_class'::regclass, attrelid, attnum from pg_attribute
        where not attisdropped and (attrelid = replaced[1] and attnum > 35 or attrelid = replaced[2] and attnum > 19)
    ) objects (class, id, part);
    if added is not null then
        raise dependent_objects_still_exist using detail = added || ' would be lost';
    end if;
end $$;
