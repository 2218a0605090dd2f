"""The `[alerts]` table."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from lanes.config.secret_files import read_secret
from lanes.model.errors import ConfigError
from lanes.model.parsing import duration
from lanes.model.redaction import keep_secret

_ADDRESS = re.compile(r"https?://[^\s/?#]+\S*")


def _webhook(value: object) -> dict[str, str]:
    """The message never shows the value, which is a secret."""
    if isinstance(value, str) and _ADDRESS.fullmatch(value):
        return {"url": value}
    if isinstance(value, dict) and [(k, type(v)) for k, v in value.items()] in (
        [("env", str)],
        [("file", str)],
    ):
        return value
    raise ValueError('must be an http or https address, { env = "VARIABLE" } or { file = "PATH" }.')


@dataclass(frozen=True)
class AlertsConfig:
    webhook: Annotated[dict[str, str] | None, _webhook] = field(default=None, repr=False)
    timeout: Annotated[float, duration("1ms")] = 10.0

    def webhook_url(self, folder: Path) -> str | None:
        """From this call on, the process hides it in logs and errors."""
        if not (source := self.webhook):
            return None
        try:
            url = read_secret(folder / source["file"]) if "file" in source else source.get("url")
        except ValueError as error:
            raise ConfigError(f"[alerts] webhook needs {error}") from None
        if not (found := _ADDRESS.fullmatch(url or os.environ.get(source["env"], "").strip())):
            place = source.get("file") or f"the variable {source['env']}"
            raise ConfigError(f"[alerts] webhook: {place} holds no http or https address. Put one there.")
        keep_secret(found[0])
        return found[0]
