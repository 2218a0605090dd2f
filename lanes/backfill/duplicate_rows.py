"""Finds repeats among more values than memory should hold."""

import hashlib
import sqlite3


class Repeats:
    def __init__(self) -> None:
        self._scratch = sqlite3.connect("")  # a temporary file with a small cache
        self._scratch.execute("create table seen (digest blob primary key, times integer) without rowid")
        self._scratch.execute("create table firsts (key text primary key, value blob)")

    def count(self, value: bytes) -> int:
        """How many times this value has now been given."""
        digest = hashlib.sha256(value).digest()[:16]
        if self._scratch.execute("insert or ignore into seen values (?, 1)", [digest]).rowcount:
            return 1
        self._scratch.execute("update seen set times = times + 1 where digest = ?", [digest])
        return int(self._scratch.execute("select times from seen where digest = ?", [digest]).fetchone()[0])

    def earlier(self, key: str, value: bytes) -> bytes | None:
        """The value that this key was first given with, unless that is now."""
        if self._scratch.execute("insert or ignore into firsts values (?, ?)", [key, value]).rowcount:
            return None
        return bytes(self._scratch.execute("select value from firsts where key = ?", [key]).fetchone()[0])

    def close(self) -> None:
        self._scratch.close()
