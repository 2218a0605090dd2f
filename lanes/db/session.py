"""The settings that our sessions rely on, whatever the defaults of the server, the database or the role are.

Those that give meaning to the user's own SQL, such as search_path, TimeZone and DateStyle, are left alone, and
our statements do not depend on them. So is default_transaction_read_only, which an administrator means.
"""

from collections.abc import Mapping

# Jobs and commands have time limits of their own.
FOR_READS = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "exit_on_error": "off",
    "extra_float_digits": "1",
    # A session whose client has vanished gives up its place among max_connections after two minutes.
    "tcp_keepalives_idle": "60",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "6",
}
FOR_THE_QUEUE = FOR_READS | {"default_transaction_isolation": "read committed", "array_nulls": "on"}


def statement_to_set(settings: Mapping[str, str], backend: int | None = None) -> str:
    """It returns each that this server has, with its value and whether that is a change.

    With `backend`, it does nothing in any other process, such as one that a pooler shares out.
    """
    rows = ", ".join(f"('{name}', '{value}')" for name, value in settings.items())
    only_there = "" if backend is None else f"and pg_backend_pid() = {backend:d}"
    # A commit that a crash can undo would lose an accepted job, or start an at-most-once job again.
    return f"""
        select name, value, current_setting(name) <> value, set_config(name, value, false) from (
            values {rows} union all
            select 'synchronous_commit', 'local' where current_setting('synchronous_commit') = 'off'
        ) wanted (name, value)
        where current_setting(name, true) is not null {only_there}
    """
