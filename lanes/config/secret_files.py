"""Secrets that the config names by file. Under systemd each arrives as a credential of the file's name."""

import os
from pathlib import Path


def read_secret(path: Path) -> str:
    """Raises ValueError with words that can follow "needs"."""
    if (folder := os.environ.get("CREDENTIALS_DIRECTORY")) and (Path(folder) / path.name).exists():
        path = Path(folder) / path.name
    try:
        if secret := path.read_text(encoding="utf-8-sig").strip():
            return secret
        fault = "is empty"
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
    except UnicodeDecodeError:
        fault = "is not UTF-8 text"
    raise ValueError(f"the file {path}, which {fault}. Put the value there.")
