"""A batch must leave what its jobs would leave alone, in some order. The reference is plain Python."""

import itertools
import random

from lanes import Sql, Update, Upsert
from tests.support.writing import rows_of

TABLES = ("a", "b")


def random_step(chance):
    """A maker of writes, so that jobs can have one shape and other values."""
    table, verb = chance.choice(TABLES), chance.choice([Upsert, Upsert, Update, Sql])
    newer = chance.choice([None, "v"])

    def make():
        if verb is Sql:
            return Sql(
                f"update {table} set n = n * 2 + $2 where id = $1", chance.randrange(3), chance.randrange(9)
            )
        rows = [
            {"id": chance.randrange(3), "v": chance.choice([None, 1, 2, 3]), "n": chance.randrange(1000)}
            for _ in range(chance.randint(1, 4))
        ]
        return verb(table, rows, key="id", newer=newer)

    return make


def run_alone(jobs):
    tables = {name: {} for name in TABLES}
    for write in itertools.chain(*jobs):
        if isinstance(write, Sql):
            table, (key, added) = tables[write.statement.split()[1]], write.params
            if key in table:
                table[key] = table[key][0], table[key][1] * 2 + added
            continue
        table = tables[write.table]
        for row in write.rows:
            if stored := table.get(row["id"]):
                allowed = not write.newer or (stored[0] or 0) <= (row["v"] or 0)
            else:
                allowed = isinstance(write, Upsert)
            if allowed:
                table[row["id"]] = row["v"], row["n"]
    return tables


async def test_a_batch_equals_its_jobs_in_some_order(db, commit):
    for name in TABLES:
        await db.execute(f"create unlogged table {name} (id int primary key, v int, n bigint)")
    # Overwritten rows are skipped in one table, and written in the other.
    await db.execute("alter table b add check (n >= 0)")
    for seed in range(150):
        chance = random.Random(seed)
        shapes = [[random_step(chance) for _ in range(chance.randint(1, 3))] for _ in range(2)]
        jobs = [[make() for make in chance.choice(shapes)] for _ in range(chance.randint(1, 4))]
        await commit(*jobs)
        stored = {
            name: {key: (v, n) for key, v, n in await rows_of(db, f"delete from {name} returning *")}
            for name in TABLES
        }
        assert stored in map(run_alone, itertools.permutations(jobs)), seed
