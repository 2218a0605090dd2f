"""All SQL: the schema, the queue, the producers' client and the embedded server."""
