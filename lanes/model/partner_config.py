"""A `[partners.NAME]` table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from lanes.model.settings import duration, text, whole


@dataclass(frozen=True)
class PartnerConfig:
    name: str
    folder: Path
    url: Annotated[str | None, text] = None
    concurrency: Annotated[int, whole(1, 10_000)] = 4
    timeout: Annotated[float, duration("1ms")] = 30.0
    give_up_after: Annotated[float, duration()] = 86_400.0
