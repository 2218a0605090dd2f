"""Chooses and claims jobs for the lanes."""
