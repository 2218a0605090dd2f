"""Makes a node's partner limits, and keeps them in touch with the other nodes'."""

import anyio

from lanes.config.partners import PartnerConfig
from lanes.db.link import Link
from lanes.host.flag import Flag
from lanes.model.app import App
from lanes.partners.shared_limits import SharedLimits


class Sharing:
    def __init__(self, link: Link, lease: float, app: App) -> None:
        self._covering_jobs = {task.rules.partner for task in app.tasks.values()}
        self._link, self._lease = link, lease
        self._limits: dict[str, SharedLimits] = {}
        self._added = Flag()

    def limits_for(self, config: PartnerConfig) -> SharedLimits:
        self._limits[config.name] = SharedLimits(
            config, self._link, self._lease, config.name in self._covering_jobs
        )
        self._added.set()
        return self._limits[config.name]

    def hear(self, partner: str) -> None:
        if partner in self._limits:
            self._limits[partner].hear()

    async def serve(self, node_id: int) -> None:
        served: set[str] = set()
        async with anyio.create_task_group() as reports:
            while True:
                await self._added.wait()
                for name in self._limits.keys() - served:
                    served.add(name)
                    reports.start_soon(self._limits[name].serve, node_id)
