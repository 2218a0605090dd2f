"""The lanes: what claims jobs for them, and how each kind runs its jobs."""
