"""Loads a backfill, and sees its jobs run."""
