"""Keeps a running node inside its budget of cores and memory."""
