"""The supervisor and all that it runs."""
