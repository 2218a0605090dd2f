"""Reads `lanes.toml`."""
