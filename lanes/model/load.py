"""What a node publishes of itself with each heartbeat."""

import msgspec


class NodeLoad(msgspec.Struct, frozen=True):
    """Its budget for jobs, the part that neither they nor anything else on the machine uses, and its lanes' sizes."""

    cpus: float
    free_cpus: float
    memory: int
    free_memory: int
    places: dict[str, int]


def read_load(text: str) -> NodeLoad:
    return msgspec.json.decode(text, type=NodeLoad)
