"""What the parts of a running node share."""

from dataclasses import dataclass

from lanes.config.file import Config
from lanes.db.link import Database, Link
from lanes.execution.learning import Learner
from lanes.model.app import App
from lanes.node.mode import Mode
from lanes.node.writer import Writer
from lanes.partners.registry import Partners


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
