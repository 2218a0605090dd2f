"""What the dashboard and the report read."""
