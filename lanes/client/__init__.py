"""The producers' clients."""
