"""Backfills: reading the input, loading the jobs and following them."""
