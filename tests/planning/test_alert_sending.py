import asyncio
from datetime import date

import pytest

from lanes.config.file import load_config
from lanes.db.link import Database
from lanes.node.maintenance.alerting import Alerter
from lanes.planning.queries import alerts
from lanes.testing.partner import FakePartner
from tests.planning.support import NAP

pytestmark = pytest.mark.anyio


async def test_an_error_in_the_database_does_not_end_the_sending(project, db, caplog):
    with FakePartner() as hook:
        project.write(NAP, alerts={"webhook": hook.url, "timeout": "500ms"})
        config = load_config(project.folder / "lanes.toml")
        await alerts.add(db, date(2030, 1, 1), "danger", 1, "late", send=True)
        await db.execute("alter table lanes.alerts add constraint refuse check (tries = 0)")
        database = Database(config)
        sending = asyncio.create_task(Alerter(config).keep_sending(database.link("a")))
        try:
            await asyncio.to_thread(project.wait_for, lambda: sending.done() or "refuse" in caplog.text)
            await db.execute("alter table lanes.alerts drop constraint refuse")
            await asyncio.to_thread(project.wait_for, lambda: sending.done() or hook.applied)
        finally:
            sending.cancel()
            await database.close()
    assert [request.json()["text"] for request in hook.applied] == ["late"]
