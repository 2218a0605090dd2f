"""What the machine has to spare, whoever uses the rest."""

import os
import re
from pathlib import Path


class IdleCores:
    """Of the cores that this process may run on."""

    def __init__(self) -> None:
        self._last = self._ticks()
        self._idle = float(len(os.sched_getaffinity(0)))

    def since_last_call(self) -> float:
        (idle_before, all_before), (idle, everything) = self._last, self._ticks()
        if everything - all_before >= 10:
            self._last = idle, everything
            self._idle = len(os.sched_getaffinity(0)) * (idle - idle_before) / (everything - all_before)
        return max(0.0, self._idle)

    @staticmethod
    def _ticks() -> tuple[int, int]:
        ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        lines = (line.split(maxsplit=9) for line in Path("/proc/stat").read_text().splitlines())
        cores = [[int(ticks) for ticks in line[1:9]] for line in lines if line and line[0] in ours]
        return sum(core[3] + core[4] for core in cores), sum(map(sum, cores))


def available_memory() -> int:
    (kilobytes,) = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return int(kilobytes) * 1024
