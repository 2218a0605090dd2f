"""Reads a backfill's input, and turns its rows into checked jobs."""
