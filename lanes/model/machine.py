"""The cores and the memory that a node may use."""

from dataclasses import dataclass
from typing import NamedTuple


class Limit(NamedTuple):
    amount: float
    source: str = "the machine"


@dataclass(frozen=True)
class Machine:
    """Jobs share `cpus` and `memory` with the system and the database. The `own_` limits leave those out."""

    cpus: Limit
    memory: Limit
    own_cpus: Limit | None = None
    own_memory: Limit | None = None
