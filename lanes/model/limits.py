"""The stated size limits. `lanes.enqueue` in SQL enforces the same ones."""

NAME_CHARACTERS = 128
KEY_BYTES = 1024
ARGUMENT_BYTES = 2**20
RESULT_BYTES = 2**20
WRITE_BYTES = 2**30
JSON_DEPTH = 64
PRIORITY = 1_000_000
ERROR_CHARACTERS = 2_000
TRACEBACK_CHARACTERS = 16_000
GRAPH_JOBS = 2_000_000
GRAPH_EDGES = 5_000_000
GRAPH_BYTES = 2**29
# What the `after=` of tasks may bring in for one enqueue, and through how many steps.
DECLARED_JOBS = 250_000
DECLARED_DEPTH = 5_000
DURATION_SECONDS = 100 * 365 * 86_400
