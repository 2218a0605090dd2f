"""Applies the writes that tasks return."""
