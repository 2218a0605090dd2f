"""What both the commands and the dashboard call."""
