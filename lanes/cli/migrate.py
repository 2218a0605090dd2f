"""`lanes migrate`"""

import click

from lanes.cli.database import with_database
from lanes.cli.options import config_option, json_option
from lanes.cli.terminal import print_json
from lanes.config.file import Config
from lanes.db import schema


@click.command()
@json_option
@config_option
def migrate(as_json: bool, config: Config) -> None:
    applied = with_database(config, schema.migrate, check_schema=False)
    version = max(schema.migrations())
    if as_json:
        print_json({"version": version, "applied": applied})
    else:
        print(f"The lanes schema is {'now ' if applied else 'up to date, '}at version {version}.")
