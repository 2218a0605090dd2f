"""Has a plan made in a child process, where it cannot hold this one's interpreter lock."""

import pickle
import sys
from dataclasses import replace

import anyio

from lanes.model.config import Config
from lanes.model.errors import LanesError
from lanes.model.snapshot import Snapshot
from lanes.model.units import format_seconds
from lanes.planning.setups import Setup
from lanes.runtime.forecasting.child import Answer

_LONGEST_SECONDS = 120
_PLAN = "from lanes.runtime.forecasting.child import main; main()"
_GIVE_WAY = "from lanes.host.priority import give_way; give_way()"


async def plan_apart(config: Config, snapshot: Snapshot, setups: list[Setup], patience: float = 0) -> Answer:
    """For `patience` seconds the child gives way to other processes. Then one that does not takes its place."""
    question = pickle.dumps((replace(config, schedules={}), snapshot, setups))
    if patience:
        with anyio.move_on_after(patience):
            return await _ask(f"{_GIVE_WAY}; {_PLAN}", question)
    with anyio.move_on_after(_LONGEST_SECONDS):
        return await _ask(_PLAN, question)
    raise LanesError(f"The forecast was not done after {format_seconds(_LONGEST_SECONDS)}.")


async def _ask(program: str, question: bytes) -> Answer:
    # In its own session, it is spared the terminal's Ctrl-C.
    ended = await anyio.run_process(
        [sys.executable, "-P", "-c", program], input=question, check=False, start_new_session=True
    )
    if ended.returncode:
        last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LanesError(f"The forecast failed: {last_line or f'its process ended with {ended.returncode}'}")
    answer: Answer = pickle.loads(ended.stdout)
    return answer
