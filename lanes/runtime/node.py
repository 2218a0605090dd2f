"""What the parts of a running node share."""

from dataclasses import dataclass

from lanes.model.app import App
from lanes.model.config import Config
from lanes.runtime.learning import Learner
from lanes.runtime.mode import Mode
from lanes.runtime.partners.registry import Partners
from lanes.runtime.writer import Writer
from lanes.store.link import Database, Link


@dataclass
class Node:
    id: int
    name: str
    mode: Mode
    config: Config
    app: App
    database: Database
    # For the marks that must commit before a job starts.
    marks: Link
    writer: Writer
    learner: Learner
    partners: Partners
    stopping: bool = False
    # Until then no other node can take its locks or permits. Each heartbeat moves it on.
    lease_sure_until: float = 0.0
