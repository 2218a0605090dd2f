"""Where a config's database is."""

from lanes.model.config import Config


def database_url(config: Config) -> str:
    """A URL that asyncpg, psycopg and psql accept."""
    return config.database.url
