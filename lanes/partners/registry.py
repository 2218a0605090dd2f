"""A node's partners, as the supervisor sees them."""

import importlib
import time
from collections.abc import Callable, Container, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from lanes.config.partners import PartnerConfig
from lanes.model.context import Context
from lanes.model.errors import LanesError, suggest
from lanes.model.meter import Meter
from lanes.model.partner import Partner
from lanes.partners.attempt_calls import AttemptCalls
from lanes.partners.client import Client
from lanes.partners.gate import Gate
from lanes.partners.headers import read_headers
from lanes.partners.limits import Limits, LocalLimits
from lanes.partners.request import Request, build_request
from lanes.policy.replies import Sign, asked_pause, sign_of

if TYPE_CHECKING:
    from lanes.partners.session import Session


class Partners:
    """`on_change` is called, on the event loop, whenever `held_tasks` may give a new answer."""

    def __init__(
        self,
        configs: Mapping[str, PartnerConfig],
        on_change: Callable[[], None] = lambda: None,
        limits: Callable[[PartnerConfig], Limits] = LocalLimits,
    ) -> None:
        self._on_change = on_change
        self._new_limits = limits
        self._gates: dict[str, Gate] = {}
        self._sessions: dict[str, Session] = {}
        self.reconfigure(configs)

    @property
    def gates(self) -> Mapping[str, Gate]:
        return self._gates

    def reconfigure(self, configs: Mapping[str, PartnerConfig]) -> None:
        """Raises ConfigError, and changes nothing, if a secret cannot be read."""
        self._headers = {name: read_headers(config) for name, config in configs.items()}
        self._configs = configs
        for name, config in configs.items():
            if name in self._gates:
                self._gates[name].reconfigure(config)
            else:
                self._gates[name] = Gate(
                    name, self._new_limits(config), self._on_change, partial(self._check, name)
                )
        if any(config.url for config in configs.values()):
            # Now, and not inside the first job that calls, which would be blamed for blocking the loop.
            importlib.import_module("lanes.partners.session")
        for name, session in self._sessions.items():
            session.config = configs[name]

    def client(self, name: str, context: Context, meter: Meter, calls: AttemptCalls) -> Partner:
        gate, url = self._gate(name), self._configs[name].url
        if url is None:
            raise LanesError(f"[partners.{name}] has no url, which ctx.partner needs. Add one.")
        return Client(url, self._headers[name], gate, partial(self._session, name), context, meter, calls)

    def permit(self, name: str, context: Context, meter: Meter) -> AbstractAsyncContextManager[None]:
        """Holds one permit for a whole attempt. Entering raises PartnerError while the partner is held."""
        return self._gate(name).whole_attempt(context, meter)

    def held_tasks(self) -> Mapping[str, str]:
        """The tasks that should not be claimed now, each with the partner that holds it."""
        return {
            task: name
            for name, gate in self._gates.items()
            for task, at_most_once in gate.tasks.items()
            if gate.holding(at_most_once)
        }

    def parked(self, tasks: Container[str]) -> int:
        """How many jobs of these tasks have begun, and now wait in place for a partner that is down."""
        return len({job for gate in self._gates.values() for job in gate.parked if job.task in tasks})

    def stranded_tasks(self, seconds: float) -> Mapping[str, str]:
        """The tasks whose partner has been down for `seconds`, whether or not a probe is due."""
        down = [gate for gate in self._gates.values() if gate.down_for() > seconds]
        return {task: gate.name for gate in down for task in gate.tasks}

    def take_traffic(self) -> dict[tuple[str, str, int], tuple[int, float]]:
        """The requests since the last call and their seconds, by task, partner and bucket of duration."""
        traffic: dict[tuple[str, str, int], tuple[int, float]] = {}
        for name, gate in self._gates.items():
            traffic |= {(task, name, bucket): sums for (task, bucket), sums in gate.traffic.by_task.items()}
            gate.traffic.by_task.clear()
        return traffic

    def down_for(self, name: str) -> float:
        return self._gate(name).down_for()

    async def close(self) -> None:
        for gate in self._gates.values():
            gate.close()
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _check(self, name: str, request: Request | None) -> tuple[Sign, float]:
        """Sends OPTIONS to the request's path. Returns what that says of the partner, and any pause asked for."""
        if (url := self._configs[name].url) is None:
            return Sign.ALIVE, 0.0
        from lanes.partners.session import NoReply

        check = build_request(url, self._headers[name], "OPTIONS", "", {})
        try:
            reply = await self._session(name).send(replace(check, target=request.path) if request else check)
        except NoReply as failure:
            return failure.sign, 0.0
        if pause := asked_pause(reply.status, reply.headers.get("Retry-After", ""), time.time()):
            return Sign.BUSY, pause
        # 501 is an answer: the server does not know the method.
        return Sign.ALIVE if reply.status == 501 else sign_of(reply.status), 0.0

    def _gate(self, name: str) -> Gate:
        if name not in self._gates:
            raise LanesError(f"The config has no [partners.{name}]. {suggest(name, self._gates)}")
        return self._gates[name]

    def _session(self, name: str) -> "Session":
        if name not in self._sessions:
            from lanes.partners.session import Session

            self._sessions[name] = Session(self._configs[name])
        return self._sessions[name]
