"""Helpers for testing tasks."""

from lanes.testing.partner import Answer, FakePartner

__all__ = ["Answer", "FakePartner"]
