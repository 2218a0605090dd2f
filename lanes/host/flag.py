"""Wakes one waiting loop."""

import asyncio


class Flag:
    """Any number of `set` calls before a `wait` count as one."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.set = self._event.set

    async def wait(self, seconds: float | None = None) -> None:
        """Returns when the flag is set, or after `seconds`."""
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.set)
        try:
            await self._event.wait()
        finally:
            if timer:
                timer.cancel()
        self._event.clear()
