"""What deferring does to the joins that wait for the deferred jobs."""

from datetime import UTC, datetime, timedelta

import pytest

from lanes.model.window import Window
from lanes.planning.queries import alerts, deferring
from lanes.planning.queries.read_snapshot import read_snapshot
from lanes.queue import work_left
from tests.support.jobs import change, finish

pytestmark = pytest.mark.anyio


async def test_joins_wait_for_the_next_night_with_their_parts(project, db):
    whole, inner, part, subtotal, total = map(
        project.enqueue, ("whole", "inner", "part", "subtotal", "total")
    )
    for parent, join, member in ((whole, total, inner), (inner, subtotal, part)):
        project.query("select lanes.record_split(%s, %s, %s, false, true)", [parent, join, [member]])
        finish(project.url, f"id = {parent}")
    window = Window()
    night = window.night_of(datetime.now(UTC))
    deadline, day = window.deadline_of(night), timedelta(days=1)
    change(project.url, night=f"'{night}'")
    assert (await alerts.night_end(db, night, deadline - day, deadline)).late == 3

    assert await deferring.defer(db, "part", 1, night, window.opening_of(night + day)) == 1
    end = await alerts.night_end(db, night, deadline - day, deadline)
    assert (end.late, end.deferred) == (0, 3)
    assert not (await read_snapshot(db, window)).queued
    assert not await work_left.any_before(db, deadline)
    assert (await alerts.night_end(db, night + day, deadline, deadline + day)).late == 3
