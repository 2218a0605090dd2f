"""Worker processes: the child, the supervisor's handle on it, and what they say."""
