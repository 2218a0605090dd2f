"""The `lanes` command."""
