"""A job's life: enqueue, claim, commit, joins and locks."""
