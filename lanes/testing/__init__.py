"""Helpers for testing tasks. They work under any test runner."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lanes.testing.engine import JobView
    from lanes.testing.partner import Answer, FakePartner
    from lanes.testing.sandbox import AsyncSandbox, Sandbox
else:
    # These need asyncpg and aiohttp, which only their users should pay for.
    _LAZY = {
        "JobView": "engine",
        **dict.fromkeys(("Answer", "FakePartner"), "partner"),
        **dict.fromkeys(("AsyncSandbox", "Sandbox"), "sandbox"),
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'lanes.testing' has no attribute {name!r}")
        return getattr(importlib.import_module(f"lanes.testing.{_LAZY[name]}"), name)


__all__ = ["Answer", "AsyncSandbox", "FakePartner", "JobView", "Sandbox"]
