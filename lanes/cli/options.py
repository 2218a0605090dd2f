"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lanes.model.version import VERSION

ConfigPath = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", help="The config file. Else LANES_CONFIG, ./lanes.toml, /etc/lanes/lanes.toml."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lanes {VERSION}")
        raise typer.Exit


def root_options(
    config: ConfigPath = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if config:
        os.environ["LANES_CONFIG"] = str(config)
