"""Places moments along the width of a picture, and names them."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_MOST_TICKS = 8
# In a night this short, minutes do not tell moments apart.
_BRIEF_SECONDS = 20 * 60


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime
    zone: tzinfo

    @property
    def seconds(self) -> float:
        return max((self.end - self.start).total_seconds(), 1e-3)

    def x(self, moment: datetime) -> float:
        """In percent, and within the picture."""
        return round(min(max(100 * (moment - self.start).total_seconds() / self.seconds, 0), 100), 2)

    def clock(self, moment: datetime) -> str:
        """With the date if it is a day or more from the start."""
        if abs((moment - self.start).total_seconds()) >= 86_400:
            return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M}"
        return f"{moment.astimezone(self.zone):{'%H:%M:%S' if self.seconds < _BRIEF_SECONDS else '%H:%M'}}"

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = next((s for s in _STEPS if self.seconds / s <= _MOST_TICKS), self.seconds / _MOST_TICKS)
        offset = self.start.astimezone(self.zone).utcoffset() or timedelta()
        early = -(self.start.timestamp() + offset.total_seconds()) % step
        count = math.floor((self.seconds - early) / step) + 1
        moments = [self.start + timedelta(seconds=early + n * step + 1e-3) for n in range(count)]
        shape = "%H:%M:%S" if step < 60 else "%H:%M"
        return [(self.x(moment), f"{moment.astimezone(self.zone):{shape}}") for moment in moments]
