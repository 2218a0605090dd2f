"""`lanes unit`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lanes
from lanes.cli.options import ConfigPath
from lanes.cli.terminal import plain
from lanes.model.config import Config, load_config
from lanes.model.errors import LanesError, suggest

if TYPE_CHECKING:
    from lanes.host.units import Embedded

_LONGEST_DATA_PATH = 90


def unit(
    name: Annotated[
        str, typer.Argument(help="lanes.service, lanes@.service for ad hoc runs, or lanes-db.service.")
    ] = "lanes.service",
    writable: Annotated[
        list[Path] | None, typer.Option(help="A folder that tasks write to. Repeat it for more.")
    ] = None,
    user: Annotated[str, typer.Option(help="The account that the service runs as.")] = "lanes",
    into: Annotated[
        Path | None, typer.Option(help="Write all the units into this folder, instead of printing one.")
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Print the systemd unit for this installation."""
    from lanes.host.units import Installation, units

    loaded = load_config(config)
    for folder in writable or ():
        if not folder.is_dir():
            raise LanesError(f"--writable {folder} is not a folder. Create it, and let {user} write to it.")
    python = Path(sys.executable)
    installation = Installation(
        python,
        loaded.path.parent.resolve() / loaded.path.name,
        user,
        readable=[python.resolve(), Path(lanes.__file__).resolve()],
        writable=[folder.resolve() for folder in writable or ()],
        secrets=_secret_files(loaded),
        embedded=_embedded(loaded) if loaded.database.embedded else None,
    )
    texts = units(installation)
    if into:
        _write(texts, into)
    elif name not in texts:
        raise LanesError(f"This config needs no unit named {name!r}. {suggest(name, texts)}")
    else:
        print(texts[name], end="")
        if installation.embedded and name != "lanes-db.service":
            print(
                "The embedded database needs its own unit too: lanes unit lanes-db.service", file=sys.stderr
            )


def _write(texts: dict[str, str], folder: Path) -> None:
    for name, text in texts.items():
        try:
            (folder / name).write_text(text)
        except OSError as error:
            raise LanesError(
                f"Cannot write {folder / name}: {error.strerror}. Name another folder, or run this as root."
            ) from None
        print(plain(f"Wrote {folder / name}"))


def _secret_files(config: Config) -> list[Path]:
    named = [header.file for partner in config.partners.values() for header in partner.headers]
    named.append((config.alerts.webhook or {}).get("file"))
    by_name: dict[str, Path] = {}
    for file in filter(None, [config.database.url_file, config.web.token_file, *named]):
        path = config.folder / file
        if by_name.setdefault(path.name, path) != path:
            raise LanesError(f"{by_name[path.name]} and {path} would be the same credential. Rename one.")
    return list(by_name.values())


def _embedded(config: Config) -> "Embedded":
    from lanes.host.units import Embedded
    from lanes.store.embedded import EmbeddedServer, address

    server = EmbeddedServer(config.data_dir)
    if len(bytes(server.data)) > _LONGEST_DATA_PATH or "," in str(server.data):
        raise LanesError(
            f"A service cannot reach a socket in {server.data}. "
            'Set [database] data_dir to a short path with no comma, such as "/var/lib/lanes".'
        )
    return Embedded(server.folder, server.data / "postmaster.pid", address.url(server.data))
