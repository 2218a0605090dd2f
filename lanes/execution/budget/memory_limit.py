"""The memory that one worker may take, and how it is held to that."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from lanes.host.cgroups import Cgroups, WorkerGroup
from lanes.host.family import held_bytes
from lanes.model.outcome import Outcome
from lanes.model.units import format_bytes
from lanes.policy.footprints import Need

log = logging.getLogger("lanes.lane")

# A limit below what the app takes at import would kill the worker before any job could begin.
_ELBOW_ROOM_BYTES = 8_000_000
# The kernel's killer takes any worker before the supervisor or the database, and first one with no limit.
_OOM_SCORE_WITH_LIMIT, _OOM_SCORE_WITHOUT = 300, 1000


class Confinement:
    def __init__(self, pid: int, lane: str, cgroups: Cgroups | None) -> None:
        self.need = Need(0, binding=False)
        self.limit: int | None = None
        # What it had taken when the supervisor ended it for that.
        self.killed_at = 0
        self._pid = pid
        self.at_rest = 0
        self._used = False
        self.group: WorkerGroup | None = None
        self._rank_for_the_killer()
        try:
            self.group = cgroups.adopt(lane, pid) if cgroups else None
        except OSError as error:
            log.warning("A worker of the lane %s has no cgroup, and is watched instead: %s", lane, error)

    def hold_to(self, need: Need) -> bool:
        """False if earlier jobs have left the worker too large for this one, or the limit cannot be set."""
        limit = max(need.memory, self.at_rest + _ELBOW_ROOM_BYTES) if need.binding else None
        if limit != self.limit:
            lower = limit and self._used and limit < (self.limit or limit + 1)
            if limit and lower and held_bytes(self._pid) > (self.at_rest + limit) / 2:
                return False
            try:
                if self.group:
                    self.group.limit_memory(limit)
            except OSError:
                return False
            self.limit = limit
            self._rank_for_the_killer()
        self.need, self._used = need, True
        return True

    def outcome(self, whole_budget: int) -> Outcome | None:
        """Of a dead worker's job, if it died for memory."""
        by_kernel = self.group is not None and self.group.ran_out_of_memory
        if not self.killed_at and not by_kernel:
            return None
        in_group = self.group.peak if self.group and by_kernel and not self.limit else 0
        peak = max(self.killed_at, in_group, self.limit or self.need.memory)
        if hopeless := max(self.killed_at, self.need.memory) >= whole_budget:
            error = (
                f"It needs more memory than this node's whole budget of {format_bytes(whole_budget)}. "
                "Split the job, lower [node] reserve_memory, or use a larger machine."
            )
        elif self.limit:
            error = f"It was killed for taking more than its {format_bytes(self.limit)} of memory."
        else:
            error = f"It was killed at {format_bytes(peak)}, when the node's memory ran out."
        return Outcome("memory", error=error, permanent=hopeless, peak_memory=peak)

    def release(self, tries: int = 50) -> None:
        if self.group:
            self.group.kill()
            if not self.group.remove() and tries:
                asyncio.get_running_loop().call_later(0.1, self.release, tries - 1)

    def _rank_for_the_killer(self) -> None:
        score = _OOM_SCORE_WITH_LIMIT if self.limit else _OOM_SCORE_WITHOUT
        with suppress(OSError):
            Path(f"/proc/{self._pid}/oom_score_adj").write_text(str(score))
