"""The nouns: app, task, job, writes, config and errors."""
