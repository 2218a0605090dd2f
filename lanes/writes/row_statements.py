"""The SQL of an Upsert or Update. `$1` is its rows, as the bytes of a JSON array."""

from lanes.model.packed import Target
from lanes.writes.catalog import Column, Table
from lanes.writes.sql_text import quote


def one_row(target: Target, table: Table) -> str:
    return _write(target, f"({_given(target, table)}) r")


def many_rows(target: Target, table: Table, in_order: bool) -> str:
    """Writes no key twice, and returns the places (from 1) of the rows that it left for later.

    Rows go in by key, against deadlocks. `in_order` keeps their order, and stops at the first repeat.
    """
    key = ", ".join(_alias(target, name) for name in target.key)
    due = "place < all (select min(place) from given where repeats having count(*) > 0)"
    due, order = (due, "place") if in_order else ("not repeats", key)
    left = f"select * from given where not ({due})"
    if not table.heeds_every_row:
        left = _without_overwritten(target, table, key, left)
    return f"""
        with given as materialized (
            select *, row_number() over (partition by {key} order by place) > 1 as repeats
            from ({_given(target, table)}) g
        ), written as ({_write(target, f"(select * from given where {due} order by {order}) r")})
        select array(select place from ({left}) later order by place)
    """


def _without_overwritten(target: Target, table: Table, key: str, rows: str) -> str:
    """Keeps each key's winner, and the rows that NOT NULL refuses.

    Each write of a row makes PostgreSQL walk all the versions that this transaction has given it.
    """
    newest = f"{_alias(target, target.newer)} desc nulls last, " if target.newer else ""
    required = ", ".join(_alias(target, name) for name in target.columns if table.columns[name].required)
    return f"""
        select place from (
            select *, row_number() over (partition by {key} order by {newest}place desc) as standing
            from ({rows}) r
        ) ranked where standing = 1 or num_nulls(place, {required or "place"}) > 0
    """


def _alias(target: Target, name: str) -> str:
    return f"c{target.columns.index(name)}"


def _given(target: Target, table: Table) -> str:
    """Reads the rows with each column's own input function, which refuses what a cast would cut."""
    definitions, values, aliases = [], [], []
    for place, name in enumerate(target.columns):
        column, alias = table.columns[name], f"c{place}"
        from_json = _from_json(column, alias)
        collation = f" collate {column.collation}" if column.collation else ""
        definitions.append(f"{quote(name)} {'json' if from_json else column.declared}")
        values.append(f"{from_json or alias}{collation} as {alias}")
        aliases.append(alias)
    return (
        f"select {', '.join(values)}, place from rows from ("
        f"json_to_recordset(convert_from($1, 'UTF8')::json) as ({', '.join(definitions)})"
        f") with ordinality j ({', '.join(aliases)}, place)"
    )


def _from_json(column: Column, alias: str) -> str | None:
    """For JSON columns, where a str is JSON text and a list within an array is one element."""
    if column.type.is_json:
        return f"({alias} #>> '{{}}')::{column.declared}"
    if column.type.inner and column.type.inner.is_json:
        elements = f"select e from json_array_elements_text({alias}) with ordinality a (e, n) order by n"
        return f"(case when {alias} is not null then array({elements}) end)::{column.declared}"
    return None


def _write(target: Target, rows: str) -> str:
    def incoming(name: str) -> str:
        return f"r.{_alias(target, name)}" if target.update_only else f"excluded.{quote(name)}"

    changes = ", ".join(f"{quote(n)} = {incoming(n)}" for n in target.columns if n not in target.key)
    allowed = "true"
    if target.newer:
        stored = f"t.{quote(target.newer)}"
        allowed = f"({stored} is null or {stored} <= {incoming(target.newer)})"
    if target.update_only:
        matches = " and ".join(f"t.{quote(name)} = {incoming(name)}" for name in target.key)
        return f"update {target.table} t set {changes} from {rows} where {matches} and {allowed}"
    values = ", ".join(f"r.c{place}" for place in range(len(target.columns)))
    return (
        f"insert into {target.table} as t ({', '.join(map(quote, target.columns))}) select {values} from {rows} "
        f"on conflict ({', '.join(map(quote, target.key))}) "
        + (f"do update set {changes} where {allowed}" if changes else "do nothing")
    )
