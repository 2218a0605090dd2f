"""A job's life: enqueue, claim, commit, dependencies and locks."""
