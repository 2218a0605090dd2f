"""`lanes migrate`"""

from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import print_json
from lanes.model.config import load_config


def migrate(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Create or upgrade the lanes schema."""
    from lanes.store import schema

    applied = with_database(load_config(config), schema.migrate, check_schema=False)
    version = max(schema.migrations())
    if as_json:
        print_json({"version": version, "applied": applied})
    else:
        print(f"The lanes schema is {'now ' if applied else 'up to date, '}at version {version}.")
