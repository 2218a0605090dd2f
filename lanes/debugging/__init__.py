"""Runs one stored job in this process, and commits none of its writes."""
